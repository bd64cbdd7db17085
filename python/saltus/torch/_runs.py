"""A program's solution, on the CPU or on a card, as tensors where the state is."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from .. import _native
from ._record import Untraceable
from ._translate import Translation

NUMPY = {torch.float32: np.float32, torch.float64: np.float64}
# On a card, a thread keeps a trajectory's books in memory of its own, which the driver sets aside for every thread.
MOST_CARD_STATES = 256

# The times, the fixed step or the first one, and the most steps.
Steps = tuple[list[float], float, int]


class HostRun:
    """`tensors` are the state's, and then the captured ones."""

    def __init__(
        self, program: _native.Program, tensors: Sequence[Tensor], floats: list[float], steps: Steps, records: bool
    ) -> None:
        arrays = [tensor.numpy(force=True) for tensor in tensors]
        self.run, self.numbers, self.failure = program.solve(arrays, floats, *steps, records)
        self.rows, self.statuses = len(steps[0]), self.run.statuses

    def path(self, parts: Sequence[Tensor]) -> list[Tensor]:
        """Each of the state's tensors at all times. It can be asked for once."""
        path, outputs = self.numbers.astype(NUMPY[parts[0].dtype], copy=False), []
        for part in parts:
            size = self.rows * part.numel()
            outputs.append(torch.from_numpy(path[:size].reshape(self.rows, *part.shape)))
            path = path[size:]
        del self.numbers
        return outputs

    def times(self, shape: tuple[int, ...], dtype: torch.dtype, sign: float) -> Tensor:
        """Each lane's last time and then its events' times, or with no shape the last alone."""
        times = self.run.times()[: None if shape else 1]
        return torch.from_numpy((sign * times).astype(NUMPY.get(dtype, np.float64), copy=False).reshape(shape))

    def kinds(self) -> Tensor:
        return torch.from_numpy(self.run.kinds())

    def backward(self, path: Sequence[Tensor], times: Sequence[Tensor]) -> Tensor:
        """The gradient in all the numbers, laid end to end, and last in the start's time."""
        arrays = [[slope.numpy(force=True) for slope in slopes] for slopes in (path, times)]
        return torch.from_numpy(self.run.backward(*arrays))


class CardProgram:
    """A program on the card of the state, with the indices that take a call's numbers to its lanes and back."""

    def __init__(self, translation: Translation, parts: Sequence[Tensor]) -> None:
        if translation.starts.shape[1] > MOST_CARD_STATES:
            raise Untraceable(f"a trajectory on a card has at most {MOST_CARD_STATES} states")
        self.device, self.dtype = parts[0].device, torch.float32 if translation.is_single else torch.float64
        with _default_stream(self.device):
            self.native = _native.CardProgram(translation.program, self.device.index)
        self.starts, self.weights = (
            torch.from_numpy(own).to(self.device) for own in (translation.starts, translation.weights)
        )
        # A lane's first states are the user's, and the rest hold what else differs between lanes.
        self.shown = sum(part.numel() for part in parts) // len(self.starts)
        self.order = self.starts[:, : self.shown].reshape(-1).argsort()


@contextlib.contextmanager
def _default_stream(device: torch.device) -> Iterator[None]:
    """The engine works on the default stream, so any other must wait for it and be waited for."""
    if device.type != "cuda":
        yield
        return
    own, default = torch.cuda.current_stream(device), torch.cuda.default_stream(device)
    if own != default:
        default.wait_stream(own)
    with torch.cuda.device(device):
        yield
    if own != default:
        own.wait_stream(default)


class CardRun:
    """As `HostRun`. Only counts and statuses come to the host."""

    def __init__(
        self, program: CardProgram, tensors: Sequence[Tensor], floats: list[float], steps: Steps, records: bool
    ) -> None:
        pieces = [tensor.detach().reshape(-1) for tensor in tensors]
        pieces += [torch.tensor(floats, dtype=torch.float64, device="cpu")] if floats else []
        numbers = torch.cat([piece.to(program.device) for piece in pieces]).double()
        starts, self.weights = numbers[program.starts], numbers[program.weights].to(program.dtype)
        self.program, self.count, (lanes, width) = program, len(numbers), starts.shape
        with _default_stream(program.device):
            self.run, self.failure = program.native.solve(starts.data_ptr(), self.weights.data_ptr(), *steps, records)
        if self.failure and not starts[:, : program.shown].isfinite().all():
            raise ValueError("y0 must be finite numbers")
        self.shape, self.statuses = (lanes, len(steps[0]), width), self.run.statuses
        self.samples, self.clock = starts.new_empty(self.shape), starts.new_empty(1 + self.run.most_events, lanes)
        self.events = program.starts.new_empty(self.run.most_events, lanes)
        with _default_stream(program.device):
            self.run.write(self.samples.data_ptr(), self.clock.data_ptr(), self.events.data_ptr())

    def path(self, parts: Sequence[Tensor]) -> list[Tensor]:
        rows = self.samples[..., : self.program.shown].to(parts[0].dtype).transpose(0, 1).reshape(self.shape[1], -1)
        del self.samples
        orders = self.program.order.split([part.numel() for part in parts])
        return [rows.index_select(1, order).reshape(len(rows), *part.shape) for order, part in zip(orders, parts)]

    def times(self, shape: tuple[int, ...], dtype: torch.dtype, sign: float) -> Tensor:
        return (sign * self.clock.T.reshape(-1)[: None if shape else 1]).to(dtype).reshape(shape)

    def kinds(self) -> Tensor:
        return self.events.T.reshape(-1)

    def backward(self, path: Sequence[Tensor], times: Sequence[Tensor]) -> Tensor:
        program, (lanes, rows, width) = self.program, self.shape
        samples, clock = self.clock.new_zeros(self.shape), torch.zeros_like(self.clock)
        slopes = torch.cat([slope.reshape(rows, -1) for slope in path], 1)
        samples[..., : program.shown] = slopes[:, program.starts[:, : program.shown]].transpose(0, 1)
        for own in times:
            clock[: own.numel() // lanes] = own.reshape(lanes, -1).T
        starts, weights = samples.new_empty(lanes, 1 + width), torch.empty_like(self.weights)
        with _default_stream(program.device):
            gradients = [starts.data_ptr(), weights.data_ptr()]
            self.run.backward(self.weights.data_ptr(), samples.data_ptr(), clock.data_ptr(), gradients)
        # Unlike `index_add_`, this adds in the same order each time.
        flat = starts.new_zeros(self.count + 1).index_put_((program.starts,), starts[:, 1:], accumulate=True)
        flat.index_put_((program.weights,), weights.double(), accumulate=True)
        flat[-1] = starts[:, 0].sum()
        return flat
