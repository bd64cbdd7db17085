"""Paths, data frames and arrays, as the engine takes them. A column of doubles is passed as a view."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Frame = list[tuple[str, Any]]
Data = list[str] | tuple[str, list[Frame]]


def numbers(name: str, values: object) -> NDArray[np.float64]:
    if type(values) is np.ndarray and values.dtype == np.float64:
        return values
    try:
        if np.ma.is_masked(values) or np.asarray(values).dtype.kind == "c":
            raise TypeError("it has masked or complex values")
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be an array of real numbers: {error}") from None


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def is_frame(value: object) -> bool:
    return isinstance(value, Mapping) or hasattr(value, "columns")


def is_table(value: object) -> bool:
    """Whether it names its own columns, as a file or a frame does."""
    first = value[0] if isinstance(value, list | tuple) and value else value
    return is_path(first) or is_frame(first)


def path(value: Any) -> str:
    os.stat(value)
    return os.fsdecode(value)


def _column(name: str, values: Any) -> Any:
    array = np.asarray(values.to_numpy() if hasattr(values, "to_numpy") else values)
    if array.ndim != 1:
        raise ValueError(f"column {name!r} must have one axis, and has the shape {array.shape}")
    if array.dtype.kind in "mM":
        return array.astype(f"{array.dtype.kind}8[ns]", copy=False).view(np.int64)
    return numbers(f"column {name!r}", array) if array.dtype.kind in "fiubc" else [str(cell) for cell in array]


def _frame(table: Any) -> Frame:
    index = getattr(table, "index", None)
    if index is not None and hasattr(table, "reset_index") and (any(index.names) or index.dtype.kind in "mM"):
        table = table.reset_index(allow_duplicates=True)
    pairs = table.items() if hasattr(table, "items") else ((name, table[name]) for name in table.columns)
    return [("" if isinstance(name, int) else str(name), _column(name, values)) for name, values in pairs]


def runs(name: str, data: Any) -> list[NDArray[np.float64]]:
    """From [run, time, state], [time, state], [time], or a list of runs."""
    if (
        isinstance(data, list | tuple)
        and data
        and all(hasattr(run, "shape") or np.ndim(run) == 2 for run in data)
        and np.ndim(data[0]) > 0
    ):
        found = [numbers(name, run) for run in data]
    else:
        array = numbers(name, data)
        found = list(array) if array.ndim == 3 else [array]
    if not found or any(run.ndim not in (1, 2) for run in found):
        raise ValueError(f"{name} must have the axes [run, time, state] or [time, state], or be a list of runs")
    return [run[:, None] if run.ndim == 1 else run for run in found]


def table(data: Any, names: Sequence[str] | None = None, times: Any = None, argument: str = "data") -> Data:
    """`names` and `times` are what an array lacks."""
    if is_table(data):
        if times is not None:
            raise ValueError("times is for arrays; name a table's time column with time=")
        parts = data if isinstance(data, list | tuple) else [data]
        return [path(part) for part in parts] if is_path(parts[0]) else (argument, [_frame(part) for part in parts])
    found = runs(argument, data)
    width = found[0].shape[1] if names is None else len(names)
    if any(run.shape[1] != width for run in found):
        wanted = f"{width} columns" + (f" ({', '.join(names)})" if names else "")
        raise ValueError(f"{argument} must have {wanted} in every run, not {sorted({run.shape[1] for run in found})}")
    labels = names or [f"c{number + 1}" for number in range(width)]
    frames: list[Frame] = [list(zip(labels, run.T)) for run in found]
    if times is not None:
        own = list(times) if np.ndim(times[0]) else [times] * len(found)
        if len(own) != len(found):
            raise ValueError(f"times has {len(own)} runs, and {argument} has {len(found)}")
        frames = [[("t", _column("times", clock)), *frame] for clock, frame in zip(own, frames)]
    return argument, frames


def events(data: Any) -> Data:
    """From tables, from an array of times, or from a list of such arrays."""
    if is_table(data):
        return table(data)
    is_one = len(data) == 0 or np.ndim(data[0] if isinstance(data, list | tuple | np.ndarray) else 0) == 0
    return "data", [[("t", _column("data", times))] for times in ([data] if is_one else data)]
