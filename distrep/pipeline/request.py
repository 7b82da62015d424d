"""What a user asked `run` for, checked as far as it can be before any work starts."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from distrep.encoding.encoder import grid_for
from distrep.errors import InputError
from distrep.learning.intersection import refuse_too_many
from distrep.learning.windows import WindowSpace
from distrep.pipeline.describe.describer import READS, Describer
from distrep.pipeline.describe.description import Layout
from distrep.pipeline.describe.ready import extractor_name
from distrep.pipeline.recipes import listing_settings, load_recipe
from distrep.pipeline.sample import read_codebook
from distrep.pipeline.splits import check_split, most_training_items
from distrep.settings import Recipe, Source
from distrep.sources.files import Kind, kind_of
from distrep.sources.items import Item
from distrep.sources.source import Listing, read_source

STAGES = ("extract", "sample", "encode", "train", "predict", "report")


@dataclass(frozen=True)
class Request:
    """`timed_recipe` is for ready descriptors, should their positions turn out to have times."""

    listing: Listing
    recipe: Recipe
    timed_recipe: Recipe
    describer: Describer
    until: str = STAGES[-1]
    update: bool = False
    retry_failed: bool = False

    def __post_init__(self) -> None:
        if self.until not in STAGES:
            raise InputError(f"until must be one of {', '.join(STAGES)}, not {self.until!r}")
        if self.update and (self.recipe.split.folds or self.recipe.split.repeats > 1):
            raise InputError("--update keeps one set of anchors, so it needs a single split")

    def recipe_for(self, layout: Layout | None) -> Recipe:
        return self.timed_recipe if layout and layout.axes == 3 else self.recipe

    def reaches(self, stage: str) -> bool:
        return STAGES.index(stage) <= STAGES.index(self.until)


def make_request(
    source: Any,
    recipe_name: str | os.PathLike[str],
    settings: Mapping[str, Any],
    extractor: Callable[[str], Any] | str | None = None,
    listings: dict[Source, Listing] | None = None,
    **options: Any,
) -> Request:
    """`options` are the last fields of `Request`. `listings` remembers those of this source."""
    if extractor:
        settings = {**settings, "features.extractor": extractor_name(extractor)}
    listings = {} if listings is None else listings
    listed_by = listing_settings(recipe_name, settings)
    if listed_by not in listings:
        whole = read_source(source, labelled=True, settings=listed_by)
        listings[listed_by] = whole._replace(items=_of_classes(whole.items, listed_by.classes))
    listing = listings[listed_by]

    kind = _usual_kind(listing.items)
    recipe = load_recipe(recipe_name, settings, kind)
    if READS.get(recipe.features.kind, kind) != kind:
        raise InputError(f"features.kind={recipe.features.kind} cannot describe {kind} files")
    check_split(listing.items, recipe.split)
    read_codebook(recipe.anchors)
    WindowSpace.of(recipe.train, grid_for(recipe.encode, 3 if kind == "video" else 2))
    if recipe.train.classifier == "intersection":
        refuse_too_many(most_training_items(listing.items, recipe.split))

    timed = recipe
    if recipe.features.kind in ("ready", "custom"):
        timed = load_recipe(recipe_name, settings, "video")
        timed = msgspec.structs.replace(timed, features=recipe.features)
    describer = Describer.of(recipe.features, extractor or recipe.features.extractor)
    return Request(listing, recipe, timed, describer, **options)


def _usual_kind(items: Sequence[Item]) -> Kind:
    """What most of the files are. The others will fail, each with its reason."""
    kinds = Counter(filter(None, (kind_of(item.url) for item in items)))
    return max(sorted(kinds), key=kinds.__getitem__, default="picture")


def _of_classes(items: list[Item], wanted: int | tuple[str, ...] | None) -> list[Item]:
    """The items of the named classes, or of the so many largest."""
    counts = Counter(item.label or "" for item in items)
    if isinstance(wanted, int):
        wanted = tuple(sorted(counts, key=lambda label: (-counts[label], label))[:wanted])
    if unknown := set(wanted or ()) - set(counts):
        raise InputError(f"source.classes: the source has no class '{min(unknown)}'")
    chosen = set(wanted or counts)
    if len(chosen) < 2:
        raise InputError(f"training needs two classes or more, and there is only '{min(chosen)}'")
    return [item for item in items if item.label in chosen]
