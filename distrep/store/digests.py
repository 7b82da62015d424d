"""Digests of arrays, and fingerprints of everything that a result depends on."""

import msgspec
import numpy as np
import xxhash


def array_digest(array: np.ndarray) -> str:
    digest = xxhash.xxh3_128(f"{array.dtype.str}{array.shape}".encode())
    digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def fingerprint(*parts: object) -> str:
    """A digest of settings, arrays, and whatever JSON can hold."""
    text = msgspec.json.encode(parts, order="sorted", enc_hook=array_digest)
    return xxhash.xxh3_128_hexdigest(text)
