"""Dense SIFT beside VLFeat's flat-window mode and OpenCV, at step 8 and bin size 4.

VLFeat comes from the system (Debian: libvlfeat-dev), and is left out if it is absent.
"""

import ctypes
import ctypes.util
from functools import partial

import cv2
import numpy as np

from benchmarks.common import Row, raced, skipped
from benchmarks.speed.inputs import frames_of, kth_clips, virat_clip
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


def rows(_):
    peers = {"OpenCV": opencv()}
    if ctypes.util.find_library("vl"):
        peers["VLFeat"] = vlfeat()
    else:
        skipped("VLFeat is not installed")
    for pictures in (frames_of(kth_clips()[0], 100), frames_of(virat_clip(), 5)):
        ours = partial(each, DenseSift(step=STEP, bin_sizes=(BIN,)), pictures)
        theirs = {name: partial(each, describe, pictures) for name, describe in peers.items()}
        height, width = pictures[0].shape
        yield Row("`DenseSift`", f"{len(pictures)} of {width} x {height}", *raced(ours, theirs))
