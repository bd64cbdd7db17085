"""How many laws the default fit finds in systems whose number of laws is known."""

import argparse
from dataclasses import replace

from experiment import System, print_row

# Each system's name, its time between rows, and its number of laws.
SYSTEMS = [
    ("lotka-volterra", 0.1, 1),
    ("toda", 0.05, 3),
    ("morse", 1e-15, 1),
    ("rigid-body", 0.05, 2),
    ("epidemic", 0.2, 2),
    ("vortices", 0.05, 4),
    ("swinging-spring", 0.02, 1),
    ("two-arms", 0.02, 1),
    ("bumpy-well", 0.1, 1),
    ("milliradians", 0.02, 1),
    ("lorenz", 0.01, 0),
    ("van-der-pol", 0.05, 0),
    ("damped-pendulum", 0.05, 0),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("systems", nargs="*", help="by default, all")
    parser.add_argument("--noise", type=float, default=0, help="as a share of each state's standard deviation")
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--library", default="on")
    arguments = parser.parse_args()
    print_row("System", "Laws", "Found", "As formulas", "Worst drift in new runs", "Flow", "VPT", "Seconds")
    for name, dt, laws in SYSTEMS:
        if arguments.systems and name not in arguments.systems:
            continue
        system = replace(
            System(f"benchmarks/systems/{name}.toml", dt, 1000), runs=arguments.runs, steps=arguments.steps
        )
        trial = system.trial("laws", 0, "--library", arguments.library, noise=arguments.noise)
        found = trial.score["invariants"]
        formulas = sum(law["formula"] is not None for law in found)
        drift = f"{max(law['data_drift'] for law in found):.0e}" if found else ""
        flow = "formula" if all(trial.summary["flow"].values()) else "network"
        seconds = f"{trial.summary['seconds']:.1f}"
        print_row(name, laws, len(found), formulas, drift, flow, f"{trial.score['vpt']:.2f}", seconds)


if __name__ == "__main__":
    main()
