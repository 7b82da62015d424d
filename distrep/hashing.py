"""Numbers that look random, but depend only on a row's values, or on a salt."""

import numpy as np
import xxhash

from distrep.jit import inlined, kernel


def row_hashes(rows: np.ndarray, salt: str) -> np.ndarray:
    """A `uint64` for each row of a matrix. Hashes with different salts are independent."""
    return _hashes(_as_words(rows), np.uint64(xxhash.xxh3_64_intdigest(salt.encode())))


def _as_words(rows: np.ndarray) -> np.ndarray:
    if rows.dtype.kind == "f":
        rows = rows + 0  # Minus zero is zero.
    raw = np.ascontiguousarray(rows).view(np.uint8)
    if spare := -raw.shape[1] % 8:
        raw = np.pad(raw, ((0, 0), (0, spare)))
    return raw.view(np.uint64)


@kernel
def _hashes(words: np.ndarray, salt: np.uint64) -> np.ndarray:
    """Each word is mixed with a key of its own and summed, so that the words go side by side."""
    keys = np.empty(words.shape[1], np.uint64)
    for column in range(len(keys)):
        keys[column] = _mix(salt + np.uint64(column))
    hashes = np.empty(len(words), np.uint64)
    for row in range(len(words)):
        total = salt
        for column in range(len(keys)):
            total += _mix(words[row, column] ^ keys[column])
        hashes[row] = _mix(total)
    return hashes


@inlined
def shuffle(values: np.ndarray, salt: np.uint64) -> None:
    """Fisher and Yates's, for kernels. Salts that differ give independent orders."""
    key = _mix(salt)
    for last in range(1, len(values)):
        other = _mix(key + np.uint64(last)) % np.uint64(last + 1)
        values[last], values[other] = values[other], values[last]


@inlined
def _mix(word: np.uint64) -> np.uint64:
    """SplitMix64's finaliser."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))
