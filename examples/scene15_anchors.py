"""Bhattacharya et al., Figure 4(a): grey, colour and pyramid features by the share of anchors."""

from experiment import SCENE15_SPLIT, run_experiment

FRACTIONS = {"anchors.fraction": [0.012, 0.025, 0.05, 0.1, 0.2, 0.4, 0.8]}
GRIDS = [
    FRACTIONS | {"features.kind": ["sift"], "train.windows": ["none", "pyramid"]},
    FRACTIONS | {"features.kind": ["colour-sift"], "train.windows": ["none"]},
]

if __name__ == "__main__":
    run_experiment(__doc__, "likelihood", GRIDS, SCENE15_SPLIT)
