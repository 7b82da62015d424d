import numpy as np

from distrep.features.projection import Projection


def test_a_quiet_majority_does_not_make_the_signal_an_outlier():
    sample = np.random.default_rng(0).normal(size=(2000, 16)).astype(np.float32)
    sample[:1400] *= 0.01
    levels = Projection.fit(sample, dimensions=16, whiten=0)(sample[1400:])
    assert np.isin(levels, (0, 255)).mean() < 0.001
    assert levels.std() > 20
