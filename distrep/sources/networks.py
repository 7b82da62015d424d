"""Finding a pretrained network's files, in a folder or on the Hugging Face hub.

A name is *pinned* when it ends in `@` and the hub's revision or the folder's digest. Runs and
models keep the pinned name, so every worker loads the same weights, as does a later `predict`.

Only JSON and safetensors are fetched or read: no code, and no pickles.
"""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import xxhash

from distrep.errors import InputError
from distrep.sources.files import absolute_url, file_digest

ARCHITECTURES = ("dinov2", "dinov2_with_registers", "dinov3_vit", "vit")
WEIGHTS = "model.safetensors"
_CONFIG = "config.json"
_PREPROCESSING = "preprocessor_config.json"
_FILES = (_CONFIG, WEIGHTS, _PREPROCESSING)
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


class _Config(msgspec.Struct):
    model_type: str = "unknown"
    patch_size: Any = None
    num_channels: int = 3


class _Preprocessing(msgspec.Struct):
    """The defaults are ImageNet's."""

    image_mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    image_std: tuple[float, float, float] = (0.229, 0.224, 0.225)


class Network(NamedTuple):
    """A network whose files are on this machine. `name` is pinned."""

    name: str
    folder: Path
    patch_size: int
    mean: tuple[float, float, float]
    deviation: tuple[float, float, float]


def find_network(name: str) -> Network:
    """Fetch the network unless it is here, and check it as far as one can without loading it."""
    if missing := next((each for each in ("torch", "transformers") if not find_spec(each)), None):
        raise InputError(f"deep features need {missing}: install distrep with its deep extra")
    place, version = (name, None) if _as_folder(name) else split_name(name)
    if folder := _as_folder(place):
        place, found = str(folder), _digest(folder)
        if version not in (None, found):
            raise InputError(f"{place}: the network has changed since distrep first read it")
    else:
        folder = _from_hub(place, version)
        found = folder.name

    if absent := next((each for each in (_CONFIG, WEIGHTS) if not (folder / each).is_file()), None):
        raise InputError(f"{place}: it has no {absent}. Only weights in safetensors are loaded")
    try:
        config = msgspec.json.decode((folder / _CONFIG).read_bytes(), type=_Config)
        colours = _Preprocessing()
        if (folder / _PREPROCESSING).is_file():
            colours = msgspec.json.decode(
                (folder / _PREPROCESSING).read_bytes(), type=type(colours)
            )
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{place}: its configuration cannot be read: {error}") from None
    if config.model_type not in ARCHITECTURES:
        raise InputError(
            f"{place}: its type is {config.model_type}, not one of {', '.join(ARCHITECTURES)}"
        )
    if not isinstance(config.patch_size, int) or config.num_channels != 3:
        raise InputError(f"{place}: it does not take square patches of three colours")
    pinned = f"{place}@{found}"
    return Network(pinned, folder, config.patch_size, colours.image_mean, colours.image_std)


def split_name(name: str) -> tuple[str, str | None]:
    """Where a network is, and its version if the name has one."""
    place, at, version = name.rpartition("@")
    return (place, version) if at and "/" not in version else (name, None)


def _as_folder(name: str) -> Path | None:
    path = Path(absolute_url(name))
    return path if name and path.is_dir() else None


def _digest(folder: Path) -> str:
    digests = [file_digest(str(folder / each)) for each in _FILES if (folder / each).is_file()]
    return xxhash.xxh3_128_hexdigest("".join(digests).encode())


def _from_hub(name: str, revision: str | None) -> Path:
    """A copy in the cache wins over a newer one, so that a run resumes, and does so offline."""
    if not _HUB_NAME.fullmatch(name):
        raise InputError(f"{name}: neither a folder nor a hub's model, such as owner/name")
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    try:
        cached = [try_to_load_from_cache(name, each, revision=revision) for each in _FILES]
        if all(cached) and isinstance(cached[0], str):
            return Path(cached[0]).parent
        return Path(snapshot_download(name, revision=revision, allow_patterns=list(_FILES)))
    except Exception as error:  # The hub's client passes on those of its HTTP library.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{name}: not a folder, and the hub did not supply it: {cause}") from None
