"""The default recipe on 100,000 items and 100 million SIFT descriptors, and on a tenth of that.

    python -m benchmarks.scale FOLDER [ITEMS]

The items are random regions of Scene-15's pictures. Those of one picture in twenty are tested,
and all the others train. FOLDER needs about 17 GB.
"""

import csv
import sys
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np
from PIL import Image

from benchmarks.common import data_folder, measure
from distrep.cluster.choice import ClusterChoice
from distrep.cluster.connect import local_size
from distrep.pipeline.request import make_request
from distrep.scaling.measure import measure as timed

SIZE = (148, 148)  # a little over 1,000 descriptors, with the default features


def write_manifest(path, count):
    with (data_folder() / "scene15.csv").open() as file:
        rows = list(csv.DictReader(file))
    random, sizes = np.random.default_rng(count), {}
    # Pictures, not regions, are held out, so that no test region overlaps a training one.
    held_out = [row["split"] == "test" and number % 13 == 0 for number, row in enumerate(rows)]
    with path.open("w") as file:
        writer = csv.writer(file)
        writer.writerow(["path", "label", "split", "x", "y", "width", "height"])
        for number in np.resize(random.permutation(len(rows)), count):
            picture = data_folder() / rows[number]["path"]
            if number not in sizes:
                with Image.open(picture) as image:
                    sizes[number] = image.size
            x, y = random.integers(np.array(sizes[number]) - SIZE + 1)
            split = "test" if held_out[number] else "train"
            writer.writerow([picture, rows[number]["label"], split, x, y, *SIZE])


def metered_run(manifest, folder):
    """The job, with the time of its search passes told apart. Prints JSON."""
    request = make_request(manifest, "latent", {})
    with closing(ClusterChoice(workers=local_size()).connect()) as cluster:
        # A small run first, so that start-up is in neither size's figures.
        timed(request, request.listing.items[:2000], cluster, local_size(), folder)
        measured, summary = timed(request, request.listing.items, cluster, local_size(), folder)
    figures = {"run": measured, "shares": measured.shares(), "summary": summary}
    print(msgspec.json.encode(figures).decode())


def main(folder, largest=100_000):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for count in (int(largest) // 10, int(largest)):
        write_manifest(manifest := Path(folder, f"{count}.csv"), count)
        process = measure(sys.executable, "-m", "benchmarks.scale", "--run", manifest, folder)
        run, shares, summary = process.output.values()
        stages, training = run["stages"], summary["training"]
        each = {name: stages[name]["seconds"] / count for name in ("extract", "encode")}
        each["search"] = stages["search"]["seconds"] / stages["search"]["calls"] / run["trained"]
        print(
            f"{count:,} items: {run['seconds']:.0f} s, {stages['solve']['seconds']:.0f} s solving",
            f"{training['rounds']} rounds, to a gap of {training['gap']:.3f}",
            f"accuracy {summary['mean_class_accuracy']:.1%}",
            "ms an item: " + ", ".join(f"{name} {1e3 * s:.3f}" for name, s in each.items()),
            "shares: " + ", ".join(f"{name} {share:.1%}" for name, share in shares.items()),
            f"centre {process.centre / 1e9:.2f} GB, largest worker {process.largest / 1e9:.2f} GB",
            f"{sum(run['stored'].values()) / count / 1e3:.0f} kB stored an item",
            sep="\n  ",
            flush=True,
        )


if __name__ == "__main__":
    metered_run(*sys.argv[2:]) if sys.argv[1] == "--run" else main(*sys.argv[1:])
