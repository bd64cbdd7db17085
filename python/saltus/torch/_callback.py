"""Solutions that call back into Python at every evaluation."""

import bisect
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from ._state import SolverError
from ._stepping import Step, Stepper

Steps = Callable[[Tensor], Iterator[Step]]


def _sampled(steps: Iterator[Step], times: Sequence[Any]) -> Iterator[tuple[Step, Sequence[Any]]]:
    done = 1
    for step in steps:
        reached = bisect.bisect_right(times, step.end_time, done)
        yield step, times[done:reached]
        done = reached


def path(steps: Steps, y0: Tensor, times: Sequence[Any]) -> Tensor:
    return torch.cat([y0[None], *(step.at(own) for step, own in _sampled(steps(y0), times) if own)])


class Replayed(torch.autograd.Function):
    """The same path in little memory: only each step's start is kept, and its evaluations are done again going back."""

    @staticmethod
    def forward(ctx: Any, steps: Steps, times: list[float], y0: Tensor, *parameters: Tensor) -> Tensor:
        rows, ctx.starts, ctx.parameters = [y0[None]], [], parameters
        for step, own in _sampled(steps(y0.detach()), times):
            ctx.starts.append((step.stepper, step.t, step.end_time, step.y.detach(), step.nudges, own))
            rows += [step.at(own)] if own else []
        return torch.cat(rows)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, slopes: Tensor) -> tuple[Tensor | None, ...]:
        carried, totals, end = (
            torch.zeros_like(slopes[0]),
            [torch.zeros_like(own) for own in ctx.parameters],
            len(slopes),
        )
        for stepper, t, end_time, y, nudges, own in reversed(ctx.starts):
            with torch.enable_grad():
                step = Step(stepper, t, end_time, y.detach().requires_grad_(), None, nudges)
                outputs = [step.end, *([step.at(own)] if own else [])]
                seeds = [carried, slopes[end - len(own) : end]][: len(outputs)]
                carried, *parts = torch.autograd.grad(
                    outputs, [step.y, *ctx.parameters], seeds, retain_graph=True, allow_unused=True
                )
            totals, end = (
                [total if part is None else total + part for total, part in zip(totals, parts)],
                end - len(own),
            )
        return None, None, carried + slopes[0], *totals


def _root(value: Callable[[float], float], low: float, high: float, ends: list[float]) -> float:
    """The Illinois method, for a value that is positive before the root and not after it."""
    last = None
    for _ in range(100):
        guess = low + (high - low) * ends[0] / (ends[0] - ends[1])
        if not low < guess < high:
            break
        found = value(guess)
        side = int(found <= 0)
        if abs(found) <= 4e-16 * (ends[0] - ends[1]):
            return guess
        low, high = (low, guess) if side else (guess, high)
        ends[side], ends[1 - side], last = found, ends[1 - side] * (0.5 if side == last else 1), side
    return low if ends[0] < -ends[1] else high


def first_crossing(
    steps: Iterator[Step],
    guards: Callable[[Any, Tensor], Tensor],
    sides: list[float],
    on_step: Callable[[Step, float], None],
) -> tuple[Step, float, int] | None:
    """The step, the time and the guard of the first change of side. `on_step` is told how far each step holds."""
    for step in steps:
        with torch.no_grad():
            ends = guards(step.end_time, step.end).tolist()
        crossed = [index for index, (side, end) in enumerate(zip(sides, ends)) if side * end <= 0 and side]
        if crossed:
            # The evaluations that dense output needs must be made with gradients on.
            step.at([step.t])

        def located(index: int) -> tuple[float, int]:
            def value(t: float) -> float:
                return sides[index] * float(guards(t, step.at([t])[0])[index])

            with torch.no_grad():
                after = sides[index] * ends[index]
                before = value(step.t)
                return _root(
                    value, step.t, step.end_time, [before if before > -1e-6 * after else 1e-300 - after, after]
                ), index

        time, index = min(map(located, crossed), default=(step.end_time, -1))
        on_step(step, time)
        if crossed:
            return step, time, index
    return None


def moved(stepper: Stepper, guard: Callable[[Any, Tensor], Tensor], step: Step, time: float) -> tuple[Tensor, Tensor]:
    """An event's time and state, whose derivatives are those of the implicit function."""
    y, t = step.at([time])[0], torch.tensor(time, dtype=torch.float64, device=step.y.device)
    value = guard(time, y)
    if not (value.requires_grad and torch.is_grad_enabled()):
        return t, y
    rate, free = stepper.field(time, y.detach()).detach(), [t.clone().requires_grad_(), y.detach().requires_grad_()]
    in_time, in_state = torch.autograd.grad(
        guard(*free), free, allow_unused=True, materialize_grads=True, retain_graph=True
    )
    delay = (value.detach() - value) / (in_time + (in_state.conj() * rate).real.sum())
    return t + delay, y + rate * delay.to(stepper.y0.real.dtype)


def from_moving_start(stepper: Stepper, t: Tensor, y: Tensor) -> Tensor:
    """The state at the value of `t`, as it is to depend on a start that moves."""
    if not (t.requires_grad and torch.is_grad_enabled()):
        return y
    return y - stepper.field(float(t.detach()), y.detach()).detach() * (t - t.detach()).to(stepper.y0.real.dtype)


def until_event(
    stepper: Stepper, event_fn: Callable[..., Tensor], t0: Tensor, max_steps: float
) -> tuple[Tensor, Tensor]:
    """The rising time at which some value of `event_fn` first changes sign, and the joined state there."""

    def guards(t: Any, y: Tensor) -> Tensor:
        return event_fn(stepper.time(t), stepper.state.split(y)).reshape(-1)

    start, y0 = float(t0.detach()), from_moving_start(stepper, t0, stepper.y0)
    with torch.no_grad():
        sides = guards(start, y0).sign().tolist()
    if 0 in sides:
        return t0, stepper.y0
    if stepper.method.errors:
        steps = stepper.adaptive(start, math.inf, y0, max_steps)
    else:
        size = float(stepper.options["step_size"])
        steps = itertools.islice(stepper.fixed((start + size * k for k in itertools.count()), y0), int(max_steps))
    found = first_crossing(steps, guards, sides, lambda *_: None)
    if found is None:
        raise SolverError(f"event_fn did not reach zero in {max_steps} steps")
    return moved(stepper, lambda t, y: guards(t, y)[found[2]], found[0], found[1])
