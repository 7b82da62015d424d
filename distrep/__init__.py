"""Classify pictures and videos, and locate the evidence, from class labels alone."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from distrep.anchors.index import AnchorIndex as AnchorIndex
    from distrep.api import open_run as open_run
    from distrep.api import run as run
    from distrep.encoding.em import mixture_weights as mixture_weights
    from distrep.errors import DistrepError as DistrepError
    from distrep.errors import InputError as InputError
    from distrep.estimators.encoder import AnchorEncoder as AnchorEncoder
    from distrep.estimators.intersection import IntersectionSVC as IntersectionSVC
    from distrep.estimators.latent import LatentWindowClassifier as LatentWindowClassifier
    from distrep.features.cuboids import Cuboids as Cuboids
    from distrep.features.described import Described as Described
    from distrep.features.flow import FlowHistograms as FlowHistograms
    from distrep.features.harris import HarrisPoints as HarrisPoints
    from distrep.features.sift import DenseSift as DenseSift
    from distrep.predictor import load as load
    from distrep.sweeps import sweep as sweep

# Names are imported on first use, so that `distrep --help` loads no numba, Dask or Zarr.
_HOMES = {
    "AnchorEncoder": "estimators.encoder",
    "AnchorIndex": "anchors.index",
    "Cuboids": "features.cuboids",
    "DenseSift": "features.sift",
    "Described": "features.described",
    "DistrepError": "errors",
    "FlowHistograms": "features.flow",
    "HarrisPoints": "features.harris",
    "InputError": "errors",
    "IntersectionSVC": "estimators.intersection",
    "LatentWindowClassifier": "estimators.latent",
    "load": "predictor",
    "mixture_weights": "encoding.em",
    "open_run": "api",
    "run": "api",
    "sweep": "sweeps",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'distrep' has no attribute {name!r}")
    return getattr(import_module(f"distrep.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
