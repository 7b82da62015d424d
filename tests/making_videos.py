"""Small videos for the tests: as arrays, and as files."""

from fractions import Fraction

import av
import cv2
import numpy as np


def texture(height, width, seed=0):
    noise = np.random.default_rng(seed).normal(size=(height, width))
    smooth = cv2.GaussianBlur(noise, None, 2)
    return np.clip(128 + 50 * smooth / smooth.std(), 0, 255).astype(np.uint8)


def swinging(count=30, height=64, width=96, *, pan=0, seed=0):
    """A textured square swings from side to side before a faint wall, which may pan."""
    wall = texture(height, width + pan * count, seed) // 2
    square = texture(24, 24, seed + 1) // 2 + 128
    frames = np.stack([wall[:, pan * tick : pan * tick + width] for tick in range(count)])
    for tick, frame in enumerate(frames):
        left = round((width - 24) / 2 + 12 * np.sin(tick / 2.5))
        frame[20:44, left : left + 24] = square
    return frames


def numbered(count, height=48, width=64):
    """Frames that carry their own number, as 12 black or white bars over a sliding texture."""
    wall = texture(height, width)
    frames = np.stack([np.roll(wall, number, axis=1) for number in range(count)])
    for number, frame in enumerate(frames):
        frame[:16, :48] = 255 * (number >> np.arange(12) & 1).repeat(4)
    return frames


def number_of(frame):
    bits = frame[4:12, :48].reshape(8, 12, 4).mean(axis=(0, 2)) > 128
    return int(bits @ (1 << np.arange(12)))


def write_video(
    path, frames, *, rate=25, codec="libx264", pixels="yuv420p", milliseconds=None,
    turn=None, sound=0, options=None, muxing=None,
):  # fmt: skip
    """Encode grey frames, at `rate` or at the times given, with `sound` seconds of silence."""
    with av.open(str(path), "w", options=muxing or {}) as container:
        stream = container.add_stream(codec, rate=rate, options={"g": "12", **(options or {})})
        encoder = stream.codec_context
        encoder.height, encoder.width = frames[0].shape
        encoder.pix_fmt, encoder.thread_count = pixels, 1
        if milliseconds is not None:
            encoder.time_base = Fraction(1, 1000)
        if turn is not None:
            stream.set_display_rotation(turn[0], hflip=turn[1])
        if sound:
            add_silence(container, sound)
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.dstack([pixels] * 3), format="rgb24")
            frame.pts = number if milliseconds is None else milliseconds[number]
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return str(path)


def add_silence(container, seconds):
    stream = container.add_stream("pcm_s16le", rate=8000, layout="mono")
    for second in range(seconds):
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.int16), "s16", "mono")
        frame.sample_rate, frame.pts = 8000, second * 8000
        container.mux(stream.encode(frame))
