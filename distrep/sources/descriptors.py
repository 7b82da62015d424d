"""Reading descriptors that another program computed."""

import io
import math
import zipfile
import zlib
from typing import NamedTuple

import numpy as np

from distrep.errors import UnreadableError
from distrep.features.described import Described
from distrep.sources.files import extension_of, read_file
from distrep.sources.items import Region
from distrep.sources.stipdet import parse_stipdet

MAX_BYTES = 1 << 30


class ReadyDescriptors(NamedTuple):
    """A file's descriptors, and the picture that they lie in if the file tells its size."""

    described: Described
    frame: Region | None


def read_descriptors(url: str) -> ReadyDescriptors:
    """Read a `.npy`, `.npz`, `.fvecs` or `.bvecs` file, or the text that `stipdet` writes.

    `uint8` values stay so, and all others become `float32`. Raises `UnreadableError`, with the
    reason, for a file that is not a whole table of finite numbers.
    """
    data = read_file(url, max_bytes=MAX_BYTES)
    match extension_of(url):
        case "npy":
            arrays = {"values": _parse_npy(data)}
        case "npz":
            arrays = _parse_npz(data)
        case "fvecs":
            arrays = {"values": _parse_vecs(data, np.dtype("<f4"))}
        case "bvecs":
            arrays = {"values": _parse_vecs(data, np.dtype("u1"))}
        case _:
            arrays = parse_stipdet(data)
    return checked_descriptors(**arrays)


def _parse_npy(data: bytes) -> np.ndarray:
    file = io.BytesIO(data)
    npy = np.lib.format
    try:
        is_first_version = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, is_fortran, dtype = read_header(file)
    except Exception:  # The header is a Python literal, and its parser fails in many ways.
        raise UnreadableError("not a NumPy array, or its header is damaged") from None
    if dtype.hasobject:
        raise UnreadableError("it holds pickled objects; save one array of numbers")
    if dtype.kind not in "buif":
        raise UnreadableError(f"it holds {dtype}, not real numbers")
    if min(shape, default=0) < 0 or file.tell() + math.prod(shape) * dtype.itemsize > len(data):
        raise UnreadableError(f"the file is truncated: it is too short for its shape, {shape}")
    return np.ndarray(shape, dtype, data, offset=file.tell(), order="F" if is_fortran else "C")


def _parse_npz(data: bytes) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = {each.filename.removesuffix(".npy"): each for each in archive.infolist()}
            if "values" not in members:
                raise UnreadableError(f"it has no array named 'values', only {list(members)}")
            names = [name for name in ("values", "positions", "size") if name in members]
            if sum(members[name].file_size for name in names) > MAX_BYTES:
                raise UnreadableError(f"it unpacks to more than the limit of {MAX_BYTES:,} bytes")
            return {name: _parse_npy(_unpack(archive, members[name])) for name in names}
    except UnreadableError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise UnreadableError(f"the archive is truncated or damaged: {error}") from error


def _unpack(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    with archive.open(member) as file:
        return file.read(member.file_size)  # A bare read() inflates past the size declared.


def _parse_vecs(data: bytes, dtype: np.dtype) -> np.ndarray:
    """Each row is its number of dimensions, as a little-endian int32, then its values."""
    if not data:
        return np.empty((0, 0), dtype)
    dimensions = int.from_bytes(data[:4], "little", signed=True)
    row_bytes = 4 + dimensions * dtype.itemsize
    if dimensions < 1 or len(data) % row_bytes:
        raise UnreadableError(f"the file is truncated, or is not rows of {dimensions} dimensions")
    rows = np.frombuffer(data, [("dimensions", "<i4"), ("values", dtype, (dimensions,))])
    if (rows["dimensions"] != dimensions).any():
        raise UnreadableError("its rows differ in their number of dimensions")
    return rows["values"]


def checked_descriptors(
    values: np.ndarray, positions: np.ndarray | None = None, size: np.ndarray | None = None
) -> ReadyDescriptors:
    if values.ndim != 2 or (len(values) and not values.size):
        raise UnreadableError(f"the values have shape {values.shape}, not rows x dimensions")
    values = np.array(values, order="C") if values.dtype == np.uint8 else _floats(values, "values")

    if positions is None:
        positions = np.empty((len(values), 0))
    elif positions.shape not in ((len(values), 2), (len(values), 3)):
        raise UnreadableError(
            f"the positions have shape {positions.shape}, but each of the {len(values)} "
            "descriptors needs x, y or x, y, seconds"
        )

    frame = None
    if size is not None:
        if size.shape != (2,) or not (np.isfinite(size) & (size > 0)).all():
            raise UnreadableError("the size must be two positive numbers: width, height")
        frame = Region(0, 0, *size.tolist())
    return ReadyDescriptors(Described(values, _floats(positions, "positions")), frame)


def _floats(table: np.ndarray, name: str) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        floats = table.astype(np.float32, order="C")
    is_finite = np.isfinite(floats)
    if not is_finite.all():
        row, column = np.unravel_index(is_finite.argmin(), floats.shape)
        fault = "NaN" if np.isnan(floats[row, column]) else "an infinity, or too large a number,"
        raise UnreadableError(f"the {name} hold {fault} at [{row}, {column}]")
    return floats
