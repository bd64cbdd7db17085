"""torchdiffeq's functions on Saltus's engine, and `solve` for batches in which each trajectory has its own events."""

from ._batch import Event, Solution, solve
from ._odeint import odeint, odeint_adjoint, odeint_dense, odeint_event
from ._state import CallbackWarning, SolverError

__all__ = [
    "CallbackWarning",
    "Event",
    "Solution",
    "SolverError",
    "odeint",
    "odeint_adjoint",
    "odeint_dense",
    "odeint_event",
    "solve",
]
