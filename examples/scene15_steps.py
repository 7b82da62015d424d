"""Bhattacharya et al., Figure 2, on real pictures: hard assignment, one EM step, and more."""

from experiment import SCENE15_SPLIT, run_experiment

ANCHORS = {"anchors.fraction": [0.012]}
GRIDS = [
    {"encode.steps": [1], "encode.kernel": ["hard"]} | ANCHORS,
    {"encode.steps": [1, 3, 10], "encode.kernel": ["ball", "gaussian"]} | ANCHORS,
]

if __name__ == "__main__":
    run_experiment(__doc__, "likelihood", GRIDS, SCENE15_SPLIT)
