"""Every setting, with its type, its range and its default. The defaults are the `latent` recipe.

docs/settings.md explains each one.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=1)]
Positive = Annotated[float, Meta(ge=1e-30, le=1e30)]
Share = Annotated[float, Meta(ge=0, le=1)]
PositiveShare = Annotated[float, Meta(gt=0, le=1)]
Counts = Annotated[tuple[Count, ...], Meta(min_length=1)]

FeatureKind = Literal["sift", "colour-sift", "cuboids", "harris", "flow", "deep", "ready", "custom"]
WindowKind = Literal["none", "pyramid", "crop", "split", "crop-uni-split", "crop-split"]
Norm = Literal["l2", "l1"]

# A scan leaves out events that score less than this share of what their class's training items do.
MIN_SCORE = 0.25


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Source(Section, frozen=True):
    """Which items there are."""

    group_pattern: str | None = None
    classes: Annotated[int, Meta(ge=2)] | tuple[str, ...] | None = None
    background: str = "background"
    max_failed: Share = 0.2
    # For VIRAT folders.
    annotations: str | None = None
    event_types: tuple[int | str, ...] | None = None
    fully_annotated: tuple[str, ...] = ()
    background_items: Annotated[int, Meta(ge=0, le=1000)] = 2
    # For KTH folders.
    sequences: bool | str | None = None


class Split(Section, frozen=True):
    """Which items train and which test."""

    test_share: Annotated[float, Meta(ge=0, lt=1)] | None = None
    folds: Annotated[int, Meta(ge=2)] | Literal["groups"] | None = None
    per_class: Count | None = None
    groups: Count | None = None
    repeats: Count = 1

    def __post_init__(self) -> None:
        ways = [self.test_share is not None, self.folds, self.per_class or self.groups]
        if sum(map(bool, ways)) > 1:
            raise ValueError("choose one of test_share, folds, and per_class or groups")
        if self.repeats > 1 and (self.folds or self.test_share == 0):
            raise ValueError("repeats need a random split, not folds or a test_share of 0")


class Features(Section, frozen=True):
    """How a file becomes descriptors."""

    kind: FeatureKind = "sift"
    max_side: Annotated[int, Meta(ge=16)] = 640
    step: Count = 8
    bin_sizes: Counts = (3, 5, 8, 12)
    tagged: bool = True
    facing: bool = False
    model: str = "facebook/dinov2-small"
    patches: Annotated[int, Meta(ge=2, le=64)] = 16
    blend: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    frame_rate: Annotated[float, Meta(gt=0, le=60)] = 1.0
    # For video. Where one is None, the descriptor has a default of its own.
    strongest: Count | None = None
    max_descriptors: Count = 65_536
    min_change: Annotated[float, Meta(gt=0, le=255)] | None = None
    cell_sizes: Annotated[
        tuple[Annotated[int, Meta(ge=4, le=256, multiple_of=4)], ...], Meta(min_length=1)
    ] = (8, 16, 24)
    max_per_set: Count = 256
    mirror: bool = True
    steady: bool = True
    still_bin: bool = True
    extractor: str | None = None
    stored: bool = True
    timeout: Positive = 300.0

    def __post_init__(self) -> None:
        if (self.kind == "custom") != (self.extractor is not None):
            raise ValueError("kind 'custom' and an extractor go together")
        if self.facing and not self.tagged:
            raise ValueError("facing needs tagged descriptors")


class Anchors(Section, frozen=True):
    """Where the anchors come from, and how they are searched."""

    count: Count = 8192
    fraction: PositiveShare | None = None
    kind: Literal["sampled", "kmeans"] = "sampled"
    codebook: str | None = None
    balanced: bool = False
    search: Literal["auto", "exact", "ivf", "nndescent"] = "auto"
    recall: PositiveShare = 0.95


class Encode(Section, frozen=True):
    """How an item's descriptors become its code."""

    dimensions: Annotated[int, Meta(ge=0)] = 48
    whiten: Share = 0.5
    place_weight: Annotated[float, Meta(ge=0, le=100)] = 0.0
    kernel: Literal["hard", "ball", "gaussian", "truncated-gaussian"] = "gaussian"
    neighbours: Annotated[int, Meta(ge=1, le=4096)] = 5
    bandwidth: Positive | None = None
    radius: Positive | Literal["coverage", "mean-distance"] = "coverage"
    coverage: PositiveShare = 0.95
    steps: Count | Literal["optimum"] = 1
    tolerance: Annotated[float, Meta(ge=1e-12, le=1)] = 1e-3
    pooling: Literal["weights", "residuals"] = "weights"
    power: PositiveShare = 0.5
    grid: Annotated[int, Meta(ge=1, le=16)] = 8
    time_cells: Annotated[int, Meta(ge=1, le=128)] = 8


class Train(Section, frozen=True):
    """The classifier."""

    classifier: Literal["linear", "intersection"] = "linear"
    c: Positive | Annotated[tuple[Positive, ...], Meta(min_length=1)] = 3.0
    balanced: bool = True
    calibrate: bool = True
    windows: WindowKind = "crop"
    levels: Annotated[int, Meta(ge=0, le=5)] = 3
    min_side: Count = 2
    growth: Count = 2
    norm: Norm = "l2"
    imputations: Count = 2
    gap: PositiveShare = 0.05
    max_rounds: Count = 300
    memory_mb: Positive = 1280.0

    def __post_init__(self) -> None:
        if self.windows == "pyramid" and self.levels == 0:
            raise ValueError("a pyramid needs at least one level")
        if self.classifier == "intersection" and self.windows not in ("none", "pyramid"):
            raise ValueError(f"{self.windows} windows need the linear classifier")


class Recipe(Section, frozen=True):
    seed: Annotated[int, Meta(ge=0, le=2**32)] = 0
    source: Source = Source()
    split: Split = Split()
    features: Features = Features()
    anchors: Anchors = Anchors()
    encode: Encode = Encode()
    train: Train = Train()

    def __post_init__(self) -> None:
        if self.anchors.codebook and self.encode.place_weight:
            raise ValueError("a codebook has no positions, so it needs encode.place_weight=0")
        if self.train.classifier == "intersection" and self.encode.pooling == "residuals":
            raise ValueError("residuals can be negative, so they need the linear classifier")
