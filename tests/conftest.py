import os
from pathlib import Path
from types import SimpleNamespace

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


@pytest.fixture(scope="session")
def client():
    """Two real worker processes, shared by all tests because they take a while to start."""
    from distrep.cluster.connect import start_local

    cluster = start_local(2)
    yield cluster.client
    cluster.close()


@pytest.fixture(scope="session")
def digits(tmp_path_factory):
    """Three classes of pasted digits, 12 to train and 6 to test of each. Tests must not edit it."""
    from distrep.demo import MANIFEST, make_digits

    folder = tmp_path_factory.mktemp("digits")
    truth = make_digits(folder, classes=3, train=12, test=6)
    return SimpleNamespace(folder=folder, manifest=folder / MANIFEST, truth=truth)
