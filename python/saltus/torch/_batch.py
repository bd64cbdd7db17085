"""Batches in which each trajectory has its own steps and events."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from . import _callback
from ._compiled import MOST_STEPS, Call, explain
from ._odeint import ADAPTIVE
from ._record import Untraceable
from ._state import Function, SolverError, State, check_tolerances, rising
from ._stepping import FIRST_SHARE, Step, Stepper
from ._translate import Form, Trigger, by_lane

# Calling back cannot bring a trajectory to rest, so impacts that accumulate end it.
MOST_CALLED_BACK_EVENTS = 10_000


@dataclasses.dataclass(frozen=True)
class Event:
    """It fires where `when(t, y)`, one number for each trajectory, crosses zero in the `direction`. `update(t, y)`
    gives the state after it. `stop` ends a trajectory there: at once if it is True, or at that firing if a number."""

    when: Function
    update: Function | None = None
    direction: Literal["rising", "falling", "both"] = "both"
    stop: bool | int = False

    def __post_init__(self) -> None:
        if self.direction not in ("rising", "falling", "both"):
            raise ValueError(f"direction must be rising, falling or both, not {self.direction!r}")
        if not isinstance(self.stop, int) or self.stop < 0:
            raise ValueError(f"stop must be True, False or a number of firings, not {self.stop!r}")


@dataclasses.dataclass(frozen=True)
class Solution:
    states: Any
    """[time, trajectory, …], in the form of `y0`. A trajectory that has ended stays as it ended."""
    end_times: Tensor
    """[trajectory]"""
    event_times: Tensor
    """[trajectory, event], filled up with NaN."""
    event_kinds: Tensor
    """[trajectory, event]: the index in `events`, filled up with −1."""
    status: list[str]
    """For each trajectory: ok, stopped, or why it failed."""


def solve(
    func: Function,
    y0: Any,
    t: Tensor,
    *,
    events: Event | Sequence[Event] = (),
    invariants: Callable[[Any], Tensor] | None = None,
    rtol: float = 1e-7,
    atol: float = 1e-9,
    method: str = "dopri5",
    max_steps: int = MOST_STEPS,
    strict: bool = True,
) -> Solution:
    """Solves a batch, the first axis of `y0`, through its events. All the functions take the whole batch.

    Each trajectory is projected onto its own values of `invariants(y)`. One that fails raises a SolverError, unless
    `strict` is False, when it gets its `status` and leaves the others whole.
    """
    (times, sign), state, events = rising(t), State(y0), [events] if isinstance(events, Event) else list(events)
    if method not in ADAPTIVE or not check_tolerances(rtol, atol) or sign < 0:
        raise ValueError(f"method must be one of {', '.join(ADAPTIVE)}; rtol and atol numbers; and t must rise")
    if any(part.ndim == 0 or len(part) != len(state.parts[0]) or part.numel() == 0 for part in state.parts):
        raise ValueError(
            f"y0 must have the batch as its first axis, and has the shapes {[tuple(p.shape) for p in state.parts]}"
        )
    if t.requires_grad and torch.is_grad_enabled():
        raise ValueError("t cannot have gradients in solve; stop at a moving time with an Event")
    lanes, functions = len(state.parts[0]), [(func, "func")]
    for event in events:
        functions += [(_one_each(event.when, lanes), ""), *([(event.update, "update")] if event.update else [])]
    functions += [(lambda _, y: invariants(y).reshape(lanes, -1), "")] if invariants else []
    triggers = tuple(Trigger(event.direction, event.update is not None, int(event.stop) or None) for event in events)
    try:
        call = Call(
            state, times[0], functions, Form(ADAPTIVE[method], (rtol, atol), 1.0, (0,), triggers, bool(invariants))
        )
    except Untraceable as reason:
        if invariants:
            raise ValueError(f"invariants need functions that can be compiled, and one cannot, as {reason}") from None
        explain(reason)
        return _one_by_one(func, state, t, events, (ADAPTIVE[method], (rtol, atol), max_steps), strict)
    call.solve(times, FIRST_SHARE * (times[-1] - times[0]), max_steps)
    if call.failure and strict:
        lane, _, cause, time = call.failure
        raise SolverError(f"trajectory {lane} ends at t = {time}: {cause.replace('--max-steps', 'max_steps')}")
    *parts, clock = call.outputs((lanes, -1), t.dtype)
    kinds = call.run.kinds().reshape(lanes, clock.shape[1] - 1)
    return Solution(state.pack(parts), clock[:, 0], clock[:, 1:], kinds, call.run.statuses())


def _one_each(when: Function, lanes: int) -> Function:
    def guard(t: Tensor, y: Any) -> Tensor:
        value = when(t, y)
        if not isinstance(value, Tensor) or value.numel() not in (1, lanes):
            raise ValueError(f"when must return a tensor with one number for each of the {lanes} trajectories")
        return value.reshape(-1).expand(lanes)

    return guard


class _Trajectory:
    """One of a batch, by calling back. The functions still get a whole batch, as they may hold data for each of it."""

    def __init__(
        self, func: Function, batch: State, lane: int, events: Sequence[Event], settings: tuple[Any, ...]
    ) -> None:
        self.batch, self.lane, self.events, self.max_steps = batch, lane, events, settings[2]
        own = State(by_lane(batch.parts, 0)[lane])
        self.stepper = Stepper(lambda t, y: self.of_state(func, "func", t, y), own, 1.0, settings[0], settings[1], {})
        self.rows, self.fired = [self.stepper.y0], list[tuple[Tensor, int]]()

    def spread(self, y: Tensor) -> Any:
        pieces = y.split([part[0].numel() for part in self.batch.parts])
        return self.batch.pack(
            [piece.reshape(part.shape[1:]).expand(part.shape).clone() for piece, part in zip(pieces, self.batch.parts)]
        )

    def of_state(self, function: Function, name: str, t: Tensor, y: Tensor) -> Tensor:
        return by_lane(self.batch.unpack(function(t, self.spread(y)), name), 0)[self.lane]

    def guards(self, t: Any, y: Tensor) -> Tensor:
        values = [
            _one_each(event.when, len(self.batch.parts[0]))(self.stepper.time(t), self.spread(y))
            for event in self.events
        ]
        return torch.stack([value[self.lane] for value in values]) if values else y[:0]

    @torch.no_grad()
    def sides(self, t: float, y: Tensor, span: float) -> list[float]:
        """Those of a moment later, as the trajectory may be on a guard."""
        moment = span * torch.finfo(y.dtype).eps ** 0.6
        return list(self.guards(t + moment, y + moment * self.stepper.field(t, y)).sign().tolist())

    def follow(self, times: list[float]) -> str:
        self.time, self.end = torch.tensor(times[0], dtype=torch.float64), self.stepper.y0

        def sample(step: Step, reached: float) -> None:
            if own := [time for time in times[len(self.rows) :] if time <= reached]:
                self.rows += step.at(own)
            self.time, self.end = torch.tensor(step.end_time, dtype=torch.float64), step.end

        for _ in range(MOST_CALLED_BACK_EVENTS):
            start, y = float(self.time.detach()), _callback.from_moving_start(self.stepper, self.time, self.end)
            sides = [side or 1.0 for side in self.sides(start, y, times[-1] - times[0])]
            found = _callback.first_crossing(
                self.stepper.adaptive(start, times[-1], y, self.max_steps), self.guards, sides, sample
            )
            if found is None:
                return "ok"
            index, event = found[2], self.events[found[2]]
            self.time, self.end = _callback.moved(
                self.stepper, lambda t, y: self.guards(t, y)[index], found[0], found[1]
            )
            if event.direction != ("rising" if sides[index] > 0 else "falling"):
                if self.fired and self.fired[-1][1] == index and found[1] - start < 1e-5 * (times[-1] - times[0]):
                    break
                self.fired.append((self.time, index))
                if event.update:
                    self.end = self.of_state(event.update, "update", self.stepper.time(self.time), self.end)
                if event.stop == sum(kind == index for _, kind in self.fired):
                    return "stopped"
        raise SolverError(f"trajectory {self.lane} has events without end near t = {float(self.time.detach())}")


def _one_by_one(
    func: Function, state: State, t: Tensor, events: Sequence[Event], settings: tuple[Any, ...], strict: bool
) -> Solution:
    times, runs, statuses = t.tolist(), [], []
    for lane in range(len(state.parts[0])):
        runs.append(_Trajectory(func, state, lane, events, settings))
        try:
            statuses.append(runs[-1].follow(times))
        except SolverError:
            if strict:
                raise
            statuses.append("failed")
    rows = torch.stack([torch.stack(run.rows + [run.end] * (len(times) - len(run.rows))) for run in runs], 1)
    pieces = rows.split([part[0].numel() for part in state.parts], -1)
    clock = pad_sequence(
        [torch.stack([run.time, *(time for time, _ in run.fired)]).to(t) for run in runs], True, torch.nan
    )
    kinds = pad_sequence([torch.tensor([0, *(kind for _, kind in run.fired)]) for run in runs], True, -1)[:, 1:]
    parts = [piece.reshape(len(times), *part.shape) for piece, part in zip(pieces, state.parts)]
    return Solution(state.pack(parts), clock[:, 0], clock[:, 1:], kinds, statuses)
