"""Fixtures around one small finished run. Test folders take them through their conftest.py."""

import shutil
from types import SimpleNamespace

import pytest
from making_sets import make_set, run, write_manifest


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """18 items to train and 6 to test, and an undisturbed run on them. Tests must not edit it."""
    folder = tmp_path_factory.mktemp("small")
    rows = make_set(folder / "set")
    manifest = write_manifest(folder / "set.csv", rows)
    done = run(manifest, folder / "run")
    return SimpleNamespace(
        folder=folder / "set",
        rows=rows,
        manifest=manifest,
        store=folder / "run",
        done=done,
        digest=done.model_digest,
    )


@pytest.fixture
def store(small, tmp_path):
    """A copy of that run's store."""
    return shutil.copytree(small.store, tmp_path / "copy")
