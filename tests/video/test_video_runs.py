"""`run` and `predict` on video."""

import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from making_scenes import SETTINGS, SIDE, Act, write_clips, write_scene, write_virat_events

import distrep
from distrep.cluster.choice import ClusterChoice, OnDemand
from distrep.features.flow import FlowHistograms
from distrep.pipeline.chunks import identified_chunks
from distrep.pipeline.describe.clips import plan_passes
from distrep.pipeline.describe.describer import Describer
from distrep.pipeline.extract import extract
from distrep.pipeline.extraction import descriptions
from distrep.pipeline.identify import Identified
from distrep.pipeline.job import Job
from distrep.settings import Features, Source
from distrep.sources.items import Item, Region
from distrep.sources.source import read_source
from distrep.sources.video import Video, VideoInfo
from distrep.store.store import Store

FLOW = Describer(Features(kind="flow"))


def item(path, **fields):
    return Item(str(path), str(path), str(path), **fields)


def extracted(items, store, describer=FLOW, **cluster):
    with closing(OnDemand(ClusterChoice(**cluster))) as connected:
        job = Job(Store.create(store), connected)
        found = extract(job, items, describer, retry_failed=False)
    parts = (found.parts(np.array([number]))[0][0] for number in range(len(items)))
    return [
        next(descriptions(part, job.store, describer)) if count else found.failures.get(number)
        for number, (part, count) in enumerate(zip(parts, found.counts, strict=True))
    ]


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    """Each act takes a part of its clip's time and of its frame, which is larger than before."""
    folder = tmp_path_factory.mktemp("unseen")
    acts = [Act("swing", 0, 2, 190, 40), Act("hop", 2, 4, 40, 120), Act("glide", 0, 2, 30, 40)]
    paths = [write_scene(folder / f"{a.label}.mp4", [a], 4, (240, 160), seed=99) for a in acts]
    return paths, acts


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        ("bow", {}),
        ("residual", {"anchors.count": 16}),
        ("likelihood", {}),
        ("latent", {"features.kind": "harris", "features.strongest": 400}),
    ],
)
def test_every_recipe_and_descriptor_predicts_and_scans(
    trimmed, unseen, tmp_path, recipe, settings
):
    model = distrep.run(
        trimmed.clips, tmp_path, recipe, settings=SETTINGS | settings, workers=0
    ).model
    paths, acts = unseen
    assert [row.label for row in model.predict(paths)] == [act.label for act in acts]
    assert [row.label for row in model.scan(paths[1]).events] == ["hop"]


def test_predictions_carry_seconds_and_pixels(trimmed, unseen):
    for row, act in zip(trimmed.model.predict(unseen[0]), unseen[1], strict=True):
        x, y, width, height = act.region
        assert row.label == act.label
        assert (row.start, row.end) == pytest.approx((act.start, act.end), abs=0.5)
        assert row.x < x + width / 2 < row.x + row.width
        assert row.y < y + height / 2 < row.y + row.height
        assert row.width * row.height < 0.3 * 240 * 160


def windows_by_hand(kind, cells):
    """Each window as its intervals: the crop, and then its two parts if it is split."""
    crops = [(a, b) for a in range(cells) for b in range(a + 2, cells + 1)]
    if kind == "crop":
        return [[crop] for crop in crops]
    crops = [(0, cells)] if kind == "split" else crops
    return [[(a, b), (a, cut), (cut, b)] for a, b in crops for cut in range(a + 1, b)]


@pytest.mark.parametrize("kind", ["crop", "split", "crop-split"])
def test_windows_in_time_score_as_brute_force_does(trimmed, tmp_path, kind):
    shutil.copytree(trimmed.store, tmp_path / "run")
    settings = {"encode.grid": 1, "encode.time_cells": 6, "train.windows": kind, "train.levels": 0}
    predictor = distrep.run(
        trimmed.clips, tmp_path / "run", settings=SETTINGS | settings, workers=0
    ).model
    acts = [Act("swing", 0, 1.2, 50, 40), Act("hop", 1.2, 3, 50, 40)]
    path = write_scene(tmp_path / "both.mp4", acts, 3, seed=77)
    cells = predictor.model.codes(next(FLOW([item(path)]))).to_scipy().toarray()

    def features(window):
        sums = np.array([cells[a:b].sum(axis=0) for a, b in window])
        gains = [1] if kind == "crop" else np.sqrt([0.5, 0.25, 0.25])
        return sums / np.linalg.norm(sums, axis=1, keepdims=True) * np.c_[gains]

    weights = predictor.model.judge.classifier.weights
    scores = np.max([(weights * features(w)).sum(axis=(1, 2)) for w in windows_by_hand(kind, 6)], 0)
    (row,) = predictor.predict(path)
    assert row.label == predictor.classes[scores.argmax()]
    assert row.score == pytest.approx(scores.max(), rel=1e-4)


@pytest.mark.parametrize("limits", [{}, {"strongest": 400}, {"max_descriptors": 1000}])
def test_a_long_item_is_the_same_however_it_is_divided(long_scene, client, tmp_path, limits):
    descriptor, describer = FlowHistograms(**limits), Describer(Features(kind="flow", **limits))
    with Video(long_scene.path) as video:
        whole = descriptor(video.frames(descriptor.rate))
    assert len(whole.values) == min(limits.values(), default=len(whole.values))
    long = item(long_scene.path)
    assert len(plan_passes([long], [video.info])) == 2
    for found in next(describer([long])), *extracted([long], tmp_path, describer, client=client):
        assert np.array_equal(found.values, whole.values)
        assert np.array_equal(found.positions, whole.positions)


def test_rows_in_one_minute_of_a_file_share_one_pass():
    rows = [item("/a.mp4", start=n / 2, end=n / 2 + 3) for n in range(240)]
    chunks = identified_chunks(
        [Identified(row, "0" * 32 + str(n), "9") for n, row in enumerate(rows)]
    )
    info = VideoInfo(3600, 1280, 720, 25, 0)
    passes = [plan_passes([each.item for each in chunk], [info] * len(chunk)) for chunk in chunks]
    assert [[len(each.pieces) for each in some] for some in passes] == [[120], [120]]


def test_equal_spans_of_other_files_differ_and_repeated_rows_agree(trimmed, tmp_path):
    (one, _), (other, _) = trimmed.clips[0], trimmed.clips[-1]
    part = {"start": 0.2, "end": 1.2, "region": Region(0, 0, 80, 80)}
    rows = [item(one, **part), item(other, **part), item(one, **part), item(one, start=50)]
    first, second, again, outside = extracted(rows, tmp_path, workers=0)
    assert np.array_equal(first.values, again.values)
    assert not np.array_equal(first.values, second.values)
    assert np.array_equal(second.values, next(FLOW(rows[1:2])).values)
    assert "outside the video" in outside


def test_places_follow_a_track(long_scene):
    act = long_scene.acts[2]
    boxes = {time: Region(*act.box(time)) for time in (act.start, act.end)}
    track = tuple((time, Region(box.x - 48, box.y - 8, 120, 40)) for time, box in boxes.items())
    (found,) = FLOW([item(long_scene.path, start=act.start, end=act.end, track=track)])
    for third in np.array_split(found.places, 3):
        assert third[:, :2].mean(axis=0) == pytest.approx([0.5, 0.5], abs=0.08)


def test_a_virat_folder_is_a_source(long_scene, tmp_path):
    (tmp_path / "videos").mkdir()
    (tmp_path / "notes").mkdir()
    shutil.copy(long_scene.path, tmp_path / "videos" / "VIRAT_S_040000.mp4")
    write_virat_events(tmp_path / "notes" / "VIRAT_S_040000.viratdata.events.txt", long_scene.acts)
    settings = {"source.annotations": tmp_path / "notes", "source.event_types": [1, "unloading"]}
    model = distrep.run(
        tmp_path / "videos", tmp_path / "run", settings=SETTINGS | settings, workers=0
    ).model
    assert {"loading", "unloading"} == set(model.classes) - {"background"}
    found = model.scan(tmp_path / "videos", truth=tmp_path / "notes", rule="strict", workers=0)
    assert (found.evaluation.overall.true, found.evaluation.overall.recall) == (5, 1)


def test_a_kth_folder_is_a_source(tmp_path):
    clips = write_clips(tmp_path / "made", count=1)
    (tmp_path / "kth").mkdir()
    for (path, _), name in zip(clips, ["01_boxing", "01_running", "02_boxing"], strict=True):
        shutil.copy(path, tmp_path / "kth" / f"person{name}_d1_uncomp.mp4")
    (tmp_path / "list.txt").write_text("person02_boxing_d1\tframes\t1-10, 21-30\n")

    def listed(**settings):
        items = read_source(tmp_path / "kth", labelled=True, settings=Source(**settings)).items
        return [(each.label, each.group, each.end) for each in items]

    assert listed() == [
        ("boxing", "person01", None),
        ("running", "person01", None),
        ("boxing", "person02", None),
    ]
    assert listed(sequences=str(tmp_path / "list.txt")) == [
        ("boxing", "person02", 0.4),
        ("boxing", "person02", 1.2),
    ]


def test_an_actor_is_no_larger_for_travelling_far(tmp_path):
    labels = ["glide", "swing", "glide", "glide", "swing", "glide"]
    acts = [Act(label, 1 + 6 * n, 6 + 6 * n, 40, 40) for n, label in enumerate(labels)]
    video = write_scene(tmp_path / "VIRAT_S_040000.mp4", acts, 37, size=(256, 80))
    write_virat_events(Path(video).with_suffix(".viratdata.events.txt"), acts)
    assert acts[0].region[2] > 3 * SIDE
    run = distrep.run(tmp_path, tmp_path / "run", settings=SETTINGS, workers=0)
    assert run.model.model.card.habits.actor < 2 * SIDE
