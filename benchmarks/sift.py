"""Dense SIFT beside VLFeat's flat-window mode and OpenCV, at step 8 and bin size 4, on one thread.

VLFeat comes from the system (Debian: libvlfeat-dev), and is left out if it is absent.
"""

import ctypes
import ctypes.util
from functools import partial

import cv2
import numpy as np
from common import cpu_seconds, grey_pictures

from distrep import DenseSift

STEP, BIN = 8, 4


def vlfeat():
    """Its filter for each size of picture is made once, and its descriptors are not even copied."""
    library, filters = ctypes.CDLL(ctypes.util.find_library("vl")), {}
    library.vl_dsift_new_basic.restype = ctypes.c_void_p

    def describe(picture):
        if picture.shape not in filters:
            filters[picture.shape] = library.vl_dsift_new_basic(*picture.shape[::-1], STEP, BIN)
            # The setter is inline. The flag follows eight ints and the geometry's five.
            ctypes.c_int.from_address(filters[picture.shape] + 13 * 4).value = 1
        pixels = picture.astype(np.float32)
        handle = ctypes.c_void_p(filters[picture.shape])
        library.vl_dsift_process(handle, pixels.ctypes.data_as(ctypes.c_void_p))

    return describe


def opencv():
    cv2.setNumThreads(1)
    sift, grids = cv2.SIFT_create(), {}

    def describe(picture):
        if picture.shape not in grids:
            ys, xs = (range(2 * BIN, side - 2 * BIN + 1, STEP) for side in picture.shape)
            # OpenCV's bins are one and a half times a keypoint's size.
            grids[picture.shape] = [cv2.KeyPoint(x, y, BIN / 1.5, 0) for y in ys for x in xs]
        sift.compute(picture, grids[picture.shape])

    return describe


def each(describe, pictures):
    for picture in pictures:
        describe(picture)


def main():
    peers = {"OpenCV": opencv()} | ({"VLFeat": vlfeat()} if ctypes.util.find_library("vl") else {})
    large = grey_pictures("graz02", 12)[0]
    inputs = {
        "Scene-15, about 260 x 250": grey_pictures("scene15", 60)[0],
        "Graz-02, 640 x 480": large,
        "Graz-02 tiled, 2560 x 1920": [np.tile(large[0], (4, 4))],
    }
    for name, pictures in inputs.items():
        ours = cpu_seconds(partial(each, DenseSift(step=STEP, bin_sizes=(BIN,)), pictures))[0]
        ratios = (
            f"{cpu_seconds(partial(each, describe, pictures))[0] / ours:.1f}x {peer}"
            for peer, describe in peers.items()
        )
        print(f"dense SIFT, {name}: {1e3 * ours / len(pictures):.2f} ms,", ", ".join(ratios))


if __name__ == "__main__":
    main()
