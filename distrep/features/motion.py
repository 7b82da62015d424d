"""Where things move between two frames, and how, once the camera's own motion is removed.

The frames are compared at half size, where most compression noise averages out, in blocks of 8 x 8
pixels. If many blocks changed, a grid of points is tracked, and the earlier frame is warped by the
affine motion that most of them share (as in Wang and Schmid 2013). Optical flow (Kroeger et al.
2016) is then computed only in a box around each connected group of blocks that still differ, so the
cost follows the amount of motion and not the size of the frame.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

BLOCK = 8

_MIN_GROUP = 2  # One changed block is a leaf or noise, but two may be a distant arm.
_MAX_NOISE = 3  # Noise can raise the least change by up to this factor.
_CAMERA_SHARE = 0.1  # With less of the frame changed, the camera was still.
_TRACKED_A_SIDE = 10
# Fewer points, or points across less of the width, may all lie on one actor before a blank wall.
_MIN_AGREEING = 0.25
_MIN_SPREAD = 0.65
_MIN_FLOW_SIDE = 32  # OpenCV's flow needs room for a pyramid of its patches.
_FULL_SIZE_AREA = 160 * 160  # A larger box holds larger things: its flow is found at half size.


class Patch(NamedTuple):
    """A box around one group of changed blocks.

    Attributes
    ----------
    top, left : int
        Its first pixel, a multiple of `BLOCK`.
    picture : uint8 ndarray of shape (height, width)
    flow : float32 ndarray of shape (height, width, 2)
        How far each pixel of `picture` has come since the earlier frame, in x and y.
    changed : bool ndarray of shape (height // BLOCK, width // BLOCK)
        The blocks of this group. No block is in two groups.
    """

    top: int
    left: int
    picture: np.ndarray
    flow: np.ndarray
    changed: np.ndarray


class Frame(NamedTuple):
    """A frame of whole blocks, at full and at half size."""

    full: np.ndarray
    half: np.ndarray


def in_blocks(picture: np.ndarray) -> Frame:
    """Trim a picture to whole blocks. One that is too small for the flow becomes blank."""
    height, width = (side - side % BLOCK for side in picture.shape)
    if min(height, width) < _MIN_FLOW_SIDE:
        picture = np.zeros((_MIN_FLOW_SIDE, _MIN_FLOW_SIDE), np.uint8)
    else:
        picture = np.ascontiguousarray(picture[:height, :width])
    return Frame(picture, _halve(picture))


def moving_patches(
    earlier: Frame, later: Frame, *, min_change: float, steady: bool
) -> Iterator[Patch]:
    """The parts of `later` that moved. `steady` removes the camera's motion first."""
    changes = _changes(earlier, later)
    if steady and np.mean(changes >= min_change) > _CAMERA_SHARE:
        camera = camera_motion(earlier, later)
        if camera is not None:
            aligned = _align(earlier, later, camera)
            remaining = _changes(aligned, later)
            if np.sum(remaining >= min_change) < np.sum(changes >= min_change):
                earlier, changes = aligned, remaining

    # Most blocks show only noise. Where that is strong, motion must stand out from it.
    noise = np.searchsorted(np.bincount(changes.ravel()).cumsum(), changes.size / 2)
    changed = changes >= np.clip(2 * noise, min_change, _MAX_NOISE * min_change)
    _, groups, boxes, _ = cv2.connectedComponentsWithStats(changed.view(np.uint8))
    for group in 1 + np.flatnonzero(boxes[1:, cv2.CC_STAT_AREA] >= _MIN_GROUP):
        left, top, width, height, _ = boxes[group].tolist()
        rows, columns = _widen(top, height, changed.shape[0]), _widen(left, width, changed.shape[1])
        box = tuple(slice(blocks.start * BLOCK, blocks.stop * BLOCK) for blocks in (rows, columns))
        picture = np.ascontiguousarray(later.full[box])
        flow = _flow(np.ascontiguousarray(earlier.full[box]), picture)
        yield Patch(box[0].start, box[1].start, picture, flow, groups[rows, columns] == group)


def camera_motion(earlier: Frame, later: Frame) -> np.ndarray | None:
    """The (2, 3) affine map of the background from `earlier` to `later`, if there is one."""
    height, width = later.half.shape
    steps = (np.arange(_TRACKED_A_SIDE) + 0.5) / _TRACKED_A_SIDE
    grid = np.dstack(np.meshgrid(steps * width, steps * height)).reshape(-1, 2).astype(np.float32)
    tracked, status, _ = cv2.calcOpticalFlowPyrLK(
        earlier.half, later.half, grid, np.empty_like(grid), winSize=(16, 16), maxLevel=2,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03),
    )  # fmt: skip
    found = status.ravel() == 1
    needed = _MIN_AGREEING * len(grid)
    if found.sum() < needed:
        return None
    # OpenCV seeds its RANSAC afresh on each call, so the result repeats.
    camera, agreeing = cv2.estimateAffine2D(
        2 * grid[found] + 0.5, 2 * tracked[found] + 0.5, ransacReprojThreshold=1.0, maxIters=200
    )
    if camera is None or agreeing.sum() < needed:
        return None
    return camera if np.ptp(grid[found][agreeing.ravel() == 1, 0]) > _MIN_SPREAD * width else None


def _align(earlier: Frame, later: Frame, camera: np.ndarray) -> Frame:
    """Warp `earlier` onto `later`. What has just come into view is taken to be unchanged."""
    full = later.full.copy()
    cv2.warpAffine(earlier.full, camera, full.shape[::-1], full, borderMode=cv2.BORDER_TRANSPARENT)
    return in_blocks(full)


def _changes(earlier: Frame, later: Frame) -> np.ndarray:
    # Two halvings are several times as fast as one quartering.
    return _halve(_halve(cv2.absdiff(earlier.half, later.half)))


def _halve(picture: np.ndarray) -> np.ndarray:
    return cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _widen(first: int, count: int, limit: int) -> slice:
    """A range of blocks with one more at each end, and long enough for the flow."""
    length = min(max(count + 2, _MIN_FLOW_SIDE // BLOCK), limit)
    start = min(max(first - 1, 0), limit - length)
    return slice(start, start + length)


def _flow(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    # A new object each time: OpenCV's changes its own settings when it meets a small picture.
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    search.setFinestScale(int(later.size > _FULL_SIZE_AREA and min(later.shape) > _MIN_FLOW_SIDE))
    search.setGradientDescentIterations(8)
    return -search.calc(later, earlier, None)  # type: ignore[call-overload]
