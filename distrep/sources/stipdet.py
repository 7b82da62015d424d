"""The text that Laptev's `stipdet` writes: a header, then each video's name and its points.

    # point-type y-norm x-norm t-norm y x t sigma2 tau2 dscr-hog(72) dscr-hof(90)
    # walk-simple
    5 0.708333 0.575 0.0660377 86 93 8 4 2 0.930706 0.0497958 ...

x, y and t count pixels and frames from 1. x-norm is (x - 1) / width, and likewise for y.
"""

import re

import numpy as np

from distrep.errors import UnreadableError
from distrep.sources.files import open_file

# The file does not tell the rate. This is that of the sets that stipdet was made for.
FRAMES_PER_SECOND = 25

_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?\s*#\s*(point-type[^\r\n]*)")
_COMMENT = re.compile(rb"#[^\r\n]*")


def is_stipdet(url: str) -> bool:
    """Whether a text file begins as stipdet's output does."""
    with open_file(url) as file:
        return _HEADER.match(file.read(64)) is not None


def parse_stipdet(data: bytes) -> dict[str, np.ndarray]:
    """The `values`, `positions` and, where it can be told, the frame `size` of a file's points.

    Several videos in one file follow each other in time, each after the last point before it.
    """
    header = _HEADER.match(data)
    if header is None:
        raise UnreadableError("not stipdet output, which begins with '# point-type'")
    columns = [name.decode("latin-1") for name in header[1].split() if b"(" not in name]
    dimensions = sum(map(int, re.findall(rb"\((\d+)\)", header[1])))
    if not dimensions or not {"x", "y", "t"} <= set(columns):
        raise UnreadableError("its stipdet header does not name x, y, t and a descriptor")

    values, positions, sizes = [np.empty((0, dimensions))], [np.empty((0, 3))], []
    frames_before = 0.0
    for text in filter(bytes.strip, _COMMENT.split(data[header.end() :])):
        table = _parse_rows(text, len(columns) + dimensions)
        points = dict(zip(columns, table.T, strict=False))
        seconds = (frames_before + points["t"] - 1) / FRAMES_PER_SECOND
        values.append(table[:, len(columns) :])
        positions.append(np.column_stack([points["x"] - 0.5, points["y"] - 0.5, seconds]))
        sizes.append((_extent(points, "x"), _extent(points, "y")))
        frames_before += points["t"].max()

    arrays = {"values": np.concatenate(values), "positions": np.concatenate(positions)}
    if sizes and np.all(sizes):
        arrays["size"] = np.max(sizes, axis=0)
    return arrays


def _parse_rows(text: bytes, width: int) -> np.ndarray:
    fault = f"the file is truncated or damaged: a row is not the {width} numbers of its header"
    try:
        table = np.loadtxt(text.splitlines(), ndmin=2)
    except ValueError:
        raise UnreadableError(fault) from None
    if table.shape[1] != width:
        raise UnreadableError(fault)
    return table


def _extent(points: dict[str, np.ndarray], axis: str) -> float:
    """The video's width or height; 0 if the points do not tell."""
    shares = points.get(f"{axis}-norm")
    if shares is None or not shares.max() > 0:
        return 0
    return float(np.round((points[axis][shares.argmax()] - 1) / shares.max()))
