"""Tagged SIFT: four more bytes say what normalising a descriptor took away.

They are whether it was mirrored, its scale, its contrast and its brightness: large enough to
outlast PCA, and too small to decide its neighbours. Mirroring the descriptors whose gradients
lean left lets one anchor serve a pattern and its mirror image (Xie et al. 2015).
"""

import numpy as np

from distrep.jit import kernel

# Where each value of a descriptor is in its mirror image, and how far right its gradient points.
_MIRRORED = (
    np.arange(128, dtype=np.uint32).reshape(4, 4, 8)[:, ::-1, (4 - np.arange(8)) % 8].ravel()
)
_RIGHTWARD = np.resize(np.rint(100 * np.cos(np.arange(8) * np.pi / 4)), 128).astype(np.int32)

_WHEN_MIRRORED = 30
_PER_OCTAVE_OF_SCALE = 60
_PER_OCTAVE_OF_CONTRAST = 30
_PER_GREY_LEVEL = 0.5


def tagged(
    descriptors: np.ndarray,
    scale: float,
    contrast: np.ndarray,
    brightness: np.ndarray,
    facing: bool,
) -> np.ndarray:
    """`scale` is relative to the finest. The next two are each patch's mean, in grey levels."""
    rows = _widened(descriptors, 4, facing)
    rows[:, -3] = min(round(_PER_OCTAVE_OF_SCALE * np.log2(scale)), 255)
    rows[:, -2] = np.rint(_PER_OCTAVE_OF_CONTRAST * np.log2(1 + contrast)).clip(0, 255)
    rows[:, -1] = np.rint(_PER_GREY_LEVEL * brightness).clip(0, 255)
    return rows


@kernel
def _widened(descriptors: np.ndarray, spare: int, facing: bool) -> np.ndarray:
    """When `facing`, the first channel decides for all, and the first spare byte says how."""
    width = descriptors.shape[1]
    rows = np.empty((len(descriptors), width + spare), np.uint8)
    for row in range(len(rows)):
        lean = np.int32(0)
        for i in range(len(_RIGHTWARD) * facing):
            lean += _RIGHTWARD[i] * np.int32(descriptors[row, i]) ** 2
        if lean < 0:
            for first in range(0, width, len(_MIRRORED)):
                source, target = descriptors[row, first:], rows[row, first:]
                for i in range(len(_MIRRORED)):
                    target[i] = source[_MIRRORED[i]]
        else:
            for i in range(width):
                rows[row, i] = descriptors[row, i]
        rows[row, width] = _WHEN_MIRRORED * (lean < 0)
    return rows
