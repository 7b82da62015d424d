from collections import Counter
from itertools import permutations

import numpy as np
from numba import njit
from scipy.stats import chisquare

from distrep.hashing import shuffle


@njit
def shuffled(count, salt):
    values = np.arange(count)
    shuffle(values, np.uint64(salt))
    return values


def test_neighbouring_salts_give_every_order_equally_often():
    orders = Counter(tuple(shuffled(4, salt)) for salt in range(4800))
    assert set(orders) == set(permutations(range(4)))
    assert chisquare(list(orders.values())).pvalue > 0.001
