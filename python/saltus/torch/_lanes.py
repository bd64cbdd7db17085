"""Builds the graph of one trajectory from operations on whole batches.

A tensor is stood for by one of *codes*, of the same shape. An element's code says which number of the graph it is, and
which lane it belongs to. So whatever only moves elements about is done to the codes by PyTorch itself, views and all,
and an operation that would mix two lanes is found out.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ._record import Untraceable

Integers = NDArray[np.int64]

# Beyond these, compiling or running the graph costs more than PyTorch's own kernels do.
MOST_NODES = 3000
MOST_STATES = 2048
MOST_ROWS = 64


class Expression:
    """A node of the graph: a row of some width."""

    def __init__(self, graph: "Graph", node: Any, width: int) -> None:
        if len(graph.nodes) > MOST_NODES:
            raise Untraceable("its graph is too large")
        self.graph, self.index, self.width = graph, len(graph.nodes), width
        graph.nodes.append(node)

    def unary(self, name: str) -> "Expression":
        return Expression(self.graph, {"unary": [name, self.index]}, self.width)

    def binary(self, name: str, other: "Expression | float", is_swapped: bool = False) -> "Expression":
        other = self.graph.number(other)
        operands = [other.index, self.index] if is_swapped else [self.index, other.index]
        return Expression(self.graph, {"binary": [name, *operands]}, max(self.width, other.width))

    def __add__(self, other: "Expression | float") -> "Expression":
        return self.binary("add", other)

    def __sub__(self, other: "Expression | float") -> "Expression":
        return self.binary("sub", other)

    def __rsub__(self, other: float) -> "Expression":
        return self.binary("sub", other, True)

    def __mul__(self, other: "Expression | float") -> "Expression":
        return self.binary("mul", other)

    def __truediv__(self, other: "Expression | float") -> "Expression":
        return self.binary("div", other)

    def __rtruediv__(self, other: float) -> "Expression":
        return self.binary("div", other, True)

    def __lt__(self, other: "Expression | float") -> "Expression":
        return self.binary("less", other)

    def __gt__(self, other: "Expression | float") -> "Expression":
        return self.binary("less", other, True)

    def __neg__(self) -> "Expression":
        return self.unary("neg")

    def where(
        self, then: "Expression | float", otherwise: "Expression | float", is_smooth: bool = False
    ) -> "Expression":
        """The solver locates a switch by its bare comparison, so one that is to be stepped over is squared."""
        condition = self if self.graph.locates and not is_smooth else self * self
        operands = [condition, self.graph.number(then), self.graph.number(otherwise)]
        return Expression(self.graph, {"select": [own.index for own in operands]}, max(own.width for own in operands))

    def part(self, start: int, length: int) -> "Expression":
        return Expression(self.graph, {"slice": ["cols", self.index, start, length]}, length)

    def widened(self, width: int) -> "Expression":
        return self if self.width == width else Expression(self.graph, {"repeat": [self.index, width]}, width)


class Graph:
    """A code is `number * (lanes + 1) + lane + 1`, where the lane is −1 for what all lanes share. The first numbers are
    those of a call: the state's, and then all that the functions read. Later ones are columns of nodes."""

    def __init__(self, starts: Integers, numbers: int, locates: bool) -> None:
        self.lanes, self.numbers, self.locates = len(starts), numbers, locates
        self.nodes: list[Any] = []
        # For each state, the call's number that each lane starts it from. What differs between lanes and is not the
        # user's state becomes one that stands still.
        self.starts: list[Integers] = list(starts.T)
        self.weights: list[Integers] = []
        self.known: dict[bytes, Expression] = {}
        self.firsts, self.owners, self.end = list[int](), list[Expression](), numbers
        self.state = Expression(self, "state", MOST_STATES)
        self.state_codes = self.encode(self.register(self.state)[: starts.shape[1]], np.arange(self.lanes)[:, None])

    def number(self, value: Expression | float) -> Expression:
        return value if isinstance(value, Expression) else Expression(self, {"number": repr(float(value))}, 1)

    def register(self, node: Expression) -> Integers:
        self.firsts.append(self.end)
        self.owners.append(node)
        self.end += node.width
        return np.arange(self.end - node.width, self.end)

    def encode(self, numbers: Any, lanes: Any = -1) -> Tensor:
        return torch.as_tensor(np.asarray(numbers * (self.lanes + 1) + lanes + 1))

    def decode(self, codes: Tensor) -> tuple[Integers, Integers]:
        numbers, lanes = np.divmod(codes.numpy(), self.lanes + 1)
        return np.asarray(numbers), np.asarray(lanes - 1)

    def shared(self, node: Expression) -> Tensor:
        return self.encode(self.register(node)[0])

    def codes(self, value: Any) -> Tensor:
        """Those of a tensor, or of a constant."""
        if isinstance(value, Tensor) and value.dtype is torch.int64:
            return value
        values, places = torch.as_tensor(value, dtype=torch.float64).unique(return_inverse=True)
        return torch.stack([self.shared(self.number(own)) for own in values.tolist()])[places]

    def weight(self, numbers: Integers) -> Expression:
        key = repr(numbers.shape).encode() + numbers.tobytes()
        if key not in self.known:
            self.known[key] = Expression(self, {"weight": len(self.weights)}, numbers.shape[1])
            self.weights.append(numbers)
        return self.known[key]

    def row(self, pattern: Integers) -> Expression:
        """The row that each lane has these numbers in. It has a width of one if they are all the same."""
        if (pattern == pattern[:, :1]).all():
            pattern = pattern[:, :1]
        numbers = pattern[0].copy()
        for column in np.flatnonzero((pattern != numbers).any(0)):
            if pattern[:, column].max() >= self.numbers:
                raise Untraceable("its lanes differ")
            index = next(
                (k for k, own in enumerate(self.starts) if (own == pattern[:, column]).all()), len(self.starts)
            )
            self.starts[index : index + 1] = [pattern[:, column]]
            numbers[column] = self.firsts[0] + index
        if len(self.starts) > MOST_STATES:
            raise Untraceable("its state is too large")
        owners = np.searchsorted(self.firsts, numbers, "right") - 1
        breaks = np.flatnonzero((np.diff(owners) != 0) | (np.diff(numbers) != 1) & (owners[1:] >= 0)) + 1
        parts = [
            self.weight(run[None]) if owner < 0 else self.owners[owner].part(int(run[0] - self.firsts[owner]), len(run))
            for run, owner in zip(np.split(numbers, breaks), owners[[0, *breaks]])
        ]
        return self.joined(parts)

    def joined(self, parts: Sequence[Expression], axis: str = "cols") -> Expression:
        width = sum(part.width for part in parts) if axis == "cols" else parts[0].width
        return (
            parts[0] if len(parts) == 1 else Expression(self, {"concat": [axis, [part.index for part in parts]]}, width)
        )

    def sort(self, owners: Integers) -> tuple[Integers, Integers]:
        """From the lanes of each element's operands, along the first axis: each element's lane, and a row of the
        elements' places for each lane, or one row for all."""
        lanes = np.asarray(owners.max(0))
        if ((owners >= 0) & (owners != lanes)).any():
            raise Untraceable("it mixes the trajectories of a batch")
        is_batch = lanes.ndim > 0 and len(lanes) == self.lanes and (lanes.ndim > 1 or self.lanes > 8)
        if self.lanes == 1 or (lanes < 0).all() and not is_batch:
            return lanes, np.arange(lanes.size)[None]
        if (lanes < 0).any():
            along = (np.indices(lanes.shape)[axis] for axis, length in enumerate(lanes.shape) if length == self.lanes)
            lanes = next((own for own in along if ((lanes < 0) | (lanes == own)).all()), lanes)
        counts = np.bincount(lanes.reshape(-1) + 1, minlength=self.lanes + 1)
        if counts[0] or (counts[1:] != counts[1]).any():
            raise Untraceable("it treats the trajectories of a batch differently")
        return lanes, np.argsort(lanes, axis=None, kind="stable").reshape(self.lanes, -1)

    def elementwise(self, formula: Callable[..., Expression], *operands: Any) -> Tensor:
        numbers, owners = self.decode(torch.stack(torch.broadcast_tensors(*map(self.codes, operands))))
        lanes, places = self.sort(owners)
        result = np.empty(lanes.size, np.int64)
        result[places] = self.register(formula(*(self.row(own.reshape(-1)[places]) for own in numbers)))
        return self.encode(result.reshape(lanes.shape), lanes)

    def along_last(self, formula: Callable[[Expression], Expression], codes: Tensor) -> Tensor:
        """Applies a formula to the matrix of a lane's vectors along the last axis."""
        (numbers, owners), depth = self.decode(codes), codes.shape[-1]
        lanes, places = self.sort(np.moveaxis(owners, -1, 0))
        if places.shape[1] > MOST_ROWS:
            raise Untraceable("a trajectory has too many vectors")
        rows = [self.row(numbers.reshape(-1, depth)[own]).widened(depth) for own in places.T]
        whole = formula(self.joined(rows, "rows"))
        result = np.empty((lanes.size, whole.width), np.int64)
        for index, own in enumerate(places.T):
            result[own] = self.register(Expression(self, {"slice": ["rows", whole.index, index, 1]}, whole.width))
        return self.encode(result.reshape(*lanes.shape, whole.width), lanes[..., None])

    def by_lane(self, codes: Tensor) -> Expression:
        """The row of a tensor whose first axis is the lanes."""
        numbers, lanes = self.decode(codes.reshape(self.lanes, -1))
        if ((lanes >= 0) & (lanes != np.arange(self.lanes)[:, None])).any():
            raise Untraceable("it mixes the trajectories of a batch")
        return self.row(numbers).widened(numbers.shape[1])
