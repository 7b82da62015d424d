"""A missing, empty or altered file in a store is found, and its result is computed again."""

import shutil
import sys

import pytest
from making_sets import SMALL, computed, make_set, run, without_split
from processes import call

import distrep
from distrep import DistrepError
from distrep.cluster.in_process import InProcess
from distrep.pipeline.job import Job
from distrep.pipeline.upkeep import verify
from distrep.store.store import Store


def alter(file):
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)


HARMS = {"missing": lambda file: file.unlink(), "empty": lambda file: file.write_bytes(b"")}
HARMS["altered"] = alter
# A chunk of each stage, and the later stages to forget so that the job has to read it.
CHUNKS = {
    "extract": ("values/c/0/0", ["sample", "encode", "train"]),
    "sample": ("*/c/0/0", ["encode"]),
    "encode": ("values/c/0/0", ["train", "predict"]),
    "train": ("classifier.weights/c/0/0/0", []),
    "predict": ("scores/c/0/0", []),
    "tables": ("predictions/c/0", []),
}


def slow(value):
    return pytest.param(value, marks=pytest.mark.slow)


def faults(store):
    return verify(Job(Store.open(store), InProcess()))[1]


@pytest.mark.parametrize("harm", ["missing", slow("empty"), slow("altered")])
@pytest.mark.parametrize("stage", CHUNKS)
def test_a_run_that_meets_a_damaged_chunk(small, store, stage, harm, caplog):
    pattern, later = CHUNKS[stage]
    HARMS[harm](min(store.glob(f"{stage}/*/*/{pattern}")))
    for name in later:
        shutil.rmtree(store / name)
    done = run(small.manifest, store)
    assert (done.model_digest, done.predictions) == (small.digest, small.done.predictions)
    assert caplog.text.count("is damaged") == 1


def test_workers_find_damage_too_and_all_of_it_at_once(small, store, client, caplog):
    for file in (files := list(store.glob("encode/*/*/values/c/0/0"))):
        alter(file)
    shutil.rmtree(store / "train")
    done = run(small.manifest, store, client=client)
    assert done.model_digest == small.digest
    assert caplog.text.count("is damaged") == len(files) == 8
    stages = done.summary.stages
    assert (stages["encode"].partitions_computed, stages["encode"].partitions_reused) == (8, 0)
    assert (stages["extract"].partitions_computed, stages["extract"].partitions_reused) == (0, 8)


@pytest.mark.parametrize("harm", HARMS)
def test_a_damaged_record_in_every_stage(small, store, harm):
    for stage in ("identify", *CHUNKS):
        HARMS[harm](min(store.glob(f"{stage}/*/*.json")))
    assert {fault.partition("/")[0] for fault in faults(store)} == {"identify", *CHUNKS}
    done = run(small.manifest, store)
    assert (done.model_digest, done.predictions) == (small.digest, small.done.predictions)
    assert faults(store) == []


def test_verify_finds_what_no_run_would_read(small, store):
    alter(chunk := min(store.glob("extract/*/*/positions/c/0/0")))
    (fault,) = faults(store)
    assert fault.startswith(f"{chunk.parents[3].relative_to(store)} is damaged")
    assert computed(run(small.manifest, store)) == {"extract", "encode"}
    assert faults(store) == []


def test_a_damaged_model_is_never_used(small, store):
    alter(min(store.glob(f"train/*/*/{CHUNKS['train'][0]}")))
    with pytest.raises(DistrepError, match=r"does not match its digest.*Run its job again"):
        distrep.load(store)


def test_the_summaries_are_written_again(small, store):
    for name in ("run.json", "journal.json"):
        (store / name).write_text("{")
    assert faults(store) == ["run.json is damaged"]
    assert computed(run(small.manifest, store)) == set()
    assert distrep.load(store).digest == small.digest


def test_a_split_outlives_damage_to_its_memory(small, tmp_path):
    rows, store = without_split(small.rows), tmp_path / "run"
    run(rows, store, until="sample")
    rows += without_split(make_set(tmp_path / "more", each=6, first=8))
    before = run(rows, store).predictions
    for copy in ("all", "copy"):
        alter(min(store.glob(f"split/*/{copy}.*/sides/c/0/0")))
        assert run(rows, store).predictions == before


@pytest.mark.slow
def test_a_full_disk(small, tmp_path):
    """The disk grows a little after each failure, so that it fills up in every stage."""
    private = "unshare", "--map-root-user", "--mount"
    mount = "mount", "-t", "tmpfs", "-o", "size=4k", "tmpfs", tmp_path
    if not shutil.which("unshare") or call(*private, *mount, check=False).returncode:
        pytest.skip("a tmpfs cannot be mounted here")
    script = f"""
import subprocess, distrep
subprocess.run({list(map(str, mount))}, check=True)
for size in range(4, 8000, 60):
    subprocess.run(["mount", "-o", f"remount,size={{size}}k", "{tmp_path}"], check=True)
    try:
        done = distrep.run("{small.manifest}", "{tmp_path}", settings={SMALL}, workers=0)
        print(done.model_digest)
        break
    except distrep.DistrepError as error:
        print(error)
"""
    done = call(*private, sys.executable, "-c", script)
    *errors, digest = done.stdout.splitlines()
    assert (digest, done.stderr) == (small.digest, "")
    assert len(errors) > 10
    assert all("the disk is full. Finished work is kept" in error for error in errors)
