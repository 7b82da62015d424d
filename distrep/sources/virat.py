"""The VIRAT ground-camera release (Oh et al. 2011) as a source, and as the truth for a search.

A clip `NAME.mp4` has `NAME.viratdata.events.txt` and, optionally, `NAME.viratdata.objects.txt`.
Each has a line for every box, with frames counted from 0:

    events    id, type, duration, first frame, last frame, this frame, x, y, width, height
    objects   id, duration, this frame, x, y, width, height, type

Every events file covers types 1 to 6, but only some cover 7 to 12, and nothing in the file says
which. A clip is taken to cover them if it holds one such event, or if the caller says so.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from distrep.errors import InputError, UnreadableError
from distrep.sources.annotations import bad_line, name_of, names_in, numbered_lines, timing_of
from distrep.sources.background import background_tracks
from distrep.sources.files import absolute_url, kind_of, without_secrets
from distrep.sources.folders import read_folder
from distrep.sources.items import Item, Region, Track
from distrep.sources.tracks import enclosing
from distrep.sources.video import VideoInfo

BACKGROUND = "background"
EVENTS_SUFFIX, OBJECTS_SUFFIX = ".viratdata.events.txt", ".viratdata.objects.txt"
EVENT_TYPES = (
    "loading", "unloading", "opening_trunk", "closing_trunk", "getting_in", "getting_out",
    "gesturing", "digging", "carrying", "running", "entering", "leaving",
)  # fmt: skip

_ALWAYS_COVERED = frozenset(EVENT_TYPES[:6])
_SCENE = re.compile(r"VIRAT_S_(\d{4})")


class Event(NamedTuple):
    """One annotated event: from `start` up to `end` in seconds, with a box for each frame."""

    number: int
    label: str
    start: float
    end: float
    track: Track


def is_virat(folder: str) -> bool:
    """Whether a folder, or its `annotations` sub-folder, holds VIRAT events files."""
    root = absolute_url(folder)
    places = (root, f"{root}/annotations")
    return any(name.endswith(EVENTS_SUFFIX) for place in places for name in names_in(place))


def read_virat(
    folder: str,
    *,
    labelled: bool = True,
    annotations: str | None = None,
    types: Iterable[int | str] | None = None,
    background: int = 2,
    background_label: str = BACKGROUND,
    fully_annotated: Collection[str] = (),
) -> tuple[list[Item], list[tuple[str, str]]]:
    """The items below a folder, grouped by scene, and the paths passed over with their reasons.

    Parameters
    ----------
    labelled : bool
        Whether a video with no events file is passed over, or is one item with no label.
    annotations : path or URL, optional
        The folder of annotation files, if they are not somewhere below `folder`.
    types : iterable of int or str, optional
        The events to keep, by number from 1 or by name in `EVENT_TYPES`. The default is all.
    background : int
        For each event kept (a clip with none counts as one), up to this many background items that
        follow a moving object, and as many that stay put.
    fully_annotated : collection of str
        The names of clips known to be annotated for all 12 types.
    """
    chosen = chosen_labels(types)
    files, passed_over = _list(folder)
    notes = _annotation_urls(folder, passed_over)
    if annotations is not None:
        notes = _annotation_urls(annotations, _list(annotations)[1])
    if not any(name.endswith(EVENTS_SUFFIX) for name in notes):
        raise InputError(
            f"{without_secrets(annotations or folder)}: it has no *{EVENTS_SUFFIX} files"
        )
    passed_over = [entry for entry in passed_over if ".viratdata." not in entry[0]]

    items, seen = [], set()
    for file in files:
        clip = name_of(file.path).rpartition(".")[0]
        scene = _SCENE.match(clip)
        video = file._replace(label=None, group=scene[1] if scene else clip)
        if kind_of(file.url) != "video":
            passed_over.append((file.path, "not a video"))
        elif clip + EVENTS_SUFFIX in notes:
            seen.add(clip + EVENTS_SUFFIX)
            urls = notes[clip + EVENTS_SUFFIX], notes.get(clip + OBJECTS_SUFFIX)
            found = _clip_items(video, *urls, chosen, background, clip in fully_annotated)
            items += [each._replace(label=each.label or background_label) for each in found]
            if not found:
                passed_over.append((file.path, "no chosen event, and no sure background"))
        elif labelled:
            passed_over.append((file.path, "it has no events file"))
        else:
            items.append(video)
    orphans = [name for name in notes if name.endswith(EVENTS_SUFFIX) and name not in seen]
    return items, passed_over + [(name, "its video is missing") for name in orphans]


def events_url(video_url: str, folder: str) -> str | None:
    """A video's events file, in a folder or in the `annotations` below it."""
    wanted = name_of(video_url).rpartition(".")[0] + EVENTS_SUFFIX
    places = absolute_url(folder), absolute_url(f"{folder}/annotations")
    return next((f"{place}/{wanted}" for place in places if wanted in names_in(place)), None)


def read_events(url: str, timing: VideoInfo) -> list[Event]:
    """An events file's events, in order of id. `timing` is their video's `probe`."""
    boxes: dict[tuple[int, int], dict[int, Region]] = defaultdict(dict)
    spans: dict[tuple[int, int], tuple[int, int]] = {}
    for line, (number, kind, _, first, last, frame, *box) in _rows(url, columns=10):
        if not 1 <= kind <= len(EVENT_TYPES):
            raise bad_line(url, line, f"the event type is {kind}, not one of 1 to 12")
        if not 0 <= first <= last:
            raise bad_line(url, line, f"the event runs from frame {first} to frame {last}")
        if spans.setdefault((number, kind), (first, last)) != (first, last):
            raise bad_line(url, line, f"event {number} has other frames on an earlier line")
        boxes[number, kind][frame] = _region(url, line, box)
    events = []
    for (number, kind), (first, last) in sorted(spans.items()):
        start, end = timing.time_of(first), timing.time_of(last + 1)
        track = _track(boxes[number, kind], timing)
        events.append(Event(number, EVENT_TYPES[kind - 1], start, end, track))
    return events


def chosen_labels(types: Iterable[int | str] | None) -> frozenset[str]:
    """The labels of event types that are given by number or by name. None means all."""
    known = {key: name for n, name in enumerate(EVENT_TYPES, 1) for key in (str(n), name)}
    try:
        return frozenset(known[str(kind)] for kind in types or EVENT_TYPES)
    except KeyError as error:
        choices = ", ".join(EVENT_TYPES)
        raise InputError(f"{error} is not a VIRAT event type: use 1 to 12, or {choices}") from None


def covered_labels(events: Iterable[Event]) -> frozenset[str]:
    """The labels that a clip is surely annotated for, going by all its events."""
    beyond = any(event.label not in _ALWAYS_COVERED for event in events)
    return frozenset(EVENT_TYPES) if beyond else _ALWAYS_COVERED


def _clip_items(
    video: Item,
    events_file: str,
    objects_file: str | None,
    chosen: frozenset[str],
    background: int,
    is_full: bool,
) -> list[Item]:
    """The background items have no label yet."""

    def item(name: str, label: str | None, start: float, end: float, track: Track) -> Item:
        return video._replace(
            id=f"{video.id}#{name}", label=label, start=start, end=end,
            region=enclosing(track), track=track,
        )  # fmt: skip

    timing = timing_of(video.url, usual_rate=30)
    events = read_events(events_file, timing)
    kept = [event for event in events if event.label in chosen]
    items = [item(f"{event.label}-{event.number}", *event[1:]) for event in kept]
    if background > 0 and timing.duration and (is_full or chosen <= covered_labels(events)):
        tracks = background_tracks(
            timing,
            objects=_read_objects(objects_file, timing) if objects_file else [],
            like=[_for_its_span(event) for event in kept],
            avoid=[_for_its_span(event) for event in events],
            count=background * max(len(kept), 1),
            seed=name_of(events_file),
        )
        for number, track in enumerate(tracks):
            items.append(item(f"{BACKGROUND}-{number}", None, track[0][0], track[-1][0], track))
    return items


def _for_its_span(event: Event) -> Track:
    """The event's track, held still out to its start and end where boxes are missing."""
    inner = (entry for entry in event.track if event.start < entry[0] < event.end)
    return ((event.start, event.track[0][1]), *inner, (event.end, event.track[-1][1]))


def _list(folder: str) -> tuple[list[Item], list[tuple[str, str]]]:
    try:
        return read_folder(absolute_url(folder), labelled=False)
    except UnreadableError as error:
        raise InputError(f"{without_secrets(folder)}: {error}") from None


def _annotation_urls(folder: str, other_files: list[tuple[str, str]]) -> dict[str, str]:
    root = absolute_url(folder).rstrip("/")
    urls = {name_of(path): f"{root}/{path}" for path, _ in other_files}
    return {name: url for name, url in urls.items() if ".viratdata." in name and name[0] != "."}


def _read_objects(url: str, timing: VideoInfo) -> list[Track]:
    boxes: dict[int, dict[int, Region]] = defaultdict(dict)
    for line, (number, _, frame, *box, _) in _rows(url, columns=8):
        boxes[number][frame] = _region(url, line, box)
    return [_track(boxes[number], timing) for number in sorted(boxes)]


def _rows(url: str, *, columns: int) -> Iterator[tuple[int, list[int]]]:
    for number, line in numbered_lines(url):
        fields = line.split()
        if len(fields) != columns:
            raise bad_line(url, number, f"it has {len(fields)} columns, not {columns}")
        try:
            values = list(map(int, fields))
        except ValueError:
            raise bad_line(url, number, f"'{line}' is not all whole numbers") from None
        yield number, values


def _region(url: str, line: int, box: list[int]) -> Region:
    region = Region(*box)
    if min(region.width, region.height) < 0:
        raise bad_line(url, line, f"the box is {region.width} x {region.height} pixels")
    return region


def _track(boxes: dict[int, Region], timing: VideoInfo) -> Track:
    return tuple((timing.time_of(frame), boxes[frame]) for frame in sorted(boxes))
