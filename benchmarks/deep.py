"""The `deep` recipe beside the plain ways to use the same network. docs/deep.md has the commands.

accuracy RUN    the run's accuracy, and a linear SVM's on the mean of the same tokens
speed SOURCE    CPU time a picture on one thread: distrep's, and that of a plain batched loop
"""

import sys
import time

import numpy as np

from distrep.pipeline.arrays import open_descriptors
from distrep.pipeline.describe.describer import Describer
from distrep.pipeline.outputs import read_evaluation
from distrep.pipeline.records import Record
from distrep.settings import Features
from distrep.sources.networks import find_network
from distrep.sources.source import read_source
from distrep.store.store import Store

PICTURES, BATCH = 32, 16


def accuracy(run: str) -> None:
    """For a run with one split, in which every item has descriptors."""
    from sklearn.metrics import balanced_accuracy_score
    from sklearn.model_selection import GridSearchCV
    from sklearn.preprocessing import normalize
    from sklearn.svm import LinearSVC

    store = Store.open(run)
    record = Record.required(store)
    tokens = open_descriptors(store, record)
    chunks = ((1,) * len(tokens.ids), tokens.values.chunks[1])
    means = tokens.values.map_blocks(lambda item: item.mean(0, keepdims=True) - 128, chunks=chunks)
    means, labels = normalize(means.compute(scheduler="sync")), np.array(tokens.labels)
    tested = np.isin(np.arange(len(labels)), read_evaluation(store, record)[1])
    svm = GridSearchCV(LinearSVC(), {"C": [0.1, 1, 10]}, cv=3).fit(means[~tested], labels[~tested])
    pooled = balanced_accuracy_score(labels[tested], svm.predict(means[tested]))
    print(f"distrep {record.summary.mean_class_accuracy:.2%}, mean-pooled tokens {pooled:.2%}")


def speed(source: str) -> None:
    import torch
    from PIL import Image
    from transformers import AutoModel

    torch.set_num_threads(1)
    items = read_source(source, labelled=False).items[:PICTURES]
    describer = Describer.of(Features(kind="deep"))
    network = find_network(describer.settings.model)
    mean, deviation = torch.tensor([network.mean, network.deviation])

    def plain_loop(model, items):
        for first in range(0, len(items), BATCH):
            images = (Image.open(item.url) for item in items[first : first + BATCH])
            pixels = torch.tensor(np.array([e.convert("RGB").resize((224, 224)) for e in images]))
            with torch.inference_mode():
                model(((pixels / 255 - mean) / deviation).permute(0, 3, 1, 2).to(model.dtype))

    def measure(name, describe):
        describe(items[:1])
        start = time.process_time()
        describe(items)
        print(f"{name}: {1000 * (time.process_time() - start) / len(items):.0f} ms a picture")

    measure("distrep", lambda some: list(describer(some, isolate=False)))
    for dtype in (torch.float32, torch.bfloat16):
        model = AutoModel.from_pretrained(network.folder, dtype=dtype)
        measure(f"plain loop, {dtype}", lambda some, model=model: plain_loop(model, some))


if __name__ == "__main__":
    {"accuracy": accuracy, "speed": speed}[sys.argv[1]](sys.argv[2])
