"""From a recipe's name or file, and single settings, to one checked `Recipe`.

A recipe is TOML with the keys of `distrep.settings`. It starts from the built-in recipe or file
that `base` names, and its `[video]` table applies on top when the items are videos. A base
or a codebook is found from the folder of the file that names it.
"""

import difflib
import os
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

import msgspec
import numpy as np

from distrep.errors import InputError
from distrep.settings import Recipe, Section, Source
from distrep.sources.files import Kind, is_url, without_secrets

_FOLDER = Path(__file__).parents[1] / "recipes"
BUILT_IN = sorted(path.stem for path in _FOLDER.glob("*.toml"))
# Setting one of these withdraws what an earlier layer said of its rivals.
_RIVALS = (
    {"anchors.count", "anchors.fraction"},
    {"split.test_share", "split.folds", "split.per_class"},
    {"split.test_share", "split.folds", "split.groups"},
)
_AFTER_LISTING = ("source.background", "source.max_failed")

Layer = dict[str, Any]
S = TypeVar("S", bound=Section)


def _types(section: type[Section], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, hint in get_type_hints(section, include_extras=True).items():
        if isinstance(hint, type) and issubclass(hint, Section):
            yield from _types(hint, f"{prefix}{name}.")
        else:
            yield prefix + name, hint


TYPES = dict(_types(Recipe))


def load_recipe(
    name: str | os.PathLike[str] = "latent",
    settings: Mapping[str, Any] | None = None,
    kind: Kind = "picture",
) -> Recipe:
    """The recipe for items of one kind, with `settings` such as `{"train.c": 1}` on top."""
    return _converted(_chosen(name, settings, kind), Recipe)


def listing_settings(name: str | os.PathLike[str], settings: Mapping[str, Any]) -> Source:
    """The part of a recipe that is needed before the items' kind is known."""
    return _converted(_chosen(name, settings, "picture").get("source", {}), Source)


def _chosen(name: str | os.PathLike[str], settings: Mapping[str, Any] | None, kind: Kind) -> Layer:
    """The layers, one on top of another, as nested dictionaries."""
    layers = [*_layers(os.fspath(name), kind, ()), _checked(dict(flattened(settings or {})), "")]
    chosen: Layer = {}
    for layer in layers:
        for rivals in _RIVALS:
            if rivals & layer.keys():
                chosen = {key: value for key, value in chosen.items() if key not in rivals}
        chosen |= layer
    if chosen.get("anchors.codebook"):  # One from elsewhere is of plain SIFT.
        chosen.setdefault("features.tagged", False)
    if chosen.get("features.extractor"):
        chosen["features.kind"] = "custom"
    elif kind == "descriptors":
        chosen["features.kind"] = "ready"

    nested: dict[str, Any] = {}
    for key, value in chosen.items():
        section, _, field = key.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[field] = value
    return nested


def _converted(nested: Layer, section: type[S]) -> S:
    try:
        return msgspec.convert(nested, section)
    except msgspec.ValidationError as error:
        cause, _, where = str(error).partition(" - at `$.")
        raise InputError(f"{where.rstrip('`') or 'settings'}: {cause}") from None


def parse_setting(text: str) -> tuple[str, Any]:
    """Read KEY=VALUE as typed in a shell, where strings need no quotes and lists no brackets."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise InputError(f"'{text}' is not a setting: write KEY=VALUE")
    readings: list[Any] = [None] if value.lower() in ("", "none", "null") else []
    for spelling in (value.lower() if value.isalpha() else value, f"[{value}]"):
        with suppress(tomllib.TOMLDecodeError):
            readings.append(tomllib.loads(f"value = {spelling}")["value"])
    words = [word.strip() for word in value.strip("[]").split(",")]
    with suppress(ValueError):  # TOML takes neither .5 nor 1.
        readings += [list(map(float, words))] if len(words) > 1 else [float(value)]
    readings += [value, words]
    for reading in readings:
        with suppress(msgspec.ValidationError):
            return key, msgspec.convert(reading, _type_of(key, ""))
    return key, readings[0]


def flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested tables as (dotted key, value)."""
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def shown(settings: Any) -> Any:
    """A recipe as nested dictionaries, fit to be stored: a URL in it may have a password."""
    if isinstance(settings, Section):
        return {key: shown(value) for key, value in msgspec.structs.asdict(settings).items()}
    return without_secrets(settings) if isinstance(settings, str) else settings


def _layers(name: str, kind: Kind, users: tuple[Path, ...]) -> list[Layer]:
    folder = users[-1].parent if users else Path()
    path = _FOLDER / f"{name}.toml" if name in BUILT_IN else (folder / name).resolve()
    if path in users:
        raise InputError(f"{name}: the recipe is its own base")
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError:
        raise InputError(f"{name}: neither a file nor one of {', '.join(BUILT_IN)}") from None
    except ValueError as error:
        raise InputError(f"{name}: not a TOML file in UTF-8: {error}") from None

    base = table.pop("base", None if name in BUILT_IN else "latent")
    keys = dict(flattened(table))
    for key in ("anchors.codebook", "video.anchors.codebook"):
        if isinstance(file := keys.get(key), str) and not is_url(file):
            keys[key] = str(path.parent / Path(file).expanduser())
    video = {key[6:]: keys.pop(key) for key in list(keys) if key.startswith("video.")}
    if early := [key for key in video if key.startswith("source.") and key not in _AFTER_LISTING]:
        raise InputError(f"{name}: {early[0]} chooses the items, so it cannot be in [video]")
    own = [_checked(keys, f"{name}: "), _checked(video, f"{name}: video.")]
    inherited = _layers(str(base), kind, (*users, path)) if base else []
    return inherited + own[: 2 if kind == "video" else 1]


def _checked(layer: Layer, where: str) -> Layer:
    checked = {}
    for key, value in layer.items():
        if isinstance(value, np.generic | np.ndarray):
            value = value.tolist()
        elif isinstance(value, os.PathLike):
            value = os.fspath(value)
        try:
            checked[key] = msgspec.convert(value, _type_of(key, where))
        except msgspec.ValidationError as error:
            words = ", ".join(_words(msgspec.inspect.type_info(TYPES[key])))
            cause = f"it takes {words}" if words and isinstance(value, str) else error
            raise InputError(f"{where}{key} cannot be {value!r}: {cause}") from None
    if checked.get("anchors.count") and checked.get("anchors.fraction"):
        raise InputError(f"{where}anchors.fraction would override anchors.count: give only one")
    return checked


def _words(info: Any) -> list[str]:
    """The names that a setting accepts."""
    return [word for each in getattr(info, "types", [info]) for word in getattr(each, "values", [])]


def _type_of(key: str, where: str) -> Any:
    if key not in TYPES:
        close = difflib.get_close_matches(key, TYPES, 1)
        hint = f": did you mean {close[0]}?" if close else ""
        raise InputError(f"{where}{key} is not a setting{hint}")
    return TYPES[key]
