"""Runs traced functions in the engine, and hands their gradients to autograd."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _native
from ._audit import Functions, audit
from ._record import Untraceable, play
from ._runs import CardProgram, CardRun, HostRun
from ._state import CallbackWarning, Function, State
from ._tape import FLOATS, PLAIN, Tape
from ._translate import Form, translate

MOST_PROGRAMS = 64
MOST_STEPS = 10_000_000
# The kinds of device whose tensors the engine solves on a card.
CARDS = {"cuda"}

# For each record, its program, or why it has none.
_programs: dict[Any, _native.Program | CardProgram | str] = {}


def explain(reason: object) -> None:
    warnings.warn(f"the solver calls back into Python, as {reason}", CallbackWarning, stacklevel=4)


def _compile(tape: Tape, functions: Functions, form: Form) -> _native.Program | CardProgram | str:
    reasons = []
    for axis in form.axes:
        try:
            with torch.device("cpu"):
                translation = translate(tape, form, axis)
        # A rule that is given arguments it does not know fails in any of the usual ways.
        except (Untraceable, TypeError, ValueError, RuntimeError, IndexError) as reason:
            reasons.append(
                str(reason)
                if isinstance(reason, Untraceable)
                else f"an operation's arguments are not supported ({reason})"
            )
            continue
        try:
            audit(translation.program, tape, functions, form, axis)
            return CardProgram(translation, tape.state.parts) if tape.device.type in CARDS else translation.program
        except Untraceable as reason:
            return str(reason)
    return reasons[0]


class Call:
    """Functions that have been recorded and compiled. Making one raises Untraceable if they cannot be."""

    def __init__(self, state: State, time: float, functions: Functions, form: Form) -> None:
        dtype, device = state.parts[0].dtype, state.parts[0].device
        if (
            dtype not in FLOATS
            or device.type not in ("cpu", "cuda")
            or not all(type(part) in PLAIN and part.device == device and part.dtype is dtype for part in state.parts)
        ):
            raise Untraceable("its state is not all float32 or all float64, on the CPU or on one CUDA card")
        if torch._C._are_functorch_transforms_active() or torch.is_autocast_enabled(device.type):
            raise Untraceable("it runs under torch.func or autocast")
        self.state, self.sign, self.tape = state, form.sign, Tape(state, time * form.sign)
        self.results = self.tape.record(functions)
        self.tensors = [*state.parts, *self.tape.captured]
        # Other code with the same record needs an audit of its own.
        codes = [id(getattr(function, "__code__", type(function))) for function, _ in functions]
        key = (
            form,
            dtype,
            device,
            *codes,
            len(state.parts),
            *[tensor.shape for tensor in self.tensors],
            *self.tape.entries,
        )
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
        self.t0 = t0
        moving = self.tensors if t0 is None else [*self.tensors, t0]
        self.records = self.tape.is_differentiated and any([tensor.requires_grad for tensor in moving])
        given = self.tensors, self.tape.floats, (times, step, max_steps), self.records
        self.run = (
            CardRun(self.program, *given) if isinstance(self.program, CardProgram) else HostRun(self.program, *given)
        )
        self.failure = self.run.failure

    def outputs(self, times_shape: tuple[int, ...] | None = None, times_type: Any = None) -> Sequence[Tensor]:
        """The state's tensors at all times; then, in a given shape, the last and the events' times, or the last."""
        outputs = self.run.path(self.state.parts)
        if times_shape is not None:
            outputs.append(self.run.times(times_shape, times_type, self.sign))
        del self.results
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
        flat = call.run.backward(slopes[:count], slopes[count:] if call.sign > 0 else [-own for own in slopes[count:]])
        start = (call.sign * flat[-1]).reshape(call.t0.shape).to(call.t0.device) if ctx.needs_input_grad[2] else None
        gradients, sizes = [None, None, start], [tensor.numel() for tensor in call.tensors]
        for tensor, own, is_needed in zip(call.tensors, flat[: sum(sizes)].split(sizes), ctx.needs_input_grad[3:]):
            gradients.append(own.view(tensor.shape).to(tensor.device) if is_needed else None)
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
