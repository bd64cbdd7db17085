"""Runs each workload in Saltus and in its peers by turns, checks that they agree, and prints the ratios."""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy

HERE = Path(__file__).parent
WORKLOADS = ["train-node", "train-hnn", "train-dfinde", "train-cfinde", "train-small", "rollout"]
EVENT_WORKLOADS = ["ball-1", "ball-1024", "neural-events", "process-likelihood", "process-sample"]
TOLERANCE = {"f32": 1e-4, "f64": 1e-8}
# Adaptive solvers take different steps, and agree to about their own tolerance.
EVENT_TOLERANCE = 1e-5


def measure(peer: str, workload: str, dtype: str) -> dict[str, Any]:
    program = (
        [HERE.parent / "target/release/saltus-bench"]
        if peer == "saltus"
        else [sys.executable, HERE / f"with_{peer}.py"]
    )
    line = subprocess.run([*map(str, program), "--dtype", dtype, workload], stdout=subprocess.PIPE, check=True).stdout
    result: dict[str, Any] = json.loads(line)
    return result


def compare(workload: str, peers: list[str], rounds: int) -> bool:
    """Prints a row for each type, and says whether the values agree."""
    agrees, exact = True, None
    peers = peers[:1] if workload.startswith("process") else peers
    has_events = workload in EVENT_WORKLOADS
    for dtype in ["f64"] if has_events else ["f64", "f32"]:
        turns = [{peer: measure(peer, workload, dtype) for peer in ["saltus", *peers]} for _ in range(rounds)]

        def median(peer: str, key: str) -> float:
            return float(statistics.median(turn[peer][key] for turn in turns))

        # Both types are held to JAX's f64 value: in f32 its own discrete gradient loses three digits.
        exact = numpy.array(turns[0]["jax"]["value"]) if exact is None else exact
        difference = float(numpy.abs(numpy.array(turns[0]["saltus"]["value"]) / exact - 1).max())
        agrees &= difference < (EVENT_TOLERANCE if has_events else TOLERANCE[dtype])
        ours = median("saltus", "seconds")
        ratios = [
            f"{peer} {median(peer, 'seconds') * 1e3:8.3f} ms {median(peer, 'seconds') / ours:5.2f}x" for peer in peers
        ]
        peak = (
            ""
            if has_events
            else f"{median('saltus', 'share_of_peak'):.0%} of {median('saltus', 'peak_gflops'):.0f} GFLOPS"
        )
        first = f"first result {median('saltus', 'first_result') * 1e3:.0f} ms"
        print(
            f"{workload:14}{dtype}  saltus {ours * 1e3:8.3f} ms",
            *ratios,
            peak,
            first,
            f"value off by {difference:.0e}",
            sep="  ",
            flush=True,
        )
    return agrees


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=WORKLOADS + EVENT_WORKLOADS)
    parser.add_argument("--rounds", type=int, default=3, help="turns that each program takes; the median counts")
    parser.add_argument("--torch", action="store_true", help="time PyTorch too")
    arguments = parser.parse_args()
    peers = ["jax", "torch"] if arguments.torch else ["jax"]
    if all([compare(workload, peers, arguments.rounds) for workload in arguments.workloads]):
        return 0
    print("some value differs from JAX's", file=sys.stderr)
    return 1


if __name__ == "__main__":
    sys.exit(main())
