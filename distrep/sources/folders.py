"""Finding the items in a folder, with their classes and splits told by its sub-folders."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from distrep.errors import UnreadableError
from distrep.sources.files import extension_of, file_system, is_url, kind_of, plain_reasons
from distrep.sources.items import Item, Split
from distrep.sources.naming import SPLIT_NAMES, composed, numbered_apart, splits_by_name
from distrep.sources.stipdet import is_stipdet

# A path below the folder, and why it is not an item, if that is known yet.
_Entry = tuple[str, str | None]

_SYSTEM_NAMES = {"$recycle.bin", "@eadir", "__macosx", "desktop.ini", "lost+found", "thumbs.db"}
_HIDDEN = "hidden, or made by the operating system"


def read_folder(root: str, *, labelled: bool) -> tuple[list[Item], list[tuple[str, str]]]:
    """The items below `root` in order of path, and the paths passed over with their reasons."""
    root = root.removesuffix("/") or "/"
    with plain_reasons(root):
        entries = list(_list_remote(root) if is_url(root) else _list_local(Path(root)))
    entries.sort(key=lambda entry: (composed(entry[0]), entry[0]))
    reasons = {path: reason or _why_not_an_item(f"{root}/{path}") for path, reason in entries}
    paths = [path for path, reason in reasons.items() if not reason]
    splits = _split_folders(paths)

    items = []
    for path, item_id in zip(paths, numbered_apart(map(composed, paths)), strict=True):
        folders = path.split("/")[:-1]
        split = splits.get(folders.pop(0)) if splits and folders else None
        label = composed(folders[0]) if folders and (split or not splits) else None
        if label is None and labelled:
            is_astray = splits and not split
            reasons[path] = "not in a split's folder" if is_astray else "not in a class's folder"
        else:
            items.append(Item(item_id, path, f"{root}/{path}", label, split))
    return items, [(path, reason) for path, reason in reasons.items() if reason]


def _split_folders(paths: list[str]) -> dict[str, Split]:
    """The top folders that are splits. A lone `train/` beside `bus/` and `car/` is a class."""
    tops = {path.partition("/")[0] for path in paths if "/" in path}
    named = {top for top in tops if top.casefold() in SPLIT_NAMES}
    hold_classes = any(path.count("/") > 1 and path.partition("/")[0] in named for path in paths)
    if loose := _loosely_named_splits(paths):
        return loose
    return splits_by_name(named) if named == tops or (len(named) > 1 and hold_classes) else {}


def _loosely_named_splits(paths: list[str]) -> dict[str, Split]:
    """`training_set/` and `seg_test/` are splits if the one has every class that the other has."""
    below = defaultdict(set)
    for top, *rest in (path.split("/", 2) for path in paths):
        below[top].update(rest[:-1])
    words = {
        top: word
        for top, classes in below.items()
        for word in re.findall(r"[a-z]+", top.casefold())
        if classes and word in SPLIT_NAMES
    }
    sides = splits_by_name(set(words.values()))
    trained = [top for top, word in words.items() if SPLIT_NAMES[word] == "train"]
    if len(trained) != 1 or len(words) < 2 or any(below[top] - below[trained[0]] for top in words):
        return {}
    return {top: sides[word] for top, word in words.items()}


def _why_not_an_item(url: str) -> str | None:
    if kind_of(url) is None:
        return "not a picture, a video or descriptors"
    try:
        if extension_of(url) == "txt" and not is_stipdet(url):
            return "text that is not stipdet output"
    except UnreadableError as error:
        return str(error)
    return None


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name.casefold() in _SYSTEM_NAMES


def _list_local(folder: Path, prefix: str = "", above: tuple[Path, ...] = ()) -> Iterator[_Entry]:
    """Walk a folder, following links unless they lead back to one that is being walked."""
    above = (*above, folder.resolve())
    for entry in list(os.scandir(folder)):
        path = prefix + entry.name
        readable = os.fsencode(path).decode(errors="backslashreplace")
        try:
            if readable != path:
                yield readable, "its name is not UTF-8"
            elif _is_hidden(entry.name):
                yield path, _HIDDEN
            elif entry.is_file():
                yield path, None
            elif not entry.is_dir():
                yield path, "a broken link" if entry.is_symlink() else "not an ordinary file"
            elif any(walked.is_relative_to(Path(entry).resolve()) for walked in above):
                yield path, "a link back to a folder above it"
            else:
                below = list(_list_local(Path(entry), f"{path}/", above))
                yield from below or [(path, "an empty folder")]
        except OSError as error:
            yield path, f"cannot be read: {error.strerror}"


def _list_remote(root: str) -> Iterator[_Entry]:
    """One flat listing, which costs an object store far fewer requests than a walk."""
    system = file_system(root)
    prefix = system.info(root)["name"].rstrip("/") + "/"
    for name in system.find(root):
        path = name.removeprefix(prefix)
        if path and not path.endswith("/"):  # Consoles mark a folder with an empty object.
            yield path, _HIDDEN if any(map(_is_hidden, path.split("/"))) else None
