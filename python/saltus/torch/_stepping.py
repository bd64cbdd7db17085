"""Runge-Kutta steps on PyTorch's tensors, for what cannot be compiled. The coefficients are the engine's."""

import functools
import json
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import _native
from ._state import Function, SolverError, State

CALLBACKS = ("callback_step", "callback_accept_step", "callback_reject_step")
FIRST_SHARE = 0.02


class Method:
    def __init__(self, name: str) -> None:
        tableau = json.loads(_native.tableau(name))
        self.order, self.weights, self.errors = tableau["order"], tableau["weights"], tableau["errors"]
        self.stages, self.dense_stages = tableau["stages"], tableau["dense_stages"]
        # The rows of the dense output, in the slopes: those of the cubic through the step's ends, and the method's own.
        end = len(self.weights)
        unit, total = np.eye(end + 1 + len(self.dense_stages)), np.pad(self.weights, (0, 1 + len(self.dense_stages)))
        self.dense = np.array([total, unit[0] - total, 2 * total - unit[0] - unit[end], *tableau["dense"]])


method_named = functools.cache(Method)


def _combined(base: Tensor | None, weights: Sequence[float], slopes: Sequence[Tensor], size: float | Tensor) -> Tensor:
    if isinstance(size, Tensor):
        return base + size.to(slopes[0].real.dtype) * _combined(None, weights, slopes, 1.0)  # type: ignore[operator]
    for weight, slope in zip(weights, slopes):
        if weight:
            base = slope * (weight * size) if base is None else torch.add(base, slope, alpha=weight * size)
    return slopes[0] * 0 if base is None else base


def _root_mean_square(values: Tensor) -> Tensor:
    return torch.linalg.vector_norm(values) / math.sqrt(max(values.numel(), 1))


class Step:
    """With `nudges`, its first and its last evaluations are just within it, for a flow that jumps at its ends."""

    def __init__(
        self, stepper: "Stepper", t: Any, end_time: Any, y: Tensor, slope: Tensor | None, nudges: tuple[bool, bool]
    ) -> None:
        self.stepper, self.t, self.end_time, self.size, self.y, self.nudges = (
            stepper,
            t,
            end_time,
            end_time - t,
            y,
            nudges,
        )
        self.slopes = [stepper.field(t, y, nudges[0]) if slope is None else slope]
        self.add_stages(stepper.method.stages)
        self.end = _combined(y, stepper.method.weights, self.slopes, self.size)

    def add_stages(self, rows: list[list[float]]) -> None:
        for row in rows:
            is_last = abs(sum(row) - 1) < 1e-12
            t, y = (
                self.end_time if is_last else self.t + sum(row) * self.size,
                _combined(self.y, row, self.slopes, self.size),
            )
            self.slopes.append(self.stepper.field(t, y, -(is_last and self.nudges[1])))

    def end_slope(self) -> Tensor:
        if len(self.slopes) == len(self.stepper.method.weights):
            self.slopes.append(self.stepper.field(self.end_time, self.end, -self.nudges[1]))
        return self.slopes[len(self.stepper.method.weights)]

    def error(self, measure: Callable[[Tensor], Any]) -> float:
        method = self.stepper.method
        if len(method.errors[0]) > len(self.slopes):
            self.end_slope()
        with torch.no_grad():
            fine, *coarse = (float(measure(_combined(None, row, self.slopes, self.size))) for row in method.errors)
        return fine * fine / math.hypot(fine, 0.1 * coarse[0]) if coarse and fine else fine

    def at(self, times: Sequence[Any]) -> Tensor:
        """The states at some times within the step."""
        method, is_linear = self.stepper.method, self.stepper.is_linear
        if len(times) == 1 and times[0] == self.end_time:
            return self.end[None]
        if not is_linear and len(self.slopes) < method.dense.shape[1]:
            self.end_slope()
            self.add_stages(method.dense_stages)
        rows = torch.from_numpy(method.dense[: 1 if is_linear else None, : len(self.slopes)])
        clock = (
            torch.stack(list(times)).cpu() if isinstance(times[0], Tensor) else torch.tensor(times, dtype=torch.float64)
        )
        share = ((clock - self.t) / self.size).double()
        factors = torch.stack([share, 1 - share] * 4, 1)[:, : len(rows)].cumprod(1)
        return self.y + torch.tensordot((factors @ rows * self.size).to(self.y), torch.stack(self.slopes), 1)


class Stepper:
    """Steps a joined state through rising times. Its options are torchdiffeq's."""

    def __init__(
        self,
        func: Function,
        state: State,
        sign: float,
        method: str,
        tolerances: tuple[Any, Any],
        options: dict[str, Any],
    ) -> None:
        self.func, self.state, self.sign, self.method, self.options = func, state, sign, method_named(method), options
        self.y0 = state.join(state.parts)
        if not bool(torch.isfinite(self.y0).all()):
            raise ValueError("y0 must be finite numbers")
        self.rtol, self.atol = (self.spread(name, value) for name, value in zip(("rtol", "atol"), tolerances))
        self.is_linear = not self.method.errors and options.get("interp", "linear") == "linear"
        self.clock = {"dtype": self.y0.real.dtype, "device": self.y0.device}
        self.callbacks = [getattr(func, name, None) for name in CALLBACKS]
        self.is_differentiated = torch.is_grad_enabled()
        self.probe: Tensor | None = None

    def spread(self, name: str, tolerance: Any) -> Any:
        if isinstance(tolerance, int | float):
            return tolerance
        if not self.state.is_tuple or not isinstance(tolerance, tuple | list) and np.ndim(tolerance) == 0:
            return torch.as_tensor(tolerance, device=self.y0.device)
        if len(tolerance) != len(self.state.parts):
            raise ValueError(f"{name} must have one entry for each tensor of y0")
        return self.state.join(
            [torch.as_tensor(own).to(part.device).expand(part.shape) for own, part in zip(tolerance, self.state.parts)]
        )

    def time(self, t: Any) -> Tensor:
        """As the user's functions see it."""
        return (
            (self.sign * t).to(**self.clock) if isinstance(t, Tensor) else torch.full((), self.sign * t, **self.clock)
        )  # type: ignore[call-overload]

    def field(self, t: Any, y: Tensor, nudge: int = 0) -> Tensor:
        time = self.time(t)
        if nudge:
            time = time + (torch.nextafter(time, time + self.sign * nudge) - time).detach()
        rate = self.state.join(self.state.unpack(self.func(time, self.state.split(y)), "func"))
        rate = rate if rate.dtype is y.dtype else rate.to(y.dtype)
        return rate if self.sign > 0 else -rate

    def tell(self, which: int, t: Any, y: Tensor, size: Any) -> None:
        if callback := self.callbacks[which]:
            callback(self.time(t), self.state.split(y), torch.as_tensor(size))

    def norm(self, scaled: Tensor) -> Any:
        if "norm" in self.options:
            return self.options["norm"](self.state.split(scaled))
        return (
            max(map(_root_mean_square, self.state.split(scaled))) if self.state.is_tuple else _root_mean_square(scaled)
        )

    def fixed(self, grid: Iterator[Any], y: Tensor) -> Iterator[Step]:
        t, nudges = next(grid), bool(self.options.get("perturb"))
        for end_time in grid:
            self.tell(0, t, y, end_time - t)
            step = Step(self, t, end_time, y, None, (nudges, nudges))
            yield step
            t, y = end_time, step.end

    def judge(self, step: Step) -> float:
        """The step's error, in tolerances."""
        y, end = step.y.detach(), step.end.detach()
        tolerance = torch.maximum(y.abs(), end.abs()) * self.rtol + self.atol
        error = step.error(lambda values: self.norm(values / tolerance))
        if error < 1e-3 and self.is_differentiated and float(self.norm((end - y) / tolerance)) < 10:
            return max(error, self.instability(step))
        return error

    @torch.no_grad()
    def instability(self, step: Step) -> float:
        """At rest the error says nothing, and growing steps would ruin the gradient. A neighbour's shows it."""
        reach = 1e-3 * (float(step.y.abs().max()) or 1)
        if self.probe is None or not float(self.probe.abs().max()) > 0:
            self.probe = (
                (1.5 + torch.arange(step.y.numel(), device=step.y.device).sin()).reshape(step.y.shape).to(step.y)
            )
        offset = self.probe * (reach / self.probe.abs().max())
        neighbour = Step(self, step.t, step.end_time, step.y + offset, None, step.nudges)
        share = max(10 * float(torch.as_tensor(self.rtol).min()), 1e3 * torch.finfo(step.y.dtype).eps)
        error = neighbour.error(_root_mean_square) / (share * float(_root_mean_square(offset)))
        self.probe = neighbour.end - step.end if error <= 1 else offset
        return 0.0 if math.isnan(error) else error

    def adaptive(self, t: float, last: float, y: Tensor, max_steps: float) -> Iterator[Step]:
        def setting(name: str, default: float) -> float:
            return default if self.options.get(name) is None else float(self.options[name])

        def listed(name: str) -> set[float]:
            return (
                set()
                if self.options.get(name) is None
                else {self.sign * time for time in torch.as_tensor(self.options[name], dtype=torch.float64).tolist()}
            )

        least, most, jumps = setting("min_step", 0), setting("max_step", math.inf), listed("jump_t")
        stops = sorted((time for time in jumps | listed("step_t") | {last} if t < time <= last), reverse=True)
        size, slope, attempts = setting("first_step", FIRST_SHARE * (last - t if last < math.inf else 0.5)), None, 0
        while stops:
            size, attempts = min(max(size, least), most), attempts + 1
            if attempts > max_steps or not 4 * math.ulp(t) < size < 1e300:
                reason = "max_num_steps exceeded" if attempts > max_steps else "the step underflows or has no bound"
                raise SolverError(f"the solution ends at t = {self.sign * t}: {reason}")
            end_time = min(t + size, stops[-1])
            self.tell(0, t, y, end_time - t)
            step = Step(self, t, end_time, y, slope, (t in jumps, end_time in jumps))
            error = self.judge(step)
            ideal = (
                setting("safety", 0.9) * error ** (-1 / self.method.order)
                if 0 < error < math.inf
                else 0
                if error
                else math.inf
            )
            is_accepted = error <= 1 or size <= least
            self.tell(2 - is_accepted, t, y, step.size)
            growth = min(setting("ifactor", 10), max(ideal, 1 if is_accepted else setting("dfactor", 0.2)))
            size, slope = max(step.size * growth, size if is_accepted else 0), step.slopes[0]
            if is_accepted:
                yield step
                stops = stops[: len(stops) - (end_time == stops[-1])]
                t, y, slope = end_time, step.end, step.end_slope() if stops and end_time not in jumps else None
