"""`scan`, from a trained model to rows, figures and a drawn copy."""

import csv
import json
import shutil
import subprocess
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from making_scenes import RATE, SETTINGS, Act, write_scene
from making_videos import texture, write_video

import distrep
from distrep.cli.scan import scan as scan_command
from distrep.errors import InputError
from distrep.pipeline import upkeep
from distrep.sources.video import Video
from distrep.store.store import Store


@pytest.fixture(scope="module")
def scanned(trimmed, long_scene):
    return trimmed.model.scan(long_scene.path, truth=long_scene.truth, rule="strict", workers=0)


@pytest.fixture(scope="module")
def short(tmp_path_factory):
    path = tmp_path_factory.mktemp("short") / "short.mp4"
    return Path(write_scene(path, [Act("hop", 1, 3, 60, 40)], 4, seed=70))


def command(*words):
    call = [sys.executable, "-m", "distrep", "scan", *map(str, words)]
    return subprocess.run(call, capture_output=True, text=True)


def test_every_act_is_found_once_at_its_time_and_place(scanned, long_scene):
    assert [row.label for row in scanned.events] == [act.label for act in long_scene.acts]
    for row, act in zip(scanned.events, long_scene.acts, strict=True):
        assert (row.start, row.end) == pytest.approx((act.start, act.end), abs=0.35)
        assert (row.x, row.y, row.width, row.height) == pytest.approx(act.region, abs=24)
    overall = scanned.evaluation.overall
    assert (overall.precision, overall.recall, overall.false_alarms_per_minute) == (1, 1, 0)


def test_an_event_follows_what_moves(scanned, long_scene):
    event, act = scanned.videos[0].events[2], long_scene.acts[2]
    times = np.linspace(act.start + 0.3, act.end - 0.3, 5)
    found, true = event.boxes(times), np.array([act.box(time) for time in times])
    assert found[:, :2] + found[:, 2:] / 2 == pytest.approx(true[:, :2] + true[:, 2:] / 2, abs=6)


def test_workers_and_resuming_change_nothing(trimmed, long_scene, scanned, client, tmp_path):
    def scan(**options):
        found = trimmed.model.scan(long_scene.path, store=tmp_path / "store", **options)
        assert found.rows == scanned.rows
        return found.tally.partitions_computed, found.tally.partitions_reused

    assert scan(client=client) == (2, 0)
    assert scan(workers=0) == (0, 2)
    next((tmp_path / "store" / "scan").glob("*/*-1.json")).unlink()
    assert scan(workers=0) == (1, 1)
    (abandoned,) = upkeep.leftovers(Store.open(tmp_path / "store"))
    assert (abandoned.why, abandoned.name[:5]) == ("abandoned", "scan/")
    shutil.rmtree(next((tmp_path / "store" / "scan").glob("*/*-0.*/steps")))
    assert scan(workers=0) == (1, 1)


def test_a_video_that_cannot_be_entered_midway_is_read_in_one_pass(trimmed, tmp_path):
    acts = [Act("hop", 1, 3, 60, 40), Act("swing", 58.5, 61.5, 50, 40)]
    path = write_scene(tmp_path / "a.avi", acts, 63, codec="mpeg4", options={"bf": "2", "b": "1M"})
    found = trimmed.model.scan(path, truth=tmp_path / "a.csv", rule="strict", workers=0)
    assert not found.videos[0].info.seekable
    assert (found.evaluation.overall.precision, found.evaluation.overall.recall) == (1, 1)


@pytest.mark.parametrize("noise", [0, 8])
def test_nothing_is_found_where_nothing_happens(trimmed, tmp_path, noise):
    grain = np.random.default_rng(0).normal(0, noise, (4 * RATE, 120, 160))
    frames = (texture(120, 160) // 2 + 40 + grain).astype(np.uint8)
    frames[2 * RATE :] += 30  # A light is switched on.
    path = write_video(tmp_path / "idle.mp4", frames, options={"crf": "10", "preset": "ultrafast"})
    found = trimmed.model.scan(path)
    assert (found.rows, found.videos[0].status) == ([], "empty")


def test_a_model_of_regions_never_reports_its_background(long_scene, tmp_path):
    rows = [
        {"path": long_scene.path, "label": act.label.replace("swing", "background")}
        | dict(
            zip(
                ["start", "end", "x", "y", "width", "height"], (*act[1:3], *act.region), strict=True
            )
        )
        for act in long_scene.acts
    ]
    model = distrep.run(rows, tmp_path / "run", settings=SETTINGS, workers=0).model
    acts = [Act("swing", 1, 3, 60, 50), Act("hop", 2, 4, 200, 100), Act("glide", 5, 7, 50, 90)]
    path = write_scene(tmp_path / "new.mp4", acts, 8, size=(256, 160), seed=90)
    assert [row.label for row in model.scan(path).events] == ["hop", "glide"]


def test_wrong_and_missed_events_are_counted_by_class(trimmed, short):
    truth = [{"path": short, "label": "swing", "start": 1, "end": 3}]
    found = trimmed.model.scan(short, truth=truth).evaluation
    hop, swing = found.classes["hop"], found.classes["swing"]
    assert (hop.found, hop.precision, hop.recall, hop.false_alarms_per_minute) == (1, 0, None, 15)
    assert (swing.true, swing.precision, swing.recall) == (1, None, 0)


def test_virat_annotations_are_a_truth_only_for_what_they_cover(trimmed, short, tmp_path):
    names = {"hop": "loading", "swing": "unloading", "glide": "running"}
    clips = [(path, names[label]) for path, label in trimmed.clips]
    model = distrep.run(clips, tmp_path / "run", settings=SETTINGS, workers=0).model
    lines = (f"1 1 50 25 74 {frame} 48 28 24 24\r\n" for frame in range(25, 75))
    (tmp_path / "short.viratdata.events.txt").write_text("".join(lines))
    unannotated = shutil.copy(short, tmp_path / "other.mp4")
    found = model.scan([short, unannotated], truth=tmp_path, workers=0)
    assert len(found.events) == 2
    assert (found.evaluation.overall.found, found.evaluation.overall.recall) == (1, 1)
    assert found.evaluation.classes["unloading"].false_alarms_per_minute == 0
    assert found.evaluation.classes["running"].false_alarms_per_minute is None


def test_the_command_writes_rows_figures_and_a_drawn_copy(trimmed, short, tmp_path):
    trimmed.model.save(tmp_path / "model.npz")
    cut = tmp_path / "cut.mp4"
    cut.write_bytes(short.read_bytes()[:-2000])
    done = command(
        *(tmp_path / "model.npz", short, cut, "--out", tmp_path / "events.csv", "--workers", 0),
        *("--truth", short.with_suffix(".csv"), "--draw", tmp_path / "drawn", "--json"),
    )
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    summary = json.loads(done.stdout)
    assert summary["items"] == {"ok": 1, "empty": 0, "failed": 1}
    assert summary["evaluation"]["classes"]["hop"]["recall"] == 1
    lines = (tmp_path / "events.csv").read_text().splitlines()
    assert lines[0].startswith("id,path,status,label,score,x,y,width,height,start,end")
    rows = list(csv.DictReader(lines))
    assert [(row["status"], row["label"]) for row in rows] == [("ok", "hop"), ("failed", "")]
    assert "truncated" in rows[1]["reason"]

    (copy,) = (tmp_path / "drawn").iterdir()
    with Video(str(copy)) as video:
        assert video.info.duration == pytest.approx(4)
        tints = [np.ptp(video.frame_at(time, colour=True), axis=2).max() for time in (0.4, 2, 3.7)]
    assert [tint > 60 for tint in tints] == [False, True, False]


def test_a_copy_that_cannot_be_drawn_loses_no_rows(trimmed, short, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    out, options = tmp_path / "events.csv", {"workers": 0}
    with pytest.raises(InputError, match="would be overwritten"):
        scan_command(str(trimmed.store), [str(short)], str(out), draw=str(short), **options)
    assert not out.exists()
    monkeypatch.setattr("distrep.pipeline.scan.copies.draw_copy", full_disk)
    with pytest.raises(OSError, match="No space"):
        scan_command(str(trimmed.store), [str(short)], str(out), draw=f"{tmp_path}/d", **options)
    assert [row["label"] for row in csv.DictReader(out.read_text().splitlines())] == ["hop"]


def test_a_truth_finds_either_spelling_and_tells_of_a_typo(trimmed, short, tmp_path, caplog):
    on_disk, typed = (tmp_path / unicodedata.normalize(form, "café.mp4") for form in ("NFD", "NFC"))
    shutil.copy(short, on_disk)
    truth = [
        {"path": path, "label": "hop", "start": 1, "end": 3} for path in (typed, short, "x.mp4")
    ]
    overall = trimmed.model.scan([on_disk, short], truth=truth, workers=0).evaluation.overall
    assert (overall.true, overall.precision) == (2, 1)
    assert "x.mp4 is not being scanned" in caplog.text


def test_wrong_calls_are_refused_before_any_work(trimmed, short, digits, tmp_path):
    for options, cause in [
        ({"rule": "loose"}, "virat or strict"),
        ({"min_score": float("nan")}, "must be a number"),
        ({"truth": [{"path": "elsewhere.mp4", "label": "hop"}]}, "none of the videos"),
        ({"truth": short.parent}, "events.txt"),
    ]:
        with pytest.raises(InputError, match=cause):
            trimmed.model.scan(short, **options)
    with pytest.raises(InputError, match="does not exist"):
        trimmed.model.scan(tmp_path / "missing.mp4")
    settings = {"anchors.count": 32, "train.windows": "none"}
    pictures = distrep.run(digits.manifest, tmp_path / "run", settings=settings, workers=0)
    with pytest.raises(InputError, match="trained on video"):
        pictures.model.scan(short)
