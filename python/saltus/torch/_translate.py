"""From a record to a program of the engine."""

import functools
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .. import _native
from . import _rules
from ._lanes import MOST_STATES, Expression, Graph, Integers
from ._record import Untraceable, play
from ._tape import Tape

# With more weights than this the time goes into matrix products, and PyTorch's are no slower.
MOST_WEIGHTS = 400_000
MOST_GUARDS = 64


class Trigger(NamedTuple):
    direction: str
    has_update: bool
    stop_after: int | None


class Form(NamedTuple):
    """All that a program depends on, beside its record. That has the flow, each trigger's guard and perhaps its update,
    and perhaps the invariants."""

    method: str
    tolerances: tuple[float, float] | None
    sign: float
    # The axes that may be the lanes, in the order of trying. None stands for one lane.
    axes: tuple[int | None, ...]
    triggers: tuple[Trigger, ...] = ()
    has_invariants: bool = False


class Translation(NamedTuple):
    program: _native.Program
    # Which of a call's numbers each lane starts from, and which are the weights.
    starts: Integers
    weights: Integers
    is_single: bool


def by_lane(parts: Sequence[Tensor], axis: int | None) -> Tensor:
    """A row for each lane, of its elements in all the tensors."""
    rows = [part[None] if axis is None else part.movedim(axis, 0) for part in parts]
    return torch.cat([row.reshape(len(row), -1) for row in rows], 1)


def translate(tape: Tape, form: Form, axis: int | None) -> Translation:
    parts = tape.state.parts
    if axis is not None and any(part.ndim < 1 or part.shape[axis] != parts[0].shape[axis] for part in parts):
        raise Untraceable("its state has no such batch")
    bounds = np.cumsum([0, *(tensor.numel() for tensor in [*parts, *tape.captured])])
    places = [
        torch.arange(a, b).reshape(tensor.shape) for a, b, tensor in zip(bounds, bounds[1:], [*parts, *tape.captured])
    ]
    starts = by_lane(places[: len(parts)], axis)
    if not 0 < starts.shape[1] <= MOST_STATES or len(starts) == 0:
        raise Untraceable("its state is too large, or empty")
    graph = Graph(starts.numpy(), int(bounds[-1]) + len(tape.floats), form.tolerances is not None)
    state = torch.empty(starts.numel(), dtype=torch.int64).index_put_((starts,), graph.state_codes)
    time = graph.shared(Expression(graph, "time", 1) * form.sign)
    outputs = play(
        tape.entries,
        lambda: [time.clone(), *(state[own] for own in places[: len(parts)])],
        [graph.encode(own.numpy()) for own in places[len(parts) :]],
        [graph.encode(bounds[-1] + index) for index in range(len(tape.floats))],
        functools.partial(_rules.apply, graph),
    )

    def next_row() -> Expression:
        return graph.by_lane(by_lane([graph.codes(part) for part in next(outputs)], axis))

    flow, events = next_row() * form.sign, []
    for trigger in form.triggers:
        guards, update = next_row(), next_row() if trigger.has_update else None
        if guards.width > (MOST_GUARDS if axis is None else 1):
            raise Untraceable("an event has too many values")
        events += [(guards.part(column, 1), update, trigger) for column in range(guards.width)]
    invariants = next_row().index if form.has_invariants else None
    return _program(graph, form, flow, events, invariants, bounds[: len(parts) + 1], parts[0].dtype is torch.float32)


def _program(
    graph: Graph,
    form: Form,
    flow: Expression,
    events: list[Any],
    invariants: int | None,
    bounds: Integers,
    is_single: bool,
) -> Translation:
    if sum(weight.size for weight in graph.weights) > MOST_WEIGHTS:
        raise Untraceable("it is large enough for PyTorch's own kernels")
    still = len(graph.starts) - flow.width

    def whole(own: Expression, rest: Expression) -> int:
        return graph.joined([own, rest.widened(still)]).index if still else own.index

    # The solver watches the gradient's stability in the scalars that come first.
    order = sorted(range(len(graph.weights)), key=lambda index: graph.weights[index].size > 1)
    description = {
        "width": len(graph.starts),
        "weights": [graph.weights[index].shape for index in order],
        "flow": whole(flow, graph.number(0)),
        "invariants": invariants,
        "events": [
            {
                "guard": guard.index,
                "update": update and whole(update, graph.state.part(flow.width, still) if still else update),
            }
            | trigger._asdict()
            for guard, update, trigger in events
        ],
        "nodes": [{"weight": order.index(node["weight"])} if "weight" in node else node for node in graph.nodes],
    }
    weights = np.concatenate([np.empty(0, np.int64), *(graph.weights[index].reshape(-1) for index in order)])
    # Single precision pays only in matrix products, and is too coarse to locate events.
    is_single = (
        is_single and not events and any(min(weight.shape) > 1 and weight.size > 256 for weight in graph.weights)
    )
    starts = np.stack(graph.starts, 1)
    indices = [starts.reshape(-1), weights, bounds]
    program = _native.Program(json.dumps(description), form.method, form.tolerances, is_single, indices)
    return Translation(program, starts, weights, is_single)
