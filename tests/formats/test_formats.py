"""What each format version wrote must open, whole, in every later release.

`N.tar.xz` holds a few pictures and clips, stores and models made from them, and their predictions.
It is never made again. When `FORMAT` is raised, run this file to add the next one.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import distrep
from distrep.cluster.in_process import InProcess
from distrep.pipeline import upkeep
from distrep.pipeline.job import Job
from distrep.report.page import report_html
from distrep.store.store import FORMAT

HERE = Path(__file__).parent
SMALL = {"anchors.count": 16, "encode.dimensions": 8}
RUNS = {
    "latent": ("pictures", "latent", {"features.max_side": 40}),
    "likelihood": ("pictures", "likelihood", {"features.max_side": 40}),
    "residual": ("pictures", "residual", {"features.max_side": 32}),
    "video": ("clips", "latent", {"features.max_descriptors": 12}),
}


def answers(model, source):
    """The labels, and the scores, boxes and spans."""
    found = model.predict(source)
    return [each.label for each in found], [number for each in found for number in each[4:11]]


@pytest.fixture(scope="module", params=range(1, FORMAT + 1))
def written(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    shutil.unpack_archive(HERE / f"{request.param}.tar.xz", folder, filter="data")
    return folder


@pytest.mark.parametrize("name", RUNS)
def test_old_stores_and_models_open_and_predict_the_same(written, name):
    then, run = json.loads((written / f"{name}.json").read_text()), distrep.open_run(written / name)
    assert upkeep.verify(Job(run.store, InProcess()))[1] == []
    assert [each.label for each in run.predictions] == then["tested"]
    assert int(run.descriptors().values.sum().compute(scheduler="sync")) == then["descriptors"]
    assert run.codes(sparse=True).values.nnz == then["codes"]
    assert then["digest"].encode()[:8] in report_html(run.store)
    for model in (run.model, distrep.load(written / f"{name}.npz")):
        assert model.digest == then["digest"]
        labels, numbers = answers(model, written / RUNS[name][0])
        assert labels == then["answers"][0]
        assert np.array(numbers, float) == pytest.approx(
            np.array(then["answers"][1], float), rel=0.05, abs=0.05, nan_ok=True
        )


def write(folder):
    sys.path.append(str(HERE.parent))
    from making_scenes import write_clips
    from PIL import Image

    from distrep.demo import make_digits

    for path, (label, _) in make_digits(folder / "made", classes=2, train=3, test=1).items():
        (folder / "pictures" / label).mkdir(parents=True, exist_ok=True)
        picture = Image.open(folder / "made" / path).convert("L").resize((48, 48))
        picture.save(folder / "pictures" / label / f"{Path(path).stem}.png")
    write_clips(folder / "clips", count=3)
    shutil.rmtree(folder / "made")

    for name, (source, recipe, settings) in RUNS.items():
        options = {"settings": SMALL | settings, "until": "predict"}
        run = distrep.run(folder / source, folder / name, recipe, **options)
        run.model.save(folder / f"{name}.npz")
        (folder / name / "journal.json").unlink()  # It names the machine.
        then = {
            "digest": run.model_digest,
            "tested": [each.label for each in run.predictions],
            "descriptors": int(run.descriptors().values.sum().compute()),
            "codes": run.codes(sparse=True).values.nnz,
            "answers": answers(run.model, folder / source),
        }
        (folder / f"{name}.json").write_text(json.dumps(then))


if __name__ == "__main__" and not (HERE / f"{FORMAT}.tar.xz").exists():
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch))
        shutil.make_archive(HERE / str(FORMAT), "xztar", scratch)
