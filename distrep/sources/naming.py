"""What folders and manifests have in common: the names of splits, and ids for items."""

import unicodedata
from collections.abc import Iterable, Set
from functools import partial

from distrep.sources.items import Split

SPLIT_NAMES = {
    "train": "train",
    "training": "train",
    "test": "test",
    "testing": "test",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
}

# The file that makes a folder a store, which a source may hold but never reads.
STORE_MARKER = "distrep.json"

# macOS writes an accent after its letter, and everything else composes the two.
composed = partial(unicodedata.normalize, "NFC")


def splits_by_name(names: Set[str]) -> dict[str, Split]:
    """The side of each split that a source names. Validation is the test split if it has none."""
    roles = {name: SPLIT_NAMES[name.casefold()] for name in names}
    tested = "test" if "test" in roles.values() else "validation"
    return {name: "test" if role == tested else "train" for name, role in roles.items()}


def numbered_apart(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """Distinct ids: a name that is repeated or taken becomes "name (2)", then "name (3)"."""
    uses = dict.fromkeys(taken, 1)
    ids = []
    for name in names:
        free = name
        while free in uses:
            uses[name] += 1
            free = f"{name} ({uses[name]})"
        uses[free] = 1
        ids.append(free)
    return ids
