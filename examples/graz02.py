"""Bilen et al., Table 1: each kind of window on Graz-02's bikes, cars and people."""

from experiment import BILEN, WINDOWS, pictures_by_class, run_experiment


def objects(folder):
    """The pictures of no object are not a class."""
    classes = pictures_by_class(folder)
    return [pair for name in classes if name not in ("none", "bg_graz") for pair in classes[name]]


if __name__ == "__main__":
    run_experiment(__doc__, BILEN, WINDOWS, {"split.per_class": 100, "split.repeats": 5}, objects)
