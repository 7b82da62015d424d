"""A run's codes and boxes, as files that other tools read."""

import io
import zipfile
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from scipy import sparse

from distrep.errors import InputError, UnreadableError
from distrep.pipeline.arrays import code_matrix, read_commits
from distrep.pipeline.identify import DIGEST_LENGTH
from distrep.pipeline.outputs import Entry, read_entries, read_evaluation
from distrep.pipeline.predictions import Prediction
from distrep.pipeline.records import Record
from distrep.sources.files import kind_of, without_secrets
from distrep.store.outputs import check_destination
from distrep.store.store import Store


def check_export(store: Store, paths: Sequence[str]) -> None:
    """Refuse files that cannot be written, or that would replace each other or the store's own."""
    for number, path in enumerate(paths):
        if path in paths[:number]:
            raise InputError(f"{without_secrets(path)}: it is named twice")
        check_destination(path, inputs=[store.url])


def codes_npz(store: Store) -> bytes:
    """What `scipy.sparse.load_npz` reads. `numpy.load` finds `ids`, `labels`, `tested`, `grid`."""
    record = Record.required(store)
    codes = code_matrix(store, record)
    tested = np.zeros(len(codes.ids), bool)
    tested[read_evaluation(store, record)[1]] = True
    beside = {"ids": codes.ids, "labels": codes.labels, "tested": tested, "grid": codes.grid}
    file = io.BytesIO()
    sparse.save_npz(file, codes.values, compressed=False)
    with zipfile.ZipFile(file, "a") as archive:
        for name, values in beside.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, np.asarray(values), allow_pickle=False)
    return file.getvalue()


def boxes_coco(store: Store) -> bytes:
    """The test items' predicted boxes, as a COCO data set. A video's have `start` and `end` too."""
    record = Record.required(store)
    predictions, numbers, _ = read_evaluation(store, record)
    entries = read_entries(store, record)
    if not predictions:
        raise InputError(f"{store}: the run had no test items, so it has no boxes")
    if not any(entry.extent for entry in entries):
        raise InputError(f"{store}: the descriptors have no positions, so there are no boxes")

    # An item that several splits tested counts once.
    firsts = np.unique(numbers, return_index=True)[1]
    tested = [(entries[numbers[at]], predictions[at]) for at in firsts]
    extracted = [entry.extracted for entry, _ in tested]
    commits = read_commits(store, record.index.facts["extract"], extracted)
    classes = sorted({entry.label for entry in entries if entry.label is not None})
    categories = {name: number for number, name in enumerate(classes, 1)}

    images: dict[tuple[str, str], dict[str, Any]] = {}
    annotations: list[dict[str, Any]] = []
    for entry, prediction in tested:
        if not entry.extracted:
            continue
        key = commits[entry.extracted[0]].facts["keys"][entry.extracted[1]]
        # A stored URL has no query, which may be all that tells two files apart.
        if (file := (entry.url, key[:DIGEST_LENGTH])) not in images:
            width, height = _file_size(entry, whole=len(key) == DIGEST_LENGTH)
            image = {"file_name": prediction.path, "width": width, "height": height}
            images[file] = {"id": len(images) + 1, **image}
        if prediction.label is not None and prediction.x is not None:
            links = {
                "id": len(annotations) + 1,
                "image_id": images[file]["id"],
                "category_id": categories[prediction.label],
            }
            annotations.append(links | _annotation(prediction))
    return msgspec.json.encode(
        {
            "info": {
                "description": f"Predicted by the distrep model {record.summary.model_digest}"
            },
            "licenses": [],
            "categories": [{"id": number, "name": name} for name, number in categories.items()],
            "images": list(images.values()),
            "annotations": annotations,
        }
    )


def _annotation(prediction: Prediction) -> dict[str, Any]:
    span = {} if prediction.start is None else {"start": prediction.start, "end": prediction.end}
    return {
        "bbox": [prediction.x, prediction.y, prediction.width, prediction.height],
        "area": round((prediction.width or 0) * (prediction.height or 0), 2),
        "iscrowd": 0,
        "score": prediction.probabilities.get(prediction.label or "", prediction.score),
        "item": prediction.id,
        **span,
    }


def _file_size(entry: Entry, *, whole: bool) -> tuple[int, int]:
    """The run knows the extent of an item. Of a file that it is part of, only the file can tell."""
    kind = kind_of(entry.url)
    if whole or kind == "descriptors":
        return int(np.ceil(entry.extent[1])), int(np.ceil(entry.extent[3]))
    from distrep.sources.pictures import read_picture
    from distrep.sources.video import probe

    try:
        frame = probe(entry.url) if kind == "video" else read_picture(entry.url, max_side=16).frame
    except UnreadableError as error:
        raise InputError(f"{entry.url}: its size is needed, but {error}") from None
    return int(frame.width), int(frame.height)
