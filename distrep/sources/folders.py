"""Finding the items in a folder, with their classes and splits told by its sub-folders."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from distrep.errors import UnreadableError
from distrep.sources.files import extension_of, file_system, is_url, kind_of, plain_reasons
from distrep.sources.items import Item, Split
from distrep.sources.naming import (
    SPLIT_NAMES,
    STORE_MARKER,
    composed,
    numbered_apart,
    splits_by_name,
)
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
    entries = sorted(_without_stores(entries), key=lambda entry: (composed(entry[0]), entry[0]))
    reasons = {path: reason or _why_not_an_item(f"{root}/{path}") for path, reason in entries}
    paths = [path for path, reason in reasons.items() if not reason]
    above = _folders_of(paths)
    splits, ids = _split_folders(above), numbered_apart(map(composed, paths))

    items = []
    for path, item_id, folders in zip(paths, ids, above, strict=True):
        split = splits.get(folders.pop(0)) if splits and folders else None
        label = composed(folders[0]) if folders and (split or not splits) else None
        if label is None and labelled:
            is_astray = splits and not split
            reasons[path] = "not in a split's folder" if is_astray else "not in a class's folder"
        else:
            items.append(Item(item_id, path, f"{root}/{path}", label, split))
    return items, [(path, reason) for path, reason in reasons.items() if reason]


def _without_stores(entries: list[_Entry]) -> list[_Entry]:
    markers = (path for path, _ in entries if path.endswith(f"/{STORE_MARKER}"))
    stores = tuple(path.removesuffix(STORE_MARKER) for path in markers)
    others = [entry for entry in entries if not entry[0].startswith(stores)]
    return others + [(store.removesuffix("/"), "a distrep store") for store in stores]


def _folders_of(paths: list[str]) -> list[list[str]]:
    """Those above each file. `train/train/`, as archives often unpack, counts as one."""
    above = [path.split("/")[:-1] for path in paths]
    plain = {each[0] for each in above if each and (len(each) < 3 or each[1] != each[0])}
    return [each[1:] if each and each[0] not in plain else each for each in above]


def _split_folders(above: list[list[str]]) -> dict[str, Split]:
    """The top folders that are splits. A lone `train/` beside `bus/` and `car/` is a class."""
    below = defaultdict(set)
    for top, *rest in filter(None, above):
        below[top].update(rest[:1])
    named = {top for top in below if top.casefold() in SPLIT_NAMES}
    if len(named) > 1 and any(below[top] for top in named):
        return splits_by_name(named)
    return splits_by_name(named) if named == set(below) else _loosely_named_splits(below)


def _loosely_named_splits(below: dict[str, set[str]]) -> dict[str, Split]:
    """`training_set/` and `seg_test/` are splits if they have classes in common."""
    words = {
        top: word
        for top in below
        for word in re.findall(r"[a-z]+", re.sub(r"\b(eval|dev)\b", "val", top.casefold()))
        if word in SPLIT_NAMES
    }
    trained = [top for top, word in words.items() if SPLIT_NAMES[word] == "train"]
    splits = [top for top in words if len(trained) == 1 and below[top] & below[trained[0]]]
    sides = splits_by_name({words[top] for top in splits})
    return {top: sides[words[top]] for top in splits} if len(splits) > 1 else {}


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
