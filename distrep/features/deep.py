"""The patch tokens of a vision transformer as local descriptors (Oquab et al. 2023, DINOv2).

Each picture is stretched to one square size, so that nothing is cropped away and every batch has
the same shape. Matrix libraries choose their order of summation by shape. A short batch is
padded, so that a picture's tokens do not depend on which others came with it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch

# A token is scaled to a root mean square of 1, which becomes this many levels of a byte. That
# leaves room for the few large components, and rounds about as finely as bfloat16 computes.
_LEVELS = 16
# Read once: a task that asked while another ran would be told 1.
_USERS_THREADS = torch.get_num_threads()


class Hardware(NamedTuple):
    """Where and how the network runs. `attention` names one of transformers' implementations."""

    device: str
    dtype: torch.dtype
    attention: str
    batch: int

    @staticmethod
    def best(patches: int) -> "Hardware":
        """For pictures of `patches` a side."""
        tokens = patches**2
        if torch.cuda.is_available():
            native = torch.cuda.is_bf16_supported(including_emulation=False)
            dtype = torch.bfloat16 if native else torch.float32
            return Hardware("cuda", dtype, "sdpa", max(8192 // tokens, 1))
        if not torch.cpu._is_avx512_bf16_supported():
            return Hardware("cpu", torch.float32, "sdpa", 1)  # Larger batches were no faster.
        # Plain products beat the fused attention in bfloat16, while they fit in the cache.
        attention = "eager" if tokens <= 1024 else "sdpa"
        return Hardware("cpu", torch.bfloat16, attention, max(1024 // tokens, 1))


class PatchTokens:
    """From square RGB pictures to a byte vector for each patch, row by row.

    Parameters
    ----------
    network : a transformers model, whose last hidden states end with the patch tokens
    mean, deviation : of each colour in the network's training pictures, on a scale of 0 to 1
    """

    def __init__(
        self, network: Any, mean: Sequence[float], deviation: Sequence[float], hardware: Hardware
    ) -> None:
        self.batch = hardware.batch
        self._network = network.to(hardware.device).eval()
        self._hardware = hardware
        levels = 255 * torch.tensor([mean, deviation], device=hardware.device)
        self._mean, self._deviation = levels
        # The original ViT has to be asked to take other sizes. Its successors always do.
        fixed_size = network.config.model_type == "vit"
        self._options = {"interpolate_pos_encoding": True} if fixed_size else {}

    def __call__(self, pictures: Sequence[np.ndarray], blend: float = 0) -> np.ndarray:
        """Up to `batch` of (side, side, 3) in, and `uint8` (pictures, patches, dimensions) out.

        `blend` mixes the class token, which attends to the picture's subject, into every patch.
        """
        padded = np.zeros((self.batch, *pictures[0].shape), np.uint8)
        padded[: len(pictures)] = pictures
        patches = (padded.shape[1] // self._network.config.patch_size) ** 2
        with _one_thread(), torch.inference_mode():
            pixels = torch.from_numpy(padded).to(self._hardware.device)
            pixels = ((pixels - self._mean) / self._deviation).to(self._hardware.dtype)
            states = self._network(pixels.permute(0, 3, 1, 2), **self._options).last_hidden_state
            tokens = torch.nn.functional.normalize(states.float(), dim=-1)
            tokens = torch.lerp(tokens[:, -patches:], tokens[:, :1], blend)
            tokens = torch.nn.functional.normalize(tokens, dim=-1)
            levels = tokens * (_LEVELS * tokens.shape[-1] ** 0.5) + 128
            return levels.round().clamp(0, 255).to(torch.uint8)[: len(pictures)].cpu().numpy()


@contextmanager
def _one_thread() -> Iterator[None]:
    """A worker has one core, and sums depend on the number of threads."""
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(_USERS_THREADS)
