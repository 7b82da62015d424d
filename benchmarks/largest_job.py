"""The first paper's largest job, from descriptors to a trained model, beside FAISS with SciPy.

DISTREP_DATA names a folder that holds ucf11.csv. distrep does the whole job. The peer's search and
EM are timed on some of the clips and scaled up, and its sampling and its SVM are left out, which
is in its favour. All times are processor time on one thread. docs/video.md has the command.
"""

import argparse
import tempfile
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import faiss
import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

import distrep
from benchmarks.common import data_folder
from distrep.features.harris import HarrisPoints
from distrep.sources.source import read_source
from distrep.sources.video import Video

CLIPS, PER_CLIP, ANCHOR_SHARE = 1000, 970, 388_322 / 970_000
NEIGHBOURS, STEPS, RECALL = 32, 3, 0.95
INDEXES = ["IVF1024,PQ72x4fs,RFlat", "IVF2048,PQ36x4fs,RFlat"]


def harris_clips(data: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Runs of 970 HOG/HOF descriptors of 144 dimensions, from one video after another."""
    descriptor = HarrisPoints(still_bin=False, sigmas=(1, 2, 4), threshold=0.1)
    items = read_source(data / "ucf11.csv", labelled=True).items
    for number in np.random.default_rng(0).permutation(len(items)):
        with Video(items[number].url) as video:
            values = descriptor(video.frames(descriptor.rate)).values
        for first in range(0, len(values) - PER_CLIP + 1, PER_CLIP):
            yield items[number].label or "", values[first : first + PER_CLIP]


def written_clips(data: Path, folder: Path, count: int) -> list[tuple[str, str]]:
    """(path, label) of `count` files of descriptors, which are kept for the next run."""
    if len(list(folder.glob("*/*.npy"))) < count:
        for number, (label, values) in zip(range(count), harris_clips(data), strict=False):
            (folder / label).mkdir(parents=True, exist_ok=True)
            np.save(folder / label / f"{number:04}.npy", values)
    paths = sorted(folder.glob("*/*.npy"), key=lambda path: path.name)[:count]
    return [(str(path), path.parent.name) for path in paths]


def timed(job: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    began = time.process_time()
    return job(*arguments), time.process_time() - began


def ours(clips: list[tuple[str, str]], anchors: int) -> dict[str, Any]:
    settings = {
        "anchors.count": anchors,
        "anchors.recall": RECALL,
        "encode.neighbours": NEIGHBOURS,
        "encode.steps": STEPS,
        "split.test_share": 0,
        "train.windows": "none",
    }
    with tempfile.TemporaryDirectory() as store:
        return distrep.run(clips, store, "likelihood", settings=settings, workers=0).to_dict()


def scipy_em(squares: np.ndarray, neighbours: np.ndarray, radius: float, anchors: int) -> Any:
    """One clip's weights under the ball kernel, over only the anchors that it reaches."""
    rows, ranks = np.nonzero((squares <= radius**2) & (neighbours >= 0))
    reached, columns = np.unique(neighbours[rows, ranks], return_inverse=True)
    kernel = sparse.csr_array((np.ones(len(rows)), (rows, columns)), (len(squares), len(reached)))
    weights = np.ones(len(reached))
    for _ in range(STEPS):
        weights *= kernel.T @ (1 / np.maximum(kernel @ weights, 1e-300))
        weights /= weights.sum()
    return sparse.csr_array((weights, reached, [0, len(reached)]), (1, anchors))


def built(description: str, anchors: np.ndarray) -> Any:
    index = faiss.index_factory(anchors.shape[1], description)
    index.train(anchors[:: max(len(anchors) // 80_000, 1)])
    index.add(anchors)
    return index


def fastest_search(index: Any, queries: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """The seconds and recall of the quickest settings that reach the recall. Tuning is free."""

    def attempt(probes: int, factor: int, step: int = 1) -> tuple[float, float]:
        faiss.ParameterSpace().set_index_parameters(index, f"nprobe={probes},k_factor_rf={factor}")
        (_, found), seconds = timed(index.search, queries[::step].copy(), NEIGHBOURS)
        return seconds, (found[:, :, None] == truth[::step, None]).any(axis=1).mean()

    results = []
    for factor in (2, 3, 5, 8):
        probes = bisect_left(range(256), RECALL, 1, key=lambda p, f=factor: attempt(p, f, 5)[1])
        if probes < 256:
            results.append(min(attempt(probes, factor) for _ in range(2)))
    return min(results, default=(np.inf, 0))


def compare(clips: list[tuple[str, str]], timed_clips: int) -> None:
    values = np.stack([np.load(path) for path, _ in clips])
    rows, rng = values.reshape(-1, values.shape[2]), np.random.default_rng(0)
    count = round(ANCHOR_SHARE * len(rows))
    print(f"{len(clips):,} clips, {len(rows):,} x {rows.shape[1]} descriptors, {count:,} anchors")
    ours(clips[:: len(clips) // 40], 2000)  # Compiled kernels are loaded before the clock starts.
    summary, own = timed(ours, clips, count)
    print(f"distrep {own:7.1f} s  {summary['encoding']}", flush=True)

    anchors = rows[rng.choice(len(rows), count, replace=False)].astype(np.float32)
    some = values[rng.choice(len(clips), timed_clips, replace=False)]
    queries, scale = np.concatenate(some).astype(np.float32), len(clips) / timed_clips
    flat, building = timed(built, "Flat", anchors)
    (squares, truth), searching = timed(flat.search, queries, NEIGHBOURS)
    radius = np.sqrt(np.quantile(squares[:, 1], 0.95))
    by_clip = zip(np.split(squares, timed_clips), np.split(truth, timed_clips), strict=True)
    _, em = timed(lambda: [scipy_em(*each, radius, count) for each in by_clip])

    def report(name: str, building: float, searching: float, recall: float) -> None:
        total = building + scale * (searching + em)
        print(
            f"FAISS {name:24} {total:7.1f} s = build {building:.1f} + search "
            f"{scale * searching:.1f} + EM {scale * em:.1f}; recall {recall:.3f}; "
            f"{total / own:.1f}x",
            flush=True,
        )

    print(f"The peer's search and EM are scaled up from {timed_clips} clips.")
    report("Flat", building, searching, 1)
    for description in INDEXES:
        index, building = timed(built, description, anchors)
        report(description, building, *fastest_search(index, queries, truth))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps the descriptors between runs")
    parser.add_argument("--clips", type=int, default=CLIPS)
    parser.add_argument("--timed-clips", type=int, default=5, help="how many the peer does")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        compare(
            written_clips(data_folder(), arguments.folder, arguments.clips), arguments.timed_clips
        )


if __name__ == "__main__":
    main()
