import io
import struct

import fsspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from distrep.errors import UnreadableError
from distrep.sources.descriptors import MAX_BYTES, read_descriptors

VALUES = np.arange(6).reshape(3, 2)
STIP_HEADER = b"# point-type y-norm x-norm t-norm y x t sigma2 tau2 dscr-hog(1) dscr-hof(1)\r\n"
STIP = STIP_HEADER + (
    b"# first\r\n5 0.5 0.25 0.5 61 41 26 4 2 0.25 0.75 \r\n"
    b"# still\r\n# second\r\n5 0.1 0.5 0.1 13 81 11 4 2 1 0 \r\n\r\n"
)


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def npz(**members):
    np.savez_compressed(file := io.BytesIO(), **members)
    return file.getvalue()


def vecs(rows, dtype):
    return b"".join(struct.pack("<i", len(row)) + np.array(row, dtype).tobytes() for row in rows)


def read(extension, data):
    fsspec.filesystem("memory").pipe_file(f"item.{extension}", data)
    return read_descriptors(f"memory://item.{extension}")


@given(
    arrays(
        st.sampled_from(["u1", "i1", ">i4", "u8", "f2", "f4", ">f8"]),
        array_shapes(min_dims=2, max_dims=2),
        elements=st.integers(0, 100),
    ),
    st.sampled_from("CF"),
)
def test_only_the_stored_type_decides_the_type(array, order):
    (values, positions), frame = read("NPY", npy(np.asarray(array, order=order)))
    assert values.dtype == (np.uint8 if array.dtype == np.uint8 else np.float32)
    assert values.flags.c_contiguous
    assert np.array_equal(values, array)
    assert positions.shape == (len(array), 0)
    assert frame is None


def test_npz_with_positions_and_size():
    places = np.arange(9).reshape(3, 3)
    (values, positions), frame = read("npz", npz(values=VALUES, positions=places, size=(64, 48)))
    assert np.array_equal(values, VALUES)
    assert np.array_equal(positions, places)
    assert positions.dtype == np.float32
    assert frame == (0, 0, 64, 48)


@pytest.mark.parametrize(("extension", "dtype"), [("fvecs", "<f4"), ("bvecs", "u1")])
def test_vecs(extension, dtype):
    values = read(extension, vecs(VALUES, dtype)).described.values
    assert np.array_equal(values, VALUES)
    assert values.dtype == dtype


def test_stipdet_videos_follow_each_other():
    (values, positions), frame = read("txt", STIP)
    assert values.tolist() == [[0.25, 0.75], [1, 0]]
    np.testing.assert_allclose(positions, [[40.5, 60.5, 25 / 25], [80.5, 12.5, (26 + 10) / 25]])
    assert frame == (0, 0, 160, 120)


def test_no_rows_is_an_empty_item():
    assert read("npy", npy(np.empty((0, 5)))).described.values.shape == (0, 5)
    assert read("txt", STIP_HEADER + b"# still\n").described.values.shape == (0, 2)
    assert read("fvecs", b"").described.values.shape == (0, 0)


UNREADABLE = [
    ("npy", npy([[1, 2], [3, np.nan]]), r"values hold NaN at \[1, 1\]"),
    ("npy", npy([[np.inf]]), "infinity"),
    ("npy", npy([[1e300]]), "too large"),
    ("npy", npy([1, 2]), "not rows x dimensions"),
    ("npy", npy(np.empty((2, 0))), "not rows x dimensions"),
    ("npy", npy([[None]]), "pickled"),
    ("npy", npy([[1j]]), "not real numbers"),
    ("npy", npy(VALUES)[:-1], "truncated"),
    ("npy", b"", "not a NumPy array"),
    ("npz", npz(descriptors=VALUES), "no array named 'values'.*descriptors"),
    ("npz", npz(values=VALUES)[:-30], "truncated"),
    ("npz", npz(values=VALUES, positions=VALUES[:2]), "each of the 3 descriptors"),
    ("npz", npz(values=VALUES, positions=VALUES * np.nan), "positions hold NaN"),
    ("npz", npz(values=VALUES, size=(4, 0)), "two positive numbers"),
    ("fvecs", vecs(VALUES, "<f4")[:-4], "truncated"),
    ("bvecs", vecs([[1, 2], [1], [1, 2, 3]], "u1"), "rows differ"),
    ("txt", STIP[:-8], "truncated"),
    ("txt", b"Read me.", "not stipdet output"),
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("extension", "data", "cause"), UNREADABLE, ids=[u[2] for u in UNREADABLE])
def test_unreadable_with_the_cause(extension, data, cause):
    with pytest.raises(UnreadableError, match=cause):
        read(extension, data)


def test_an_archive_that_unpacks_past_the_limit_is_not_unpacked():
    data = bytearray(npz(values=VALUES))
    struct.pack_into("<I", data, data.index(b"PK\1\2") + 24, MAX_BYTES + 1)
    with pytest.raises(UnreadableError, match="unpacks to more than the limit"):
        read("npz", bytes(data))


def test_real_files(shared_data):
    (values, _), frame = read_descriptors(f"{shared_data}/descriptors/walk-samples-stip.txt")
    assert (values.shape, frame) == ((1063, 162), (0, 0, 160, 120))
    (values, _), _ = read_descriptors(f"{shared_data}/descriptors/siftsmall_query.fvecs")
    assert values.shape == (100, 128)
