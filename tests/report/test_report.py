import re
import shutil

import msgspec
import numpy as np
import pytest

import distrep
from distrep.pipeline.outputs import Entry, read_entries
from distrep.pipeline.predictions import Prediction
from distrep.pipeline.records import Metrics, Record
from distrep.report.accuracy import Accuracy, mean_interval
from distrep.report.page import report_html, update_report
from distrep.sources.source import read_source
from distrep.store.outputs import REPORT
from distrep.store.store import Store

MARKUP = '"><img src=x onerror=console.error(1)></title>'
SMALL = {"anchors.count": 64, "encode.grid": 4}


@pytest.fixture(scope="module")
def run(digits, tmp_path_factory):
    items = read_source(digits.manifest, labelled=True).items
    items = [item._replace(id=MARKUP + item.id, label=MARKUP + item.label) for item in items]
    items.append(items[0]._replace(id="gone", path=f"{MARKUP}.png", url=f"{digits.folder}/no.png"))
    return distrep.run(items, tmp_path_factory.mktemp("run"), settings=SMALL, workers=0)


def test_the_page_shows_the_results_and_markup_stays_text(run):
    page = report_html(run.store).decode()
    assert f'id="accuracy">{run.mean_class_accuracy:.1%}<' in page
    assert "data:image/jpeg" in page
    assert "the path does not exist" in page
    assert "anchors.count = 64" in page
    assert "&lt;img src=x" in page
    assert "<img src=x" not in page


def test_the_page_is_rewritten_only_for_new_results(run, tmp_path):
    store = Store.open(shutil.copytree(run.store.url, tmp_path / "run"))
    update_report(store, write=True)
    store.put(REPORT, marked := store.get(REPORT) + b"kept")
    record = Record.required(store)
    record.summary.stages["train"].seconds += 1
    record.save(store)
    update_report(store, write=True)
    assert store.get(REPORT) == marked
    record.summary.mean_class_accuracy = 0.123
    record.save(store)
    update_report(store, write=True)
    assert b">12.3%<" in store.get(REPORT)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"split.test_share": 0}, "Not tested"),
        ({"split.folds": 2, "train.calibrate": False}, "over 2 splits"),
        ({"train.classifier": "intersection", "train.windows": "none"}, "A kernel SVM"),
    ],
)
def test_odd_runs_of_descriptors_without_positions(tmp_path, settings, words):
    random = np.random.default_rng(0)
    pairs = [(tmp_path / f"{number}.npy", "ab"[number % 2]) for number in range(24)]
    for path, _ in pairs:
        np.save(path, random.random((30, 8), np.float32))
    run = distrep.run(pairs, tmp_path / "run", settings={**SMALL, **settings}, workers=0)
    assert words in report_html(run.store).decode()


def test_precision_and_recall():
    metrics = Metrics(["a", "b"], [0.75, 0.5], [None, None], [[3, 0, 1], [2, 2, 0]], [0.625], None)
    accuracy = Accuracy.of(metrics, {"a": 4, "b": 4})
    assert [row[:4] for row in accuracy.rows] == [("b", 4, 1, 0.5), ("a", 4, 0.6, 0.75)]
    assert accuracy.matrix.columns == ["a", "b", "no label"]
    assert accuracy.pairs == [("b", "a", 2, 0.5)]


def test_the_interval_covers_the_truth_95_times_in_100():
    truth, trials = np.array([0.95, 0.8, 0.6, 0.9]), np.array([200, 15, 40, 25])
    draws = np.random.default_rng(0).binomial(trials, truth, (1000, 4))
    low, high = np.array([mean_interval(right / trials, trials) for right in draws]).T
    assert 0.93 < np.mean((low <= truth.mean()) & (truth.mean() <= high)) < 0.975


def test_100_000_items_in_1000_classes_stay_under_10_mb(run, tmp_path):
    store = Store.open(shutil.copytree(run.store.url, tmp_path / "run"))
    record, random = Record.required(store), np.random.default_rng(0)
    real, classes = read_entries(store, record)[0], [f"class {n}" for n in range(1000)]
    truths, labels = random.integers(0, 1000, (2, 100_000))
    urls = real.url, str(tmp_path / "gone.png")
    entries = [Entry(str(n), urls[n % 2], classes[t], 1, real.extent) for n, t in enumerate(truths)]
    answers = [
        Prediction(str(n), "a.png", "ok", classes[p], float(n), 1, 1, 9, 9, None, None, None, {})
        for n, p in enumerate(labels)
    ]
    confusion = np.zeros((1000, 1001), int)
    np.add.at(confusion, (truths, labels), 1)

    def as_array(value):
        return np.frombuffer(msgspec.json.encode(value), np.uint8)

    heat = np.ones((len(entries), 16), np.float32)
    tables = {"items": np.arange(len(entries)), "heat": heat, "predictions": as_array(answers)}
    record.index = store.write("tables/a", "all", {"entries": as_array(entries)})
    record.evaluation = store.write("tables/b", "all", tables, grid=[4, 4])
    shares = [0.5] * 1000
    record.summary.metrics = Metrics(classes, shares, shares, confusion.tolist(), [0.5], None)
    record.save(store)
    page = report_html(store)
    assert len(page) < 10_000_000
    assert all(words in page for words in (b"of 100,000 tests", b"no picture", b"image/jpeg"))


@pytest.mark.services
def test_a_browser_sees_no_errors_and_makes_no_requests(run, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    (file := tmp_path / REPORT).write_bytes(report_html(run.store))
    messages, requests = [], []
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page()
        page.on("console", lambda message: messages.append(message.text))
        page.on("pageerror", lambda error: messages.append(error.message))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(file.as_uri())
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert min(widths) > 0
        assert MARKUP in page.inner_text("#classes")
    assert messages == []
    assert [url for url in requests if not re.match("data:", url)] == [file.as_uri()]
