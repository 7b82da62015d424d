"""A labelled set of any size, made of the demo's pictures."""

from pathlib import Path
from tempfile import TemporaryDirectory

from distrep.demo import make_digits
from distrep.store.store import Store

CLASSES = 10
# scikit-learn has this many of each digit. More come from further draws, on other backdrops.
_PER_CLASS = 170


def generate(count: int, store: Store) -> list[tuple[str, str]]:
    """Put at least `count` pictures where the store's workers see them. Returns (URL, label)."""
    pairs: list[tuple[str, str]] = []
    per_class = -(-count // CLASSES)
    for done in range(0, per_class, _PER_CLASS):
        with TemporaryDirectory() as folder:
            some = min(per_class - done, _PER_CLASS)
            truth = make_digits(Path(folder), classes=CLASSES, train=some, test=0, seed=done)
            for path, (label, _) in truth.items():
                store.put(f"{done}/{path}", Path(folder, path).read_bytes())
                pairs.append((store.path(f"{done}/{path}"), label))
    return pairs
