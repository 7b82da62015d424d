import json
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import Image
from scipy import sparse

import distrep
from distrep.sources.source import read_source
from distrep.store.store import DamagedError


@pytest.fixture(scope="module")
def items(digits):
    items = read_source(digits.manifest, labelled=True).items
    gone = items[0]._replace(id="gone", path="gone.png", url=str(digits.folder / "gone.png"))
    return [*items[:2], gone, *items[2:]]


@pytest.fixture(scope="module")
def run(items, tmp_path_factory):
    settings = {"anchors.count": 64, "encode.grid": 4}
    return distrep.run(items, tmp_path_factory.mktemp("run"), settings=settings, workers=0)


@pytest.fixture(scope="module")
def exported(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    options = ["--out", "model.json", "--codes", "codes.npz", "--boxes", "boxes.json"]
    command = [sys.executable, "-m", "distrep", "export", run.store.url, *options]
    subprocess.run(command, cwd=folder, check=True)
    return folder


def test_out_is_the_model_whatever_its_name(run, exported):
    assert distrep.load(exported / "model.json").digest == run.model_digest


def test_arrays_and_matrix_follow_the_source(run, items, exported):
    descriptors, codes = run.descriptors(), run.codes()
    matrix, beside = sparse.load_npz(exported / "codes.npz"), np.load(exported / "codes.npz")
    assert beside["ids"].tolist() == descriptors.ids == [item.id for item in items]
    assert beside["labels"].tolist() == [item.label for item in items]
    assert beside["tested"].tolist() == [item.split == "test" for item in items]
    np.testing.assert_array_equal(codes.values.compute().reshape(len(items), -1), matrix.toarray())
    assert matrix[[2]].nnz == 0
    for number in (0, 3, len(items) - 1):
        (expected,) = run.model.describer([items[number]], isolate=False)
        own = slice(*descriptors.offsets[number : number + 2])
        np.testing.assert_array_equal(descriptors.values[own], expected.values)
        np.testing.assert_array_equal(descriptors.positions[own], expected.positions)
        by_cell = run.model.model.codes(expected).to_scipy().toarray()
        np.testing.assert_array_equal(codes.values[number], by_cell)


def test_damage_is_found_when_an_array_is_computed(run, tmp_path):
    copy = shutil.copytree(run.store.url, tmp_path / "run")
    shutil.rmtree(next(copy.glob("extract/*/*/values")))
    values = distrep.open_run(copy).descriptors().values
    with pytest.raises(DamagedError):
        values.compute()


def test_coco_holds_the_predicted_boxes(run, items, exported):
    coco = json.loads((exported / "boxes.json").read_text())
    images = {image["id"]: image for image in coco["images"]}
    names = {category["id"]: category["name"] for category in coco["categories"]}
    urls = {item.id: item.url for item in items}
    for found, wanted in zip(coco["annotations"], run.predictions, strict=True):
        image = images[found["image_id"]]
        assert (image["file_name"], names[found["category_id"]]) == (wanted.path, wanted.label)
        assert found["bbox"] == [wanted.x, wanted.y, wanted.width, wanted.height]
        with Image.open(urls[wanted.id]) as picture:
            assert (image["width"], image["height"]) == picture.size


def test_a_pipe_gets_only_the_export_and_no_secret_is_shown(run):
    command = [sys.executable, "-m", "distrep", "export", run.store.url, "--boxes", "/dev/stdout"]
    command += ["--out", "memory://ann:hush@place/model.npz"]
    done = subprocess.run(command, check=True, capture_output=True, text=True)
    assert json.loads(done.stdout)["annotations"]
    assert "model: memory://place/model.npz" in done.stderr
    command = [*command[:3], "report", run.store.url, "--out", "/dev/stdout"]
    assert subprocess.check_output(command, text=True).rstrip().endswith("</html>")


def test_a_model_loads_from_a_server_that_refuses_all_other_names(run, exported):
    class OneFile(SimpleHTTPRequestHandler):
        def send_head(self):
            return super().send_head() if self.path == wanted else self.send_error(403)

    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(OneFile, directory=exported))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with server:
        for wanted in ("/model.json", "/model.json?signature=1"):
            url = f"http://127.0.0.1:{server.server_port}{wanted}"
            assert distrep.load(url).digest == run.model_digest
        server.shutdown()
