"""The four systems of the FINDE paper: its Table 3, and the default fit on the same data."""

import argparse
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from experiment import System, Trial, medians, print_row, saltus


@dataclass(frozen=True)
class Case:
    """A system with the paper's settings for it."""

    system: System
    options: str
    steps: int
    # The best numbers of invariants under cFINDE and under dFINDE, and the most that were tried.
    best: tuple[int, int]
    most: int


CASES = [
    Case(System("examples/two-body.toml", 0.01, 10_000), "--base hnn", 100_000, best=(2, 2), most=6),
    Case(System("examples/double-pendulum.toml", 0.1, 5000), "--order 2", 100_000, best=(5, 5), most=6),
    Case(System("examples/fitzhugh-nagumo.toml", 0.1, 2000, slack=5), "--order 1", 30_000, best=(2, 2), most=3),
    Case(System("examples/kdv.toml", 0.001, 10_000), "--base cnn", 30_000, best=(3, 4), most=6),
]
# The double pendulum's rods and their rates.
CONSTRAINTS = [
    "s1^2 + s2^2",
    "(s3 - s1)^2 + (s4 - s2)^2",
    "s1 * s5 + s2 * s6",
    "(s3 - s1) * (s7 - s5) + (s4 - s2) * (s8 - s6)",
]


def paper_cells(case: Case, which: str, steps: int | None) -> Iterator[tuple[str, list[object]]]:
    paper: list[object] = ["--preset", "paper", "--steps", steps or case.steps, *case.options.split()]
    if which != "known":
        yield "base", [*paper, "--invariants", 0]
    for count in range(1, case.most + 1):
        for name, projection, best in zip(["cFINDE", "dFINDE"], ["continuous", "discrete"], case.best):
            if which == "table" or which == "best" and count == best:
                yield f"{name}-{count}", [*paper, "--invariants", count, "--projection", projection]
    if which != "best" and case.system.name == "double-pendulum":
        yield "known", [*paper, "--invariants", 0, *(f"--known={formula}" for formula in CONSTRAINTS)]


def remainder(values: list[float], basis: list[list[float]]) -> list[float]:
    """What a linear fit on some orthogonal columns leaves of the values."""
    for column in basis:
        share = sum(a * b for a, b in zip(values, column)) / sum(b * b for b in column)
        values = [a - share * b for a, b in zip(values, column)]
    return values


def momenta_left(system: System, trial: Trial) -> float:
    """The largest share of a momentum's deviation that no linear sum of the learned invariants gives."""
    data = system.simulated(100, 10, 2000)
    runs = saltus("invariants", trial.folder, data)["runs"]
    rows = [list(map(float, line.split(",")[2:])) for line in data.read_text().splitlines()[1:]]
    basis = [[1.0] * len(rows)]
    for name in runs[0]["values"]:
        basis.append(remainder([value for run in runs for value in run["values"][name]], basis))
    momenta = [[row[4 + axis] + row[6 + axis] for row in rows] for axis in range(2)]
    return max(math.hypot(*remainder(own, basis)) / math.hypot(*remainder(own, basis[:1])) for own in momenta)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cells",
        choices=["table", "best", "known", "default", "networks", "noisy"],
        help="all of Table 3 with the known constraints; its base and best K; the known constraints alone; "
        "the default fit; that with --library off; or that of data with noise of 1%%",
    )
    parser.add_argument("systems", nargs="*", help="by default, all four")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, help="shortens the paper's training")
    parser.add_argument("--test-steps", type=int, help="shortens the test runs")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    arguments = parser.parse_args()
    own: dict[str, list[object]] = {"default": [], "networks": ["--library", "off"], "noisy": []}
    noise = 0.01 if arguments.cells == "noisy" else 0
    print_row("System", "Fit", "1-step error", "VPT", "Seconds", "VPT by seed", "Invariants by seed")
    for case in CASES:
        if arguments.systems and case.system.name not in arguments.systems:
            continue
        system = replace(
            case.system, test_steps=arguments.test_steps or case.system.test_steps, device=arguments.device
        )
        is_own = arguments.cells in own
        cells = [(arguments.cells, own[arguments.cells])] if is_own else None
        for label, options in cells or paper_cells(case, arguments.cells, arguments.steps):
            trials = [system.trial(label, seed, *options, noise=noise) for seed in range(arguments.seeds)]
            counts = " ".join(str(len(trial.summary["invariants"])) for trial in trials)
            print_row(case.system.name, label, *medians(trials), counts)
            if label == "networks" and case.system.name == "two-body":
                print(f"Of the momenta, {max(momenta_left(case.system, trial) for trial in trials):.0e} is left.")


if __name__ == "__main__":
    main()
