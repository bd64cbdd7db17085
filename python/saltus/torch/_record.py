"""The form of a record, and how one is played back."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

SLOT, CAPTURED, FLOAT, LIST, TUPLE, SLICE, BOOL, INDICES = "slot captured float list tuple slice bool indices".split()
INPUTS, OUTPUT = "inputs", "output"
AUGMENTED = {f"__i{name}__": name for name in ("add", "sub", "mul", "div", "truediv", "pow")}

Entries = Sequence[tuple[Any, ...]]


class Untraceable(BaseException):
    """It is no Exception, so that a handler in the traced function does not swallow it."""


@functools.cache
def name_of(func: Any) -> tuple[str, bool]:
    """An operation's name, and whether it works in place."""
    name = getattr(func, "__name__", repr(func))
    if name == "__get__":
        return getattr(func.__self__, "__name__", name), False
    if name in AUGMENTED:
        return AUGMENTED[name], True
    return name.strip("_"), name == "__setitem__" or name.endswith("_") and not name.startswith("__")


def play(
    entries: Entries,
    inputs: Callable[[], Sequence[Tensor]],
    captured: Sequence[Tensor],
    floats: Sequence[Any],
    apply: Callable[[Any, list[Any], dict[str, Any]], Any],
) -> Iterator[Sequence[Tensor]]:
    """What each recorded function returns, with `apply` for each operation. Tensors of indices come as int32."""
    slots: list[Tensor] = []
    lookup: dict[str, Sequence[Any]] = {SLOT: slots, CAPTURED: captured, FLOAT: floats}

    def decode(code: Any) -> Any:
        if not isinstance(code, tuple):
            return code
        if code[0] in lookup:
            return lookup[code[0]][code[1]]
        if code[0] in (LIST, TUPLE):
            return (list if code[0] == LIST else tuple)(map(decode, code[1]))
        if code[0] == INDICES:
            return torch.tensor(code[3], dtype=torch.bool if code[1] else torch.int32).reshape(code[2])
        return slice(*code[1:]) if code[0] == SLICE else code[1]

    for entry in entries:
        if entry[0] is INPUTS:
            slots.extend(inputs())
        elif entry[0] is OUTPUT:
            yield decode(entry[1])
        else:
            func, args, keywords, count = entry
            result = apply(func, [decode(arg) for arg in args], {key: decode(value) for key, value in keywords})
            slots.extend((result if isinstance(result, tuple | list) else [result])[:count])
