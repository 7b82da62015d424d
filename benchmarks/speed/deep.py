"""Describing pictures with DINOv2, beside a plain batched loop over the same network."""

from functools import partial
from importlib.util import find_spec

import numpy as np
from PIL import Image

from benchmarks.common import Row, raced, skipped
from benchmarks.speed.inputs import picture_set
from distrep.pipeline.describe.describer import Describer
from distrep.settings import Features
from distrep.sources.networks import find_network
from distrep.sources.source import read_source

BATCH = 16


def rows(setting):
    if not find_spec("transformers"):
        skipped("the deep extra is not installed")
        return
    import torch
    from transformers import AutoModel

    torch.set_num_threads(1)
    describer = Describer.of(Features(kind="deep"))
    network = find_network(describer.settings.model)
    mean, deviation = torch.tensor([network.mean, network.deviation])

    def plain_loop(model, items):
        for first in range(0, len(items), BATCH):
            images = (Image.open(item.url) for item in items[first : first + BATCH])
            pixels = torch.tensor(np.array([e.convert("RGB").resize((224, 224)) for e in images]))
            with torch.inference_mode():
                model(((pixels / 255 - mean) / deviation).permute(0, 3, 1, 2).to(model.dtype))

    models = {
        f"a plain loop in {name}": AutoModel.from_pretrained(network.folder, dtype=name)
        for name in ("float32", "bfloat16")
    }
    for size, count in (("small", 4), ("large", 48)):
        items = read_source(picture_set(setting.folder, size), labelled=False).items[:count]
        others = {name: partial(plain_loop, model, items) for name, model in models.items()}
        times = raced(lambda some=items: list(describer(some, isolate=False)), others)
        yield Row("`deep` descriptors", f"{count} pictures", *times)
