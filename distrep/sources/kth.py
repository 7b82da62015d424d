"""The KTH actions (Schuldt, Laptev and Caputo 2004) as a source.

A video's name gives its person and action: `person01_boxing_d1_uncomp.avi`. The sequence file
lists the frames, counted from 1, of each repetition: `person01_boxing_d1  frames  1-95, 96-185`.
"""

import re
from collections.abc import Sequence

from distrep.errors import InputError
from distrep.sources.annotations import bad_line, name_of, names_in, numbered_lines, timing_of
from distrep.sources.files import absolute_url, kind_of, without_secrets
from distrep.sources.folders import read_folder
from distrep.sources.items import Item

SEQUENCE_FILE = "00sequences.txt"
ACTIONS = ("boxing", "handclapping", "handwaving", "jogging", "running", "walking")

_CLIP = re.compile(rf"(?P<person>person\d\d)_(?P<action>{'|'.join(ACTIONS)})_d\d")
_RANGE = re.compile(r"\s*(\d+)\s*-\s*(\d+)\s*")


def is_kth(paths: Sequence[str]) -> bool:
    """Whether most of a folder's videos have KTH's names, and lie where those names say."""
    videos = [path for path in paths if kind_of(path) == "video" and name_of(path)[0] != "."]
    return bool(videos) and (
        SEQUENCE_FILE in paths or 2 * sum(map(_is_in_place, videos)) > len(videos)
    )


def _is_in_place(path: str) -> bool:
    *folders, name = path.split("/")
    match = _CLIP.match(name)
    return bool(match and (not folders or folders[-1].casefold() == match["action"]))


def read_kth(
    folder: str, *, sequences: bool | str | None = None
) -> tuple[list[Item], list[tuple[str, str]]]:
    """The items below a folder, grouped by person, and the paths passed over with their reasons.

    Parameters
    ----------
    sequences : bool, path, URL or None
        False makes an item of each whole video. True makes one of each range in the folder's
        `00sequences.txt`, and a path does so for that file. None uses the file if it is there.
    """
    root = absolute_url(folder).rstrip("/")
    files, passed_over = read_folder(root, labelled=False)
    if sequences is None:
        sequences = SEQUENCE_FILE in names_in(root)
    if sequences is True:
        sequences = f"{root}/{SEQUENCE_FILE}"
        passed_over = [entry for entry in passed_over if entry[0] != SEQUENCE_FILE]
    ranges = _read_ranges(absolute_url(sequences)) if sequences else None

    items, seen = [], set()
    for file in files:
        match = _CLIP.match(name_of(file.path))
        if not match or kind_of(file.url) != "video":
            passed_over.append((file.path, "not a video with a KTH name"))
            continue
        seen.add(match[0])
        whole = file._replace(label=match["action"], group=match["person"])
        if ranges is None:
            items.append(whole)
        elif match[0] in ranges:
            items += _repetitions(whole, ranges[match[0]])
        else:
            passed_over.append((file.path, "the sequence file gives no frames for it"))
    absent = [clip for clip in ranges or () if clip not in seen]
    return items, passed_over + [(clip, "in the sequence file, with no video") for clip in absent]


def _repetitions(whole: Item, ranges: list[tuple[int, int]]) -> list[Item]:
    timing = timing_of(whole.url, usual_rate=25)
    return [
        whole._replace(
            id=f"{whole.id}#{first}-{last}",
            start=timing.time_of(first - 1),
            end=timing.time_of(last),
        )
        for first, last in ranges
    ]


def _read_ranges(url: str) -> dict[str, list[tuple[int, int]]]:
    """Each clip's first and last frames. Lines that do not start with a clip's name are prose."""
    ranges: dict[str, list[tuple[int, int]]] = {}
    for number, line in numbered_lines(url):
        if not re.match(r"person\d+_", line) or "*missing*" in line:
            continue
        clip, _, listed = (part.strip() for part in line.partition("frames"))
        if not _CLIP.fullmatch(clip):
            raise bad_line(url, number, "it is not like 'person01_boxing_d1 frames 1-95, 96-185'")
        if clip in ranges:
            raise bad_line(url, number, f"{clip} is listed twice")
        ranges[clip] = []
        for text in listed.rstrip(",").split(","):
            match = _RANGE.fullmatch(text)
            if not match or not 1 <= int(match[1]) <= int(match[2]):
                raise bad_line(url, number, f"'{text.strip()}' is not a range of frames from 1")
            ranges[clip].append((int(match[1]), int(match[2])))
    if not ranges:
        raise InputError(f"{without_secrets(url)}: it lists no frames of any KTH video")
    return ranges
