"""Opening a video file safely, and finding out whether all of it is there.

FFmpeg plays whatever is left of a truncated file, and may even shorten the duration to match. So
the file's size is compared with what the container itself promises, before anything is decoded:

    MP4, MOV, 3GP   the end of the last sample in the index
    MKV, WebM       the length of the segment
    AVI             the length of the RIFF chunk, and the number of frames
    MPEG-TS         a whole number of packets
    the others      the duration in the header

A cut cannot be known where nothing is promised: an MPEG-TS file cut between two packets, a
fragmented MP4 cut between two fragments, a live WebM recording, MPEG-PS, Ogg and DV.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from distrep.errors import UnreadableError

# Playlist formats are left out: they would make FFmpeg open other files.
_FORMATS = "asf,avi,dv,flv,m4v,matroska,mov,mpeg,mpegts,mpegvideo,mxf,ogg"
_SEGMENT = bytes.fromhex("18538067")
_TS_PACKET_SIZES = (188, 192, 204)
_TAIL_SECONDS = 5.0
_SLACK_SECONDS = 0.5  # Headers round durations, or count a last frame that has no length.


@contextmanager
def decoding_errors() -> Iterator[None]:
    """Turn FFmpeg's complaints into `UnreadableError`. The file's own errors pass through."""
    try:
        yield
    except av.FFmpegError as error:
        raise UnreadableError(f"the video cannot be decoded: {error.strerror}") from None


def open_container(file: BinaryIO) -> tuple[InputContainer, VideoStream]:
    """Start reading a file from its beginning. The caller closes the container."""
    size = file.seek(0, io.SEEK_END)
    if not size:
        raise UnreadableError("the file is empty")
    file.seek(0)
    head = file.read(256)
    file.seek(0)
    try:
        container = av.open(file, "r", container_options={"format_whitelist": _FORMATS})
    except av.FFmpegError:
        if head[4:8] == b"ftyp":
            raise UnreadableError("the video is truncated or damaged: it has no index") from None
        raise UnreadableError("it is not a video in a known format") from None
    try:
        stream = _video_stream(container)
        promised = _promised_size(container, stream, head, size)
        if promised > size:
            raise UnreadableError(f"the video is truncated: it has {size:,} of {promised:,} bytes")
    except BaseException:
        container.close()
        raise
    stream.codec_context.thread_count = 1
    return container, stream


def end_time(container: InputContainer, stream: VideoStream) -> float:
    """When the last frame leaves the screen, by the file's clock. This moves the read position."""
    tick = float(stream.time_base or 0)
    if container.format.name == "avi" and stream.frames:
        return ((stream.start_time or 0) + stream.frames) * tick
    if stream.duration and "mov" in container.format.name:  # Only the header knows the edit list.
        return ((stream.start_time or 0) + stream.duration) * tick

    promised = (container.duration or 0) / av.time_base
    start = (container.start_time or 0) / av.time_base
    ends: dict[int, float] = {}
    for time in (start + promised - _TAIL_SECONDS, start - _TAIL_SECONDS):
        if try_seek(container, stream, time):
            ends = _stream_ends(container, stream)
        if stream.index in ends:
            break
    else:
        raise UnreadableError("the video has no timestamps")
    if max(ends.values()) < promised - _SLACK_SECONDS:
        raise ended_early(max(ends.values()), promised)
    return ends[stream.index]


def try_seek(container: InputContainer, stream: VideoStream, time: float) -> bool:
    """Move to a keyframe near a time on the file's clock. It may lie after that time."""
    try:
        container.seek(max(int(time / (stream.time_base or 1)), 0), stream=stream)
    except av.FFmpegError:
        return False
    return True


def ended_early(end: float, promised: float) -> UnreadableError:
    return UnreadableError(f"the video is truncated: it ends at {end:.2f} s of {promised:.2f} s")


def frame_rate(stream: VideoStream) -> float:
    """The mean number of frames a second."""
    if stream.container.format.name in ("avi", "asf"):  # Their mean counts the gaps as frames.
        return float(stream.guessed_rate or stream.average_rate or 25)
    return float(stream.average_rate or stream.guessed_rate or 25)


def _video_stream(container: InputContainer) -> VideoStream:
    for stream in container.streams.video:
        if not stream.disposition & av.stream.Disposition.attached_pic:
            if stream.codec_context is None:
                raise UnreadableError("there is no decoder for the video's codec")
            return stream
    raise UnreadableError("the file has no video stream")


def _promised_size(container: InputContainer, stream: VideoStream, head: bytes, size: int) -> int:
    name = container.format.name
    if "mov" in name and len(stream.index_entries):
        last = stream.index_entries[len(stream.index_entries) - 1]
        return last.pos + last.size
    if "matroska" in name and (field := head.partition(_SEGMENT)[2]):
        # The first set bit tells the number's width. All ones after it mean "unknown".
        width = 9 - field[0].bit_length()
        unknown = (1 << 7 * width) - 1
        length = int.from_bytes(field[:width]) & unknown
        return 0 if length == unknown else len(head) - len(field) + width + length
    if name == "avi":
        length = int.from_bytes(head[4:8], "little")
        return 0 if length == 0xFFFFFFFF else 8 + length
    if name == "mpegts" and all(size % packet for packet in _TS_PACKET_SIZES):
        return size + -size % _TS_PACKET_SIZES[0]
    return 0


def _stream_ends(container: InputContainer, video: VideoStream) -> dict[int, float]:
    """Read the remaining packets, without decoding them: when does each stream end?"""
    ends: dict[int, float] = {}
    period = 1 / frame_rate(video)
    for packet in container.demux():
        stamp = packet.dts if packet.pts is None else packet.pts
        if stamp is not None and packet.stream and packet.time_base:
            tick = float(packet.time_base)
            end = stamp * tick + ((packet.duration or 0) * tick or period)
            ends[packet.stream.index] = max(end, ends.get(packet.stream.index, end))
    return ends
