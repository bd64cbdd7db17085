"""Checks, once for each program, what its record cannot show."""

import gc
import pickle
import random
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from .. import _native
from ._record import Untraceable
from ._state import Function, State
from ._tape import Symbol, Tape
from ._translate import Form, by_lane

Functions = Sequence[tuple[Function, str]]


class _Watch(TorchDispatchMode):
    """Sees the state's values being read past the tape, as constructors such as `torch.tensor(t)` read them."""

    def __init__(self, tape: Tape) -> None:
        super().__init__()
        self.tape, self.has_leaked = tape, False

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # Otherwise the first use imports PyTorch's compiler, which takes seconds.
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_creation = func.__name__.startswith("new_")
        if not self.tape.is_applying and not is_creation:
            self.has_leaked |= any(type(arg) is Symbol for arg in args)
        with torch._C.DisableTorchFunction():
            return func(*args, **(kwargs or {}))


def _generators(device: torch.device) -> Any:
    states = [torch.get_rng_state(), *([torch.cuda.get_rng_state(device)] if device.type == "cuda" else [])]
    return random.getstate(), pickle.dumps(np.random.get_state()), [state.numpy().tobytes() for state in states]


def _evaluate(tape: Tape, functions: Functions, axis: int | None) -> list[Tensor]:
    """What the functions give, if they do nothing else that a solution depends on."""
    before = _generators(tape.device)
    with _Watch(tape) as watch:
        rows = [by_lane(result, axis).clone() for result in tape.record(functions)]
    if _generators(tape.device) != before:
        raise Untraceable("it is random, and would not give the same values twice")
    if watch.has_leaked:
        raise Untraceable("it makes a new tensor from the value of t or y")
    symbols = [weakref.ref(symbol) for symbol in tape.symbols]
    tape.symbols.clear()
    if any(symbol() is not None for symbol in symbols):
        gc.collect()
    if any(symbol() is not None for symbol in symbols):
        raise Untraceable("it keeps a tensor that depends on t or y")
    return rows


def audit(program: _native.Program, tape: Tape, functions: Functions, form: Form, axis: int | None) -> None:
    """Runs the functions under watch at another point, and compares the program with them there."""
    generator, time = torch.Generator("cpu").manual_seed(0), tape.time + 0.013 * form.sign
    with torch.no_grad():
        nudged = [
            part
            + 0.02
            * (part.abs() + 0.1)
            * torch.rand(part.shape, generator=generator, dtype=part.dtype, device="cpu").to(part.device)
            for part in tape.state.parts
        ]
        time = float(torch.tensor(time, dtype=nudged[0].dtype))
        wanted = _evaluate(Tape(State(tape.state.pack(nudged)), time), functions, axis)
    wanted[0] = wanted[0] * form.sign
    arrays = [tensor.numpy(force=True) for tensor in [*nudged, *tape.captured]]
    tolerance = 1e-9 if all(array.dtype == np.float64 for array in arrays) else 1e-4
    for lane in {0, len(wanted[0]) - 1}:
        found = iter(program.evaluate(arrays, tape.floats, time * form.sign, lane))
        for rows in wanted:
            own, exact = next(found), rows[lane].numpy(force=True)
            while len(own) < len(exact):
                own += next(found)
            size = np.abs(exact[np.isfinite(exact)]).max(initial=0) + 1e-3
            if not np.allclose(own[: len(exact)], exact, 0, tolerance * size, equal_nan=True):
                raise Untraceable("it does not give the same values twice, or does something that tracing cannot see")
