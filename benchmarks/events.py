"""How well the default fit learns systems with events."""

import argparse
from dataclasses import replace

from experiment import System, medians, print_row


def system(name: str, dt: float, runs: int, steps: int, test_steps: int) -> System:
    return System(f"benchmarks/systems/{name}.toml", dt, test_steps, runs, steps, test_runs=25)


# Each system with its noise.
SYSTEMS = [
    (replace(system("fan", 0.08, 100, 50, 150), has_absolute_noise=True), 0.05),
    (system("one-ball", 1 / 30, 1000, 100, 100), 0.01),
    (system("two-balls", 1 / 30, 1000, 100, 100), 0.01),
    (system("wall-pendulum", 0.02, 200, 200, 400), 0.01),
    (system("three-balls", 1 / 30, 1000, 100, 100), 0.01),
    (system("bowl", 0.02, 200, 200, 200), 0.01),
    (system("relay", 0.2, 100, 300, 600), 0.01),
    (system("reset-neuron", 0.02, 100, 500, 1000), 0.01),
    (system("kicked", 0.05, 100, 200, 400), 0.01),
    (system("two-springs", 0.04, 100, 200, 400), 0.01),
    (system("relaxation", 0.1, 30, 1200, 1200), 0.01),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("systems", nargs="*", help="by default, all")
    parser.add_argument("--noisy", action="store_true")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--library", default="on")
    arguments = parser.parse_args()
    print_row("System", "1-step error", "VPT", "Seconds", "VPT by seed", "Kinds by seed", "Unexplained by seed")
    for case, noise in SYSTEMS:
        if arguments.systems and case.name not in arguments.systems:
            continue
        options = ["--library", arguments.library]
        trials = [
            case.trial("events", seed, *options, noise=noise * arguments.noisy) for seed in range(arguments.seeds)
        ]
        counts = [" ".join(str(len(trial.summary[key])) for trial in trials) for key in ["events", "unexplained"]]
        print_row(case.name, *medians(trials), *counts)


if __name__ == "__main__":
    main()
