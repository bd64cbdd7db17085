"""Runs traced functions in the engine, and hands their gradients to autograd."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import _native
from ._audit import Functions, audit
from ._record import Untraceable, play
from ._state import CallbackWarning, Function, State
from ._tape import FLOATS, PLAIN, Tape
from ._translate import Form, translate

MOST_PROGRAMS = 64
MOST_STEPS = 10_000_000
NUMPY = {torch.float32: np.float32, torch.float64: np.float64}

# For each record, its program, or why it has none.
_programs: dict[Any, _native.Program | str] = {}


def explain(reason: object) -> None:
    warnings.warn(f"the solver calls back into Python, as {reason}", CallbackWarning, stacklevel=4)


def _compile(tape: Tape, functions: Functions, form: Form) -> _native.Program | str:
    reasons = []
    for axis in form.axes:
        try:
            program = translate(tape, form, axis)
        # A rule that is given arguments it does not know fails in any of the usual ways.
        except (Untraceable, TypeError, ValueError, RuntimeError, IndexError) as reason:
            reasons.append(
                str(reason)
                if isinstance(reason, Untraceable)
                else f"an operation's arguments are not supported ({reason})"
            )
            continue
        try:
            audit(program, tape, functions, form, axis)
        except Untraceable as reason:
            return str(reason)
        return program
    return reasons[0]


class Call:
    """Functions that have been recorded and compiled. Making one raises Untraceable if they cannot be."""

    def __init__(self, state: State, time: float, functions: Functions, form: Form) -> None:
        dtype = state.parts[0].dtype
        if dtype not in FLOATS or not all(
            type(part) in PLAIN and part.is_cpu and part.dtype is dtype for part in state.parts
        ):
            raise Untraceable("its state is not all float32 or all float64, on the CPU")
        if torch._C._are_functorch_transforms_active() or torch.is_autocast_enabled("cpu"):
            raise Untraceable("it runs under torch.func or autocast")
        self.state, self.sign, self.tape = state, form.sign, Tape(state, time * form.sign)
        self.results = self.tape.record(functions)
        self.tensors = [*state.parts, *self.tape.captured]
        # Other code with the same record needs an audit of its own.
        codes = [id(getattr(function, "__code__", type(function))) for function, _ in functions]
        key = (form, dtype, *codes, len(state.parts), *[tensor.shape for tensor in self.tensors], *self.tape.entries)
        program = _programs.get(key)
        if program is None:
            if len(_programs) >= MOST_PROGRAMS:
                _programs.pop(next(iter(_programs)), None)
            program = _programs[key] = _compile(self.tape, functions, form)
        if isinstance(program, str):
            raise Untraceable(program)
        self.program = program
        self.again: Callable[[Function, State], Any] | None = None

    def solve(self, times: list[float], step: float, max_steps: int, t0: Tensor | None = None) -> None:
        """Leaves the `run`, and its first `failure` if it has one. `t0` is the start's time, if that may move."""
        self.t0, self.rows = t0, len(times)
        moving = self.tensors if t0 is None else [*self.tensors, t0]
        self.records = self.tape.is_differentiated and any([tensor.requires_grad for tensor in moving])
        arrays = [tensor.numpy(force=True) for tensor in self.tensors]
        self.run, self.path, self.failure = self.program.solve(
            arrays, self.tape.floats, times, step, max_steps, self.records
        )

    def outputs(self, times_shape: tuple[int, ...] | None = None, times_type: Any = None) -> Sequence[Tensor]:
        """The state's tensors at all times; then, in a given shape, the last and the events' times, or the last."""
        path, outputs = self.path.astype(NUMPY[self.tensors[0].dtype], copy=False), []
        for part in self.state.parts:
            size = self.rows * part.numel()
            outputs.append(torch.from_numpy(path[:size].reshape(self.rows, *part.shape)))
            path = path[size:]
        if times_shape is not None:
            times = self.run.times()[: None if times_shape else 1]
            times = times if self.sign > 0 else -times
            outputs.append(
                torch.from_numpy(times.astype(NUMPY.get(times_type, np.float64), copy=False).reshape(times_shape))
            )
        del self.path, self.results
        return _Solved.apply(self, outputs, self.t0, *self.tensors) if self.records else outputs


class _Solved(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: Call, outputs: list[Tensor], t0: Tensor | None, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.call = call
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *slopes: Tensor) -> tuple[Tensor | None, ...]:
        call, count = ctx.call, len(ctx.call.state.parts)
        if torch.is_grad_enabled():
            return None, None, None, *_differentiable(call, slopes)
        arrays = [slope.numpy(force=True) for slope in slopes]
        flat = call.run.backward(
            arrays[:count], arrays[count:] if call.sign > 0 else [np.asarray(-own) for own in arrays[count:]]
        )
        start = torch.from_numpy((call.sign * flat[-1:]).reshape(call.t0.shape)) if ctx.needs_input_grad[2] else None
        gradients, first = [None, None, start], 0
        for tensor, is_needed in zip(call.tensors, ctx.needs_input_grad[3:]):
            end = first + tensor.numel()
            gradients.append(torch.from_numpy(flat[first:end].reshape(tensor.shape)) if is_needed else None)
            first = end
        return tuple(gradients)


def _differentiable(call: Call, slopes: Sequence[Tensor]) -> list[Tensor | None]:
    """The gradient as a graph of PyTorch's, for `create_graph`: the record is solved again by calling back."""
    if call.again is None:
        raise RuntimeError("saltus.torch has no second derivatives through events")
    # Views stand in for the inputs, as one of those may have been computed from another.
    tensors, count = [tensor.view_as(tensor) for tensor in call.tensors], len(call.state.parts)

    def field(t: Tensor, y: Any) -> Any:
        def inputs() -> list[Tensor]:
            return [t, *(part.clone() for part in call.state.unpack(y, "y0"))]

        played = play(
            call.tape.entries, inputs, tensors[count:], call.tape.floats, lambda f, args, kwargs: f(*args, **kwargs)
        )
        return call.state.pack(next(played))

    path = call.again(field, State(call.state.pack(tensors[:count])))
    found = iter(
        torch.autograd.grad(
            path, [own for own in tensors if own.requires_grad], slopes, create_graph=True, allow_unused=True
        )
    )
    return [next(found) if tensor.requires_grad else None for tensor in tensors]
