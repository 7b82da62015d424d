"""Interest points: the local maxima of a response in space and time."""

import numpy as np

from distrep.jit import kernel


@kernel
def local_maxima(
    earlier: np.ndarray, response: np.ndarray, later: np.ndarray, threshold: float
) -> np.ndarray:
    """The (row, column) of each value above `threshold` that none of its 26 neighbours exceeds.

    The three arrays are consecutive frames of shape (height, width). The border has no maxima, and
    a maximum must rise above `earlier`, so that a repeated frame does not repeat its points.
    """
    height, width = response.shape
    peaks = np.empty((height * width, 2), np.int32)
    count = 0
    for y in range(1, height - 1):
        line = response[y]
        for x in range(1, width - 1):
            value = line[x]
            # Nearly every pixel fails one of these, so they are tested without branches.
            rises = (value > threshold) & (value > earlier[y, x]) & (value >= later[y, x])
            if rises & (value >= line[x - 1]) & (value >= line[x + 1]):
                highest = value
                for row in range(y - 1, y + 2):
                    for column in range(x - 1, x + 2):
                        in_time = max(earlier[row, column], later[row, column])
                        highest = max(highest, max(in_time, response[row, column]))
                if value == highest:
                    peaks[count, 0], peaks[count, 1] = y, x
                    count += 1
    return peaks[:count].copy()
