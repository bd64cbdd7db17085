"""Learns a dynamical system from its trajectories: how it flows, what it conserves, and where it jumps.

Keywords are the options of the `saltus` command, with `_` for `-`. `saltus.torch` has torchdiffeq's functions.
"""

from . import process
from ._model import Model, control, fit, load, simulate
from ._native import VERSION as __version__
from ._result import Result
from ._sweep import Table, sweep

__all__ = ["Model", "Result", "Table", "__version__", "control", "fit", "load", "process", "simulate", "sweep"]
