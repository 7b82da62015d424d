"""`distrep.sweep`: the main job under many settings, with a table and a plot of the results."""

from distrep.sweeps.running import sweep
from distrep.sweeps.table import Sweep

__all__ = ["Sweep", "sweep"]
