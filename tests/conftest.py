import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets, for the tests that need real files."""
    folder = os.environ.get("DISTREP_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("DISTREP_DATA does not name a folder of real data")
    return Path(folder)
