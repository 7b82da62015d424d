"""Bhattacharya et al., Figure 4(b): hard assignment, soft assignment and EM on k-means words."""

from experiment import SCENE15_SPLIT, run_experiment

WORDS = {
    "anchors.count": range(500, 6501, 1000),
    "anchors.kind": ["kmeans"],
    "train.windows": ["none"],
}
GRIDS = [
    WORDS | {"encode.kernel": ["hard"], "encode.steps": [1]},
    WORDS | {"encode.kernel": ["gaussian"], "encode.steps": [1]},  # van Gemert's soft assignment
    WORDS | {"encode.kernel": ["ball"], "encode.steps": [3]},
]

if __name__ == "__main__":
    run_experiment(__doc__, "likelihood", GRIDS, SCENE15_SPLIT)
