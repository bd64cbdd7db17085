"""A state, which is a tensor or a tuple of them, and what both ways of solving share."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

Function = Callable[[Tensor, Any], Any]


class SolverError(RuntimeError, AssertionError):
    """A solution could not be followed to its end. torchdiffeq raises an AssertionError there."""


class CallbackWarning(UserWarning):
    """Says why a call was not compiled. It is silent unless a filter asks for it."""


warnings.filterwarnings("ignore", category=CallbackWarning, append=True)


class State:
    def __init__(self, y0: Any) -> None:
        self.is_tuple = not isinstance(y0, Tensor)
        if self.is_tuple and not (isinstance(y0, tuple) and y0 and all(isinstance(part, Tensor) for part in y0)):
            raise TypeError(f"y0 must be a tensor or a tuple of tensors, not {type(y0).__name__}")
        self.parts: tuple[Tensor, ...] = y0 if self.is_tuple else (y0,)
        if not any(part.is_floating_point() or part.is_complex() for part in self.parts):
            raise TypeError(f"y0 must be of a floating type, not {self.parts[0].dtype}")

    def pack(self, parts: Sequence[Any]) -> Any:
        """In the form of `y0`."""
        return tuple(parts) if self.is_tuple else parts[0]

    def unpack(self, value: Any, source: str) -> Sequence[Tensor]:
        """What a function gave, as one tensor for each of the state's."""
        parts = value if self.is_tuple else (value,)
        if len(parts) != len(self.parts) or not all(isinstance(part, Tensor) for part in parts):
            raise ValueError(f"{source} must return {self.pack(['a tensor'] * len(self.parts))} like y0")
        return [
            part if part.shape == own.shape else _shaped(part, own.shape, source)
            for part, own in zip(parts, self.parts)
        ]

    def join(self, parts: Sequence[Tensor]) -> Tensor:
        return torch.cat([part.reshape(-1) for part in parts]) if self.is_tuple else parts[0]

    def split(self, joined: Tensor) -> Any:
        """From what `join` gave, with any axes before it."""
        if not self.is_tuple:
            return joined
        pieces = joined.split([part.numel() for part in self.parts], -1)
        return tuple(piece.reshape(joined.shape[:-1] + part.shape) for piece, part in zip(pieces, self.parts))


def _shaped(part: Tensor, shape: torch.Size, source: str) -> Tensor:
    if part.numel() == shape.numel():
        return part.reshape(shape)
    try:
        return part.expand(shape)
    except RuntimeError:
        raise ValueError(f"{source} returned the shape {tuple(part.shape)} for a y0 of {tuple(shape)}") from None


def rising(t: Any) -> tuple[list[float], float]:
    """The times, each multiplied by the sign that makes them rise, and that sign."""
    if not isinstance(t, Tensor) or not t.is_floating_point():
        raise TypeError(f"t must be a tensor of a floating type, not {getattr(t, 'dtype', type(t).__name__)}")
    times = t.tolist()
    if t.ndim != 1 or not times:
        raise ValueError(f"t must have one axis and at least one time, and has the shape {tuple(t.shape)}")
    sign = -1.0 if times[0] > times[-1] else 1.0
    times = times if sign > 0 else [-time for time in times]
    if not (all(map(float.__lt__, times, times[1:])) and math.isfinite(times[-1] - times[0])):
        raise ValueError("t must be finite, and strictly increasing or decreasing")
    return times, sign


def check_tolerances(rtol: Any, atol: Any) -> bool:
    """Says whether both are plain numbers."""
    for name, value in (("rtol", rtol), ("atol", atol)):
        if isinstance(value, int | float) and not 0 <= value < math.inf:
            raise ValueError(f"{name} must be zero or positive, not {value}")
    return isinstance(rtol, int | float) and isinstance(atol, int | float)
