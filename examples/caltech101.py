"""Bilen et al., Table 1: each kind of window on the 15 largest classes of Caltech-101."""

from experiment import BILEN, WINDOWS, pictures_by_class, run_experiment


def largest(folder):
    """`folder` is 101_ObjectCategories. Its clutter would be among the largest classes."""
    classes = pictures_by_class(folder)
    classes.pop("BACKGROUND_Google", None)
    return [pair for pairs in list(classes.values())[:15] for pair in pairs]


if __name__ == "__main__":
    run_experiment(__doc__, BILEN, WINDOWS, {"split.per_class": 30, "split.repeats": 5}, largest)
