"""Loading a pretrained network. Only the processes that run it import torch."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from transformers import AutoConfig, AutoModel
from transformers.utils import logging

from distrep.errors import InputError
from distrep.features.deep import Hardware, PatchTokens
from distrep.sources.networks import Network

# With these, a configuration could name code to fetch and run, or other weights to unpickle.
_UNSAFE = ("auto_map", "quantization_config", "transformers_weights", "attn_implementation")
_loading = threading.Lock()


def load_network(network: Network, patches: int) -> PatchTokens:
    """Each process loads it once. transformers changes torch's global state while it does."""
    with _loading:
        return _load(network, patches)


@lru_cache(maxsize=1)
def _load(network: Network, patches: int) -> PatchTokens:
    hardware = Hardware.best(patches)
    stated = json.loads((network.folder / "config.json").read_bytes())
    stated = {key: v for key, v in stated.items() if not (key in _UNSAFE or key.startswith("_"))}
    try:
        with _quiet():
            model, loading = AutoModel.from_pretrained(
                network.folder,
                config=AutoConfig.for_model(**stated),
                dtype=hardware.dtype,
                attn_implementation=hardware.attention,
                use_safetensors=True,
                trust_remote_code=False,
                local_files_only=True,
                output_loading_info=True,
            )
    except MemoryError:
        raise
    except Exception as error:  # transformers has no one exception for bad files.
        raise InputError(f"{network.name}: the network cannot be loaded: {error}") from None
    # transformers fills in missing weights at random. The pooler comes after the tokens.
    if missing := [key for key in loading["missing_keys"] if not key.startswith("pooler.")]:
        raise InputError(f"{network.name}: its weights lack {min(missing)}")
    return PatchTokens(model, network.mean, network.deviation, hardware)


@contextmanager
def _quiet() -> Iterator[None]:
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()
