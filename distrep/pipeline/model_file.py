"""A model as one `.npz` file, which needs nothing else to predict on another machine."""

import io
import os
import zipfile

import msgspec
import numpy as np

from distrep.encoding.encoder import arrays_under
from distrep.errors import DistrepError, InputError, UnreadableError
from distrep.pipeline.model import Card, Judge, Model
from distrep.pipeline.records import Record
from distrep.sources.files import absolute_url, is_url, read_file, without_secrets
from distrep.store.digests import fingerprint
from distrep.store.outputs import MARKER, write_output
from distrep.store.store import FORMAT, DamagedError, Store

MAX_BYTES = 16 << 30


class _Header(msgspec.Struct):
    """`seal` covers the card as it was written, so that a release with more settings accepts it."""

    distrep_format: int
    digest: str
    seal: str
    card: msgspec.Raw


def load_model(path: str | os.PathLike[str]) -> Model:
    """From a run's store, or from an exported file."""
    url = absolute_url(os.fspath(path)).rstrip("/")
    if _is_store(url):
        store = Store.open(url)
        record = Record.required(store)
        try:
            return Model.read(store, record.model, record.encoder)
        except DamagedError as error:
            raise DistrepError(f"{store}: {error}. Run its job again to repair it") from None
    shown = without_secrets(os.fspath(path))
    try:
        return _parse(read_file(url, max_bytes=MAX_BYTES))
    except UnreadableError as error:
        raise InputError(f"{shown}: not a run or an exported model: {error}") from None


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    card = msgspec.Raw(msgspec.json.encode(model.card))
    arrays = {f"encoder.{name}": array for name, array in model.encoder_arrays.items()}
    arrays |= model.judge.arrays
    header = _Header(FORMAT, model.digest, fingerprint(model.digest, card, arrays), card)
    arrays["header"] = np.frombuffer(msgspec.json.encode(header), np.uint8)
    file = io.BytesIO()
    np.savez_compressed(file, allow_pickle=False, **arrays)
    write_output(path, file.getvalue())


def _is_store(url: str) -> bool:
    """A signed link, or leave to read one object, lets nobody look below it."""
    if is_url(url) and "?" in url:
        return False
    try:
        read_file(f"{url}/{MARKER}", max_bytes=MAX_BYTES)
    except UnreadableError:
        return False
    return True


def _parse(data: bytes) -> Model:
    try:
        return _checked(data)
    except UnreadableError:
        raise
    except Exception:  # Archives, arrays' headers and JSON each fail in many ways.
        raise UnreadableError("it is another kind of file, or is damaged") from None


def _checked(data: bytes) -> Model:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise UnreadableError(f"it unpacks to over {MAX_BYTES:,} bytes")
    arrays = dict(np.load(io.BytesIO(data), allow_pickle=False))
    header = msgspec.json.decode(arrays.pop("header").tobytes(), type=_Header)
    if header.distrep_format > FORMAT:
        raise UnreadableError(f"its format is {header.distrep_format}, so it needs a newer distrep")
    card, encoder = msgspec.json.decode(header.card, type=Card), arrays_under("encoder", arrays)
    own = {name: array for name, array in arrays.items() if not name.startswith("encoder.")}
    if fingerprint(header.digest, header.card, arrays) != header.seal:
        raise UnreadableError("it does not match its digest")
    return Model(Judge(card, own), encoder, header.digest)
