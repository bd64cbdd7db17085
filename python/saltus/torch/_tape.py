"""Records what a function does to the time and the state.

Every call is recorded anew, on real tensors, and the record is the key of the compiled program. So a changed attribute
or branch gives another key, and no trace can be stale. Whatever else the function reads is an input of the program.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import DisableTorchFunctionSubclass

from ._record import BOOL, CAPTURED, FLOAT, INDICES, INPUTS, LIST, OUTPUT, SLICE, SLOT, TUPLE, Untraceable, name_of
from ._rules import ARITHMETIC, CONVERSIONS, RULES
from ._state import Function, State

QUERIES = set(
    """shape size dim ndim ndimension numel nelement len dtype device layout is_cuda is_cpu is_floating_point is_complex
    is_sparse is_nested requires_grad is_contiguous stride hash new_tensor new_full new_empty""".split()
)
FLOATS = (torch.float32, torch.float64)
PLAIN = (Tensor, torch.nn.Parameter)
MOST_INDICES = 4096
MOST_OPERATIONS = 2000

_active = threading.local()


class Symbol(Tensor):
    """A tensor that depends on the time or the state. It is a plain tensor again once the recording ends."""

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        tape = getattr(_active, "tape", None)
        if tape is None:
            raise Untraceable("it works on another thread")
        with DisableTorchFunctionSubclass():
            return tape.apply(func, args, kwargs or {})


def _has_symbol(value: Any) -> bool:
    return type(value) is Symbol or isinstance(value, list | tuple) and any(map(_has_symbol, value))


class Tape:
    def __init__(self, state: State, time: float) -> None:
        self.state, self.time, self.device = state, time, state.parts[0].device
        self.entries: list[tuple[Any, ...]] = []
        self.captured: list[Tensor] = []
        self.floats: list[float] = []
        self.codes: dict[int, tuple[str, int]] = {}
        self.symbols: list[Tensor] = []
        # Whether the next function needs inputs of its own, as the last ones may have been changed.
        self.has_written, self.is_applying = True, False
        self.is_differentiated = torch.is_grad_enabled()

    def record(self, functions: Sequence[tuple[Function, str]]) -> list[Sequence[Tensor]]:
        """Calls each function, and gives what it returned. Those with a name must return a state."""
        if getattr(_active, "tape", None) is not None:
            raise Untraceable("it is called within another traced function")
        _active.tape, parts, is_tuple = self, self.state.parts, self.state.is_tuple
        results: list[Sequence[Tensor]] = []
        # PyTorch's threads would go on spinning after a large operation, and take cores from the engine's.
        threads = torch.get_num_threads() if parts[0].numel() > 64 and parts[0].is_cpu else 1
        try:
            if threads > 1:
                torch.set_num_threads(1)
            for function, name in functions:
                if self.has_written:
                    self.entries.append((INPUTS,))
                    time = self.mark(torch.full((), self.time, dtype=parts[0].dtype, device=self.device))
                    y, self.has_written = self.state.pack([self.mark(part.data.clone()) for part in parts]), False
                value = function(time, y)
                with DisableTorchFunctionSubclass():
                    is_whole = not name or type(value) is Symbol and not is_tuple and value.shape == parts[0].shape
                results.append([value] if is_whole else self.state.unpack(value, name))
                with DisableTorchFunctionSubclass():
                    self.entries.append((OUTPUT, (LIST, tuple([self.encode(own, False) for own in results[-1]]))))
        finally:
            _active.tape = None
            if threads > 1:
                torch.set_num_threads(threads)
            for symbol in self.symbols:
                object.__setattr__(symbol, "__class__", Tensor)
        return results

    def is_near(self, tensor: Tensor) -> bool:
        return tensor.is_cpu or tensor.device == self.device

    def mark(self, tensor: Tensor) -> Tensor:
        self.codes[id(tensor)] = (SLOT, len(self.symbols))
        self.symbols.append(tensor)
        tensor.__class__ = Symbol
        return tensor

    def encode(self, value: Any, lifts: bool) -> Any:
        """Something hashable. A float that is merely computed with is an input, so changing it compiles nothing."""
        kind = type(value)
        if code := self.codes.get(id(value)):
            return code
        if kind is int or value is None or value is Ellipsis or kind in (str, torch.dtype, torch.device):
            return value
        if isinstance(value, float):
            if not lifts:
                return value
            self.floats.append(value)
            return FLOAT, len(self.floats) - 1
        if isinstance(value, tuple | list):
            return LIST if kind is list else TUPLE, tuple([self.encode(item, False) for item in value])
        if kind is slice and not any(isinstance(end, Tensor) for end in (value.start, value.stop, value.step)):
            return SLICE, value.start, value.stop, value.step
        if kind is bool:
            return BOOL, value
        if kind in PLAIN and self.is_near(value) and value.layout is torch.strided:
            if value.dtype in FLOATS:
                self.codes[id(value)] = (CAPTURED, len(self.captured))
                self.captured.append(value)
                return self.codes[id(value)]
            if value.dtype in (torch.bool, torch.int32, torch.int64) and value.numel() <= MOST_INDICES:
                return INDICES, value.dtype is torch.bool, value.shape, tuple(value.reshape(-1).tolist())
        raise Untraceable(f"it uses a {kind.__name__} that cannot be compiled")

    def apply(self, func: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name, is_in_place = name_of(func)
        is_plain = bool(args) and type(args[0]) is not Symbol
        if name in QUERIES and name.startswith("new_") and _has_symbol([*args[1:], *kwargs.values()]):
            raise Untraceable(f"it gives {name} the value of t or y")
        if name in QUERIES or is_plain and name in CONVERSIONS:
            return func(*args, **kwargs)
        if name in CONVERSIONS and func.__name__.startswith("__"):
            raise Untraceable("it turns a tensor into a Python number")
        if name not in RULES or kwargs.get("out") is not None or len(self.entries) > MOST_OPERATIONS:
            raise Untraceable(f"it calls {name}" if name not in RULES else "it is too long, or writes to `out`")
        if torch.is_grad_enabled() is not self.is_differentiated:
            raise Untraceable("it turns gradients on or off, as an autograd.Function does")
        if is_plain and is_in_place:
            # A new tensor is being filled in. What it held is an input, and from here on it is a symbol.
            if type(args[0]) is not Tensor or args[0]._base is not None or id(args[0]) in self.codes:
                raise Untraceable("it writes into a tensor from outside")
            self.entries.append((Tensor.clone, (self.encode(args[0].clone(), False),), (), 1))
            self.mark(args[0])
        self.has_written |= is_in_place or "inplace" in kwargs
        lifts = name in ARITHMETIC
        encoded = tuple([self.encode(arg, lifts) for arg in args])
        keywords = tuple([(key, self.encode(value, False)) for key, value in kwargs.items()]) if kwargs else ()
        self.is_applying = True
        result = func(*args, **kwargs)
        self.is_applying = False
        # What changes a tensor, or gives the same one back, makes no new symbol.
        outputs = () if result is None or type(result) is Symbol else result if isinstance(result, tuple) else (result,)
        for output in outputs:
            if type(output) is not Tensor or not self.is_near(output) or id(output) in self.codes:
                raise Untraceable(f"{name} gives what is no new tensor")
            if output.dtype not in FLOATS and (output.dtype is not torch.bool or name in CONVERSIONS):
                raise Untraceable(f"{name} gives a tensor of {output.dtype}")
            self.mark(output)
        self.entries.append((func, encoded, keywords, len(outputs)))
        return result
