"""Computed runs."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray


def padded(values: NDArray[Any], lengths: list[int], rows: int, width: int) -> NDArray[np.float64]:
    """As [run, time, column]. A run that is too short is filled up with NaN."""
    if values.size == len(lengths) * rows * width:
        return values.reshape(len(lengths), rows, width)
    whole = np.full((len(lengths), rows, width), np.nan)
    whole[np.arange(rows) < np.array(lengths)[:, None]] = values.reshape(-1, width)
    return whole


class Result:
    """Runs that were predicted, simulated or sampled. Where a run ended early, its times and states are NaN."""

    __slots__ = ("states", "times", "columns", "runs", "events", "status", "details")

    states: NDArray[np.float64]
    """[run, time, state]"""
    times: NDArray[np.float64]
    """[run, time]"""
    columns: list[str]
    """The states' names."""
    runs: list[str]
    """The runs' labels."""
    events: list[list[tuple[float, str]]]
    """For each run, its events' times and names."""
    status: list[str]
    """For each run: ok, stopped, or why it failed."""
    details: list[dict[str, Any]] | None
    """With `gradient=True`, each run as `simulate --gradient` gives it."""

    def __init__(self, computed: Any, rows: int = 0) -> None:
        (self.columns, runs, times, values), self.status, self.events, details = computed
        self.runs, lengths = [label for label, _ in runs], [length for _, length in runs]
        rows = rows or max(lengths)
        self.states = padded(values, lengths, rows, len(self.columns))
        self.times = padded(times, lengths, rows, 1)[..., 0]
        self.details = details and json.loads(details)

    def __repr__(self) -> str:
        runs, rows, _ = self.states.shape
        events, statuses = sum(map(len, self.events)), ", ".join(sorted(set(self.status)))
        return f"<saltus.Result: {runs} runs of {rows} rows of {self.columns}, {events} events, {statuses}>"
