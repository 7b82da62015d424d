"""One class outnumbered 100 to 1, beside a class-weighted logistic regression on the same codes.

The rare class is one of Scene-15's, with 25 training pictures against 2,500 of all the others.
All its other pictures are tested, weighted down so that the test set is 100 to 1 as well.
"""

import csv
import tempfile

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, brier_score_loss, log_loss
from sklearn.preprocessing import normalize

import distrep
from benchmarks.common import data_folder

RARE, ODDS = 25, 100


def manifest(rare_class):
    with (data_folder() / "scene15.csv").open() as file:
        rows = np.random.default_rng(0).permutation(list(csv.DictReader(file)))
    wanted = {"rare": RARE, "common": RARE * ODDS}
    for row in rows:
        row["path"] = data_folder() / row["path"]
        row["label"] = "rare" if row["label"] == rare_class else "common"
        wanted[row["label"]] -= 1
        row["split"] = "train" if wanted[row["label"]] >= 0 else "test"
    return list(rows)


def pyramid(codes, anchors):
    """The regions of the default recipe's context, from its 8 x 8 cells."""
    y, x = np.divmod(np.arange(64), 8)
    levels = []
    for side in (1, 2, 4):
        cells = np.eye(side * side)[y * side // 8 * side + x * side // 8]
        sums = codes @ sparse.kron(cells, sparse.eye(anchors), format="csr").astype(np.float32)
        levels.append(normalize(sums.reshape(-1, anchors).tocsr()).reshape(sums.shape) / side)
    return sparse.hstack(levels, format="csr")


def show(name, truth, chances):
    weights = np.where(truth, (~truth).sum() / ODDS / truth.sum(), 1)
    figures = (
        f"{measure.__name__} {measure(truth, chances, sample_weight=weights):.4f}"
        for measure in (average_precision_score, brier_score_loss, log_loss)
    )
    expected = np.average(chances, weights=weights) * (ODDS + 1)
    print(f"  {name:26}", *figures, f"rare items expected / present {expected:.2f}", flush=True)


def main():
    with tempfile.TemporaryDirectory() as store:
        for rare_class in ("Kitchen", "Highway", "Industrial"):
            rows = manifest(rare_class)
            settings = {"anchors.balanced": True, "anchors.count": 4096, "features.bin_sizes": [4]}
            run = distrep.run(rows, store, settings=settings)
            rare = np.array([row["label"] == "rare" for row in rows])
            test = np.array([row["split"] == "test" for row in rows])
            print(rare_class)
            show("distrep", rare[test], [each.probabilities["rare"] for each in run.predictions])
            features = pyramid(run.codes(sparse=True).values, run.summary.encoding["anchors"])
            for c in (1, 100):
                peer = LogisticRegression(
                    C=c, class_weight="balanced", solver="liblinear", dual=True
                )
                peer.fit(features[~test], rare[~test])
                show(
                    f"logistic regression, C={c}",
                    rare[test],
                    peer.predict_proba(features[test])[:, 1],
                )


if __name__ == "__main__":
    main()
