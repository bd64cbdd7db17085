"""saltus.torch beside torchdiffeq: forward and backward, tracing included, by turns in one process."""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import saltus.torch
import torch
import torchdiffeq
from torch import Tensor, nn

Work = Callable[[Any], float]
# torchdiffeq solves one ball at a time, so this many are timed and the time is scaled up.
SAMPLE = 4


def network(width: int, times: int = 2, lanes: int = 200, is_traceable: bool = True, adjoint: bool = False) -> Work:
    net = nn.Sequential(nn.Linear(8, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 8))
    y0, t = torch.randn(lanes, 8), torch.linspace(0, 5, times)

    def field(t: Tensor, y: Tensor) -> Tensor:
        return net(y) if is_traceable or t >= 0 else y

    def work(library: Any) -> float:
        net.zero_grad()
        if adjoint:
            path = library.odeint_adjoint(field, y0, t, rtol=1e-5, atol=1e-7, adjoint_params=list(net.parameters()))
        else:
            path = library.odeint(field, y0, t, rtol=1e-5, atol=1e-7)
        path.square().mean().backward()
        return float(net[0].weight.grad.norm())

    return work


def balls(count: int, is_batched: bool) -> Work:
    heights = torch.linspace(5, 10, count, dtype=torch.float64, requires_grad=True)
    gravity, restitution = (torch.tensor(value, dtype=torch.float64, requires_grad=True) for value in (9.8, 0.8))

    def last_impact(library: Any, height: Tensor) -> Tensor:
        t, u = torch.zeros((), dtype=torch.float64), torch.stack([height, 0 * height])
        for _ in range(10):
            t, path = library.odeint_event(
                lambda t, u: torch.stack([u[1], -gravity]), u, t, event_fn=lambda t, u: u[0], rtol=1e-8, atol=1e-8
            )
            u = torch.stack([1e-12 + 0 * path[-1, 0], -restitution * path[-1, 1]])
        return t

    def together() -> Tensor:
        def bounce(t: Tensor, u: Tensor) -> Tensor:
            return torch.stack([u[:, 0], -restitution * u[:, 1]], 1)

        return saltus.torch.solve(
            lambda t, u: torch.stack([u[:, 1], -gravity.expand(count)], 1),
            torch.stack([heights, 0 * heights], 1),
            torch.tensor([0, 100], dtype=torch.float64),
            events=[saltus.torch.Event(lambda t, u: u[:, 0], bounce, "falling", stop=10)],
            rtol=1e-8,
            atol=1e-8,
        ).end_times

    def work(library: Any) -> float:
        heights.grad, is_together = None, is_batched and library is saltus.torch
        ends = together() if is_together else torch.stack([last_impact(library, height) for height in heights[:SAMPLE]])
        ends.sum().backward()
        return float(heights.grad[0])

    return work


WORKLOADS: dict[str, tuple[Callable[[], Work], float]] = {
    "width 64": (lambda: network(64), 1),
    "width 64, 100 times": (lambda: network(64, times=100), 1),
    "width 64, adjoint": (lambda: network(64, adjoint=True), 1),
    "width 64, one trajectory": (lambda: network(64, lanes=1), 1),
    "width 128": (lambda: network(128), 1),
    "width 256": (lambda: network(256), 1),
    "width 512": (lambda: network(512), 1),
    "width 64, called back": (lambda: network(64, is_traceable=False), 1),
    "width 64, called back, adjoint": (lambda: network(64, is_traceable=False, adjoint=True), 1),
    "one ball, odeint_event": (lambda: balls(1, False), 1),
    "one ball, solve": (lambda: balls(1, True), 1),
    "1,024 balls, solve": (lambda: balls(1024, True), 1024 / SAMPLE),
}


def timed(work: Work, library: Any, seconds: float) -> tuple[float, float]:
    times: list[float] = []
    until = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < until:
        began, value = time.perf_counter(), work(library)
        times.append(time.perf_counter() - began)
    return statistics.median(times), value


def main() -> None:
    print("| Workload | Saltus, ms | torchdiffeq, ms | Ratio | First call, ms | Gradients differ by |")
    for name, (make, scale) in WORKLOADS.items():
        if sys.argv[1:] and name not in sys.argv[1:]:
            continue
        torch.manual_seed(0)
        work, began = make(), time.perf_counter()
        work(saltus.torch)
        first = time.perf_counter() - began
        turns = [[timed(work, library, 0.3) for library in (saltus.torch, torchdiffeq)] for _ in range(3)]
        ours, theirs = (1e3 * statistics.median(turn[side][0] for turn in turns) for side in (0, 1))
        difference = abs(turns[0][0][1] / turns[0][1][1] - 1)
        cells = [name, f"{ours:.3g}", f"{theirs * scale:.4g}", f"{theirs * scale / ours:.1f}×", f"{1e3 * first:.0f}"]
        print("|", " | ".join(cells), f"| {difference:.0e} |", flush=True)


if __name__ == "__main__":
    main()
