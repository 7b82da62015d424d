"""The video descriptors written plainly, on whole clips, with OpenCV, SciPy and NumPy."""

import cv2
import numpy as np
from scipy import ndimage

from distrep.features import flow, harris
from distrep.features.cuboids import gabor_pair
from distrep.features.described import Described
from distrep.features.motion import camera_motion, in_blocks


def blur(frames, sigma):
    side = 2 * int(3 * sigma + 0.5) + 1
    return np.array(
        [cv2.GaussianBlur(f, (side, side), sigma, borderType=cv2.BORDER_REPLICATE) for f in frames]
    )


def blur_in_time(frames, tau):
    return ndimage.gaussian_filter1d(frames, tau, axis=0, mode="nearest", truncate=3)


def difference(array, axis):
    """Central differences, not halved, with the edge repeated."""
    padded = np.pad(array, [(int(a == axis),) * 2 for a in range(array.ndim)], "edge")
    before = (slice(None),) * axis
    return padded[*before, 2:] - padded[*before, :-2]


def maxima(response, threshold):
    peaks = (response == ndimage.maximum_filter(response, 3)) & (response > threshold)
    peaks[1:] &= response[1:] > response[:-1]
    peaks[0] = peaks[:, [0, -1]] = peaks[:, :, [0, -1]] = False
    return np.argwhere(peaks)


def in_order_of_time(values, positions):
    positions = np.array(positions, np.float32).reshape(-1, 3)
    order = np.argsort(positions[:, 2], kind="stable")
    return Described(np.array(values)[order], positions[order])


def cuboids(frames, settings):
    smooth = blur(frames.astype(np.float32), settings.sigma)
    even, odd = (
        ndimage.correlate1d(smooth, taps, axis=0, mode="nearest")
        for taps in gabor_pair(settings.tau)
    )
    response = even**2 + odd**2
    peaks = maxima(response, settings.min_change**2)
    strongest = np.argsort(-response[*peaks.T], kind="stable")[: settings.strongest]

    length, height, width = frames.shape
    values, positions = [], []
    for t, y, x in peaks[np.sort(strongest)]:
        ts = t + round(1.5 * settings.tau) * np.arange(-2, 3)[:, None, None]
        ys = np.clip(y + settings.sigma * np.arange(-3, 4), 1, height - 2)[:, None]
        xs = np.clip(x + settings.sigma * np.arange(-3, 4), 1, width - 2)
        earlier, now, later = (np.clip(ts + step, 0, length - 1) for step in (-1, 0, 1))
        gradients = np.stack(
            [
                smooth[now, ys, xs + 1] - smooth[now, ys, xs - 1],
                smooth[now, ys + 1, xs] - smooth[now, ys - 1, xs],
                smooth[later, ys, xs] - smooth[earlier, ys, xs],
            ],
            axis=-1,
        ).ravel()
        values.append(gradients / np.linalg.norm(gradients))
        positions.append((x + 0.5, y + 0.5, t / settings.rate))
    return in_order_of_time(values, positions)


def quadrant(x, y):
    return np.rint(np.arctan2(y, x) / (np.pi / 2)).astype(np.int8) % 4


def harris_points(frames, settings):
    values, positions = [], []
    for sigma in settings.sigmas:
        height, width = (side // sigma for side in frames.shape[1:])
        whole = frames[:, : height * sigma, : width * sigma]
        small = [cv2.resize(f, (width, height), interpolation=cv2.INTER_AREA) for f in whole]
        smooth = blur_in_time(blur(np.float32(small), 1), settings.tau)
        dt, dy, dx = (difference(smooth, axis) / 2 for axis in range(3))
        xx, yy, tt, xy, xt, yt = (
            blur_in_time(blur(product, harris.INTEGRATION), harris.INTEGRATION * settings.tau)
            for product in (dx * dx, dy * dy, dt * dt, dx * dy, dx * dt, dy * dt)
        )
        determinant = xx * yy * tt + 2 * xy * xt * yt - xx * yt**2 - yy * xt**2 - tt * xy**2
        response = determinant - harris.K * (xx + yy + tt) ** 3

        xx, yy = xx + harris.DAMPING, yy + harris.DAMPING
        u, v = (xy * yt - yy * xt) / (xx * yy - xy**2), (xy * xt - xx * yt) / (xx * yy - xy**2)
        direction = np.where(np.hypot(u, v) > harris.STILL_SPEED, quadrant(u, v), 4)
        orientation, magnitude = quadrant(dx, dy), np.hypot(dx, dy)

        half = round(4 * settings.tau)
        cells = np.arange(18).reshape(2, 3, 3).repeat(half, 0).repeat(6, 1).repeat(6, 2)
        orientation, magnitude, direction, inside = (
            np.pad(np.pad(a, [(half, half), (0, 0), (0, 0)], "edge"), [(0, 0), (9, 9), (9, 9)])
            for a in (orientation, magnitude, direction, np.ones_like(magnitude))
        )
        for t, y, x in maxima(response, settings.threshold):
            box = np.s_[t : t + 2 * half, y : y + 18, x : x + 18]
            hog = np.bincount((4 * cells + orientation[box]).ravel(), magnitude[box].ravel(), 72)
            hof = np.bincount((5 * cells + direction[box]).ravel(), inside[box].ravel(), 90)
            hof = hof.reshape(18, 5)[:, : 4 + settings.still_bin].ravel()
            parts = [255 * part / max(np.linalg.norm(part), 1e-12) for part in (hog, hof)]
            values.append(np.rint(np.concatenate(parts)))
            positions.append((sigma * (x + 0.5), sigma * (y + 0.5), t / settings.rate))
    return in_order_of_time(values, positions)


def block_changes(earlier, later):
    def halve(picture):
        return cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)

    return halve(halve(cv2.absdiff(halve(earlier), halve(later))))


def orientation_tiles(x, y):
    """Each vector's length, shared between two of 8 orientations and summed in 4 x 4 tiles."""
    length, angle = cv2.cartToPolar(x, y)
    turn = angle * np.float32(4 / np.pi)
    lower = turn.astype(np.intp)
    share = length * (turn - lower)
    rows, columns = x.shape[0] // 4, x.shape[1] // 4
    tile = 8 * np.arange(rows * columns).reshape(rows, columns).repeat(4, 0).repeat(4, 1)
    votes = np.bincount((tile + lower % 8).ravel(), (length - share).ravel(), 8 * rows * columns)
    votes += np.bincount((tile + (lower + 1) % 8).ravel(), share.ravel(), 8 * rows * columns)
    return votes.reshape(rows, columns, 8)


def tile_votes(earlier, later, settings):
    """(rows, columns, part, orientation) for the tiles of one frame."""
    changes, least = block_changes(earlier, later), settings.min_change
    if settings.steady and np.mean(changes >= least) > 0.1:
        camera = camera_motion(in_blocks(earlier), in_blocks(later))
        if camera is not None:
            aligned = cv2.warpAffine(
                earlier, camera, later.shape[::-1], later.copy(), borderMode=cv2.BORDER_TRANSPARENT
            )
            remaining = block_changes(aligned, later)
            if np.sum(remaining >= least) < np.sum(changes >= least):
                earlier, changes = aligned, remaining
    noise = np.quantile(changes, 0.5, method="inverted_cdf")
    changed = changes >= np.clip(2 * int(noise), least, 3 * least)

    votes = np.zeros((later.shape[0] // 4, later.shape[1] // 4, 4, 8), np.float32)
    groups, _ = ndimage.label(changed, np.ones((3, 3)))
    for number, blocks in enumerate(ndimage.find_objects(groups), 1):
        if np.sum(groups[blocks] == number) < 2:
            continue
        sides = np.clip([axis.stop - axis.start + 2 for axis in blocks], 4, changed.shape)
        top, left = np.clip([axis.start - 1 for axis in blocks], 0, changed.shape - sides)
        pixels, tiles, blocks = (
            np.s_[n * top : n * (top + sides[0]), n * left : n * (left + sides[1])]
            for n in (8, 2, 1)
        )
        search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        search.setFinestScale(int(sides.prod() > 400 and sides.min() > 4))
        search.setGradientDescentIterations(8)
        u, v = cv2.split(-search.calc(later[pixels].copy(), earlier[pixels].copy(), None))
        picture, moves = later[pixels].astype(np.float32), np.minimum(u**2 + v**2, 1)
        parts = [
            orientation_tiles(moves * difference(picture, 1), moves * difference(picture, 0)),
            orientation_tiles(u, v),
            orientation_tiles(difference(u, 1), difference(u, 0)),
            orientation_tiles(difference(v, 1), difference(v, 0)),
        ]
        own = (groups[blocks] == number).repeat(2, 0).repeat(2, 1)
        votes[tiles][own] = np.stack(parts, axis=2)[own]
    return votes


def flow_histograms(frames, settings):
    frames = frames[:, : frames.shape[1] // 8 * 8, : frames.shape[2] // 8 * 8]
    votes = [tile_votes(frames[max(t - 1, 0)], frames[t], settings) for t in range(len(frames))]
    votes.append(np.zeros_like(votes[0]))
    step, values, positions = settings.cell_frames, [], []
    for tick in range(0, len(frames), step):
        ticks = np.clip(tick - (3 * step - 1) // 2 + np.arange(3 * step), 0, len(frames))
        phases = np.stack([sum(votes[t] for t in part) for part in ticks.reshape(3, step)], axis=2)

        speed = phases[:, :, :, 1].sum(axis=-1) / 64 * settings.rate / step
        speed = speed[1:, 1:] + speed[:-1, 1:] + speed[1:, :-1] + speed[:-1, :-1]
        lasting = np.minimum(speed[..., 1], np.maximum(speed[..., 0], speed[..., 2]))
        corners = np.argwhere((lasting >= settings.min_speed) & phases[1:, 1:].any(axis=(2, 3, 4)))
        chosen = np.arange(len(corners) * len(settings.cell_sizes))
        if len(chosen) > settings.max_per_set:
            chosen = np.random.default_rng(tick).choice(chosen, settings.max_per_set, replace=False)

        for corner, scale in zip(
            *np.divmod(np.sort(chosen), len(settings.cell_sizes)), strict=True
        ):
            (y, x), n = corners[corner] + 1, settings.cell_sizes[scale] // 4
            rows, columns = ([np.s_[max(c - n, 0) : c], np.s_[c : c + n]] for c in (y, x))
            cells = np.array([[phases[r, c].sum(axis=(0, 1)) for c in columns] for r in rows])
            shares = cells / (cells.sum(axis=(0, 1, 2, 4), keepdims=True) + 1e-6)
            value = np.minimum(np.rint(flow.BYTE_SCALE * np.sqrt(shares)), 255)
            if settings.mirror and np.sum(value[..., 1, :] ** 2 @ [3, 2, 0, -2, -3, -2, 0, 2]) < 0:
                value = value.ravel()[flow.MIRRORED]
            values.append(value.ravel().astype(np.uint8))
            positions.append((4 * x, 4 * y, tick / settings.rate))
    return in_order_of_time(values, positions)
