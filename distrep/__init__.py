"""Classify pictures and videos, and locate the evidence, from class labels alone."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from distrep.anchors.index import AnchorIndex as AnchorIndex
    from distrep.api import run as run
    from distrep.encoding.em import mixture_weights as mixture_weights
    from distrep.errors import DistrepError as DistrepError
    from distrep.errors import InputError as InputError
    from distrep.features.sift import DenseSift as DenseSift
    from distrep.predictor import load as load

# Names are imported on first use, so that `distrep --help` loads no numba, Dask or Zarr.
_HOMES = {
    "AnchorIndex": "anchors.index",
    "DenseSift": "features.sift",
    "DistrepError": "errors",
    "InputError": "errors",
    "AnchorEncoder": "estimators.encoder",
    "Cuboids": "features.cuboids",
    "Described": "features.described",
    "FlowHistograms": "features.flow",
    "HarrisPoints": "features.harris",
    "IntersectionSVC": "estimators.intersection",
    "LatentWindowClassifier": "estimators.latent",
    "sweep": "sweeps",
    "load": "predictor",
    "mixture_weights": "encoding.em",
    "run": "api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'distrep' has no attribute {name!r}")
    return getattr(import_module(f"distrep.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
