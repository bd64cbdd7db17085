"""Runs each workload in Saltus and in its peers by turns, checks that they agree, and prints the ratios."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy

HERE = Path(__file__).parent
WORKLOADS = ["train-node", "train-hnn", "train-dfinde", "train-cfinde", "train-small", "rollout"]
EVENT_WORKLOADS = ["ball-1", "ball-1024", "neural-events", "process-likelihood", "process-sample"]
CARD_WORKLOADS = ["ball-1024", "ball-65536", "neural-events", "neural-events-65536"]
COMMAND = os.environ.get("SALTUS_BENCH", str(HERE.parent / "target/release/saltus-bench"))
TOLERANCE = {"f32": 1e-4, "f64": 1e-8}
# Adaptive solvers take different steps, and agree to about their own tolerance.
EVENT_TOLERANCE = 1e-5


class Peer:
    """A peer's process, which compiles while others do, and is then timed whenever it is asked."""

    def __init__(self, name: str, words: list[str], stack: ExitStack) -> None:
        # Each would otherwise take most of a card's memory.
        environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        command = [sys.executable, str(HERE / f"with_{name}.py"), "--turns", *words]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment)
        assert process.stdin and process.stdout
        self.stdin, self.stdout = process.stdin, process.stdout
        stack.enter_context(process)

    def measure(self) -> Any:
        print(file=self.stdin, flush=True)
        return json.loads(self.stdout.readline())


def compare(workload: str, dtype: str, turns: list[dict[str, Any]], exact: Any) -> bool:
    """Prints a row, and says whether the values agree."""

    def median(peer: str, key: str) -> float:
        return float(statistics.median(turn[peer][key] for turn in turns))

    difference = float(numpy.abs(numpy.array(turns[0]["saltus"]["value"]) / exact - 1).max())
    ours, peers = median("saltus", "seconds"), [peer for peer in turns[0] if peer != "saltus"]
    cells = [f"{peer} {median(peer, 'seconds') * 1e3:8.3f} ms {median(peer, 'seconds') / ours:5.2f}x" for peer in peers]
    if "share_of_peak" in turns[0]["saltus"]:
        cells.append(f"{median('saltus', 'share_of_peak'):.0%} of {median('saltus', 'peak_gflops'):.0f} GFLOPS")
    cells += [f"first result {median('saltus', 'first_result') * 1e3:.0f} ms", f"value off by {difference:.0e}"]
    print(f"{workload:20}{dtype}  saltus {ours * 1e3:8.3f} ms", *cells, sep="  ", flush=True)
    return difference < (TOLERANCE[dtype] if workload in WORKLOADS else EVENT_TOLERANCE)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each program takes; the median counts")
    parser.add_argument("--seconds", default="2", help="the length of a turn")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--torch", action="store_true", help="time PyTorch too")
    given = parser.parse_args()
    workloads = given.workloads or WORKLOADS + (EVENT_WORKLOADS if given.device == "cpu" else CARD_WORKLOADS)
    rows = [(workload, dtype) for workload in workloads for dtype in ["f64", "f32"][: 1 + (workload in WORKLOADS)]]
    # Both types are held to JAX's f64 value: in f32 its own discrete gradient loses three digits.
    exact: dict[str, Any] = {}
    agrees, together = True, os.cpu_count() or 1
    for group in (rows[first : first + together] for first in range(0, len(rows), together)):
        with ExitStack() as stack:
            started = []
            for workload, dtype in group:
                words = ["--dtype", dtype, "--device", given.device, "--seconds", given.seconds, workload]
                names = ["jax", "torch"][: 1 + (given.torch and not workload.startswith("process"))]
                started.append(([COMMAND, *words], {name: Peer(name, words, stack) for name in names}))
            if any([peer.stdout.readline() != "ready\n" for _, peers in started for peer in peers.values()]):
                raise RuntimeError("a peer has failed")
            for (workload, dtype), (command, peers) in zip(group, started):
                turns = [
                    {"saltus": json.loads(subprocess.check_output(command))}
                    | {name: peer.measure() for name, peer in peers.items()}
                    for _ in range(given.rounds)
                ]
                agrees &= compare(workload, dtype, turns, exact.setdefault(workload, turns[0]["jax"]["value"]))
    if not agrees:
        print("some value differs from JAX's", file=sys.stderr)
    return int(not agrees)


if __name__ == "__main__":
    sys.exit(main())
