import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from distrep.errors import InputError
from distrep.store.digests import fingerprint
from distrep.store.outputs import MARKER, check_destination, write_output
from distrep.store.store import DamagedError, Store

ONES = {"values": np.ones((50, 4), np.uint8)}


@pytest.fixture
def store(tmp_path):
    return Store.create(tmp_path / "a [store]*")


def test_arrays_come_back_as_they_were_written(store):
    random = np.random.default_rng(0)
    arrays = {
        "several_chunks": random.integers(0, 256, (70_001, 128), np.uint8),
        "halves": random.random((3, 2)).astype(np.float16).T,
        "no_rows": np.empty((0, 5), np.float32),
        "no_columns": np.empty((5, 0), np.float32),
        "zeros": np.zeros(7, bool),
    }
    commit = store.write("stage/shelf", "p", arrays, counts=(1, 2))
    assert store.commits("stage/shelf") == {"p": commit}
    assert commit.facts == {"counts": [1, 2]}
    for name, array in store.read(commit).items():
        np.testing.assert_array_equal(array, arrays[name], strict=True)


@pytest.mark.parametrize("name", ["c/0/0", "zarr.json"])
@pytest.mark.parametrize("content", [None, b"", b"[]", b"\0" * 200, b"\xff" * 3])
def test_a_missing_or_altered_file_is_never_read_as_data(store, name, content):
    commit = store.write("s/s", "p", ONES)
    file = Path(store.path(commit.group), "values", name)
    file.unlink() if content is None else file.write_bytes(content)
    with pytest.raises(DamagedError, match="'values'"):
        store.read(commit)


def test_altered_metadata_cannot_exhaust_the_memory(store):
    commit = store.write("s/s", "p", ONES)
    file = Path(store.path(commit.group), "values/zarr.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"shape": [10**13, 4]}))
    with pytest.raises(DamagedError, match="larger than its record"):
        store.read(commit)


def test_a_record_that_is_cut_altered_or_misplaced_commits_nothing(store):
    record = Path(store.path(store.write("s/s", "p", ONES, count=41).record))
    whole = record.read_bytes()
    shutil.copy(record, record.with_name("q.json"))
    assert store.commit("s/s", "q") is None
    for content in (b"", whole[:-9], whole.replace(b":41", b":42"), whole.replace(b"p", b"\xff")):
        record.write_bytes(content)
        assert store.commits("s/s") == {}


def test_revoking_an_attempt_spares_the_one_that_replaced_it(store):
    first, second = (store.write("s/s", "p", ONES) for _ in range(2))
    store.revoke(first)
    assert store.commit("s/s", "p") == second
    assert store.read(second)["values"].sum() == 200


def test_only_an_empty_place_becomes_a_store(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for path, cause in [
        (tmp_path, "not a distrep store and not empty"),
        (tmp_path / "notes.txt", "it is a file"),
        (tmp_path / "notes.txt/run", "cannot be written to"),
        (tmp_path / ("n" * 300), "cannot be read"),
        ("", "empty"),
    ]:
        with pytest.raises(InputError, match=cause):
            Store.create(path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"notes.txt": "mine"}


def test_a_newer_format_is_refused(store):
    store.put(MARKER, b'{"distrep_format": 2}')
    with pytest.raises(InputError, match="needs a newer distrep"):
        Store.create(store.url)


def test_fingerprints_see_types_and_shapes_but_not_the_order_of_keys():
    zeros = np.zeros(4, np.uint8)
    arrays = zeros, zeros.view(np.int8), zeros.reshape(2, 2)
    assert len(set(map(fingerprint, arrays))) == 3
    assert fingerprint({"a": 1, "b": 2}) == fingerprint({"b": 2, "a": 1})


def test_an_output_goes_through_a_link_and_into_an_open_file(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "target")
    write_output(tmp_path / "link", b"one ")
    assert (tmp_path / "link").is_symlink()
    with (tmp_path / "target").open("ab") as redirected:
        write_output(f"/dev/fd/{redirected.fileno()}", b"two")
    assert (tmp_path / "target").read_bytes() == b"one two"


def test_an_output_may_not_be_an_input_or_a_folder(tmp_path):
    (tmp_path / "in.csv").touch()
    (tmp_path / "link").symlink_to(tmp_path / "in.csv")
    for name, cause in [("link", "an input"), ("", "a folder"), ("in.csv/out", "cannot write")]:
        with pytest.raises(InputError, match=cause):
            check_destination(os.fspath(tmp_path / name), [os.fspath(tmp_path / "in.csv")])
