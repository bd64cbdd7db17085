"""Learned policies beside every constant one, the best periodic schedule, and REINFORCE given the same time."""

import argparse
import csv
import itertools
import json
import subprocess
import tomllib
from pathlib import Path
from typing import Any

import numpy as np
from experiment import COMMAND

ROOT = Path(__file__).parent.parent
FOLDER = ROOT / "target/experiments/control"


def saltus(*words: object) -> Any:
    command = [COMMAND, *map(str, words), "--json", "--force"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL).stdout)


def best_periodic(example: Path) -> float:
    """Over periods, phases and each control's share of the period. Every schedule is a run of one prediction."""
    text = example.read_text()
    model = tomllib.loads(text)
    controls, until = model["controls"], model["reward"]["until"]
    added = ["period", "phase", *(f"share_{name}" for name in controls)]
    text = text.replace("[state]\n", "[state]\n" + "".join(f"{name} = 0\n" for name in added))
    for name, (low, high) in controls.items():
        wave = f"cos(2 * pi * (t / period - phase)) - cos(pi * share_{name})"
        for direction, value in [("rising", high), ("falling", low)]:
            text += f'[[events]]\nwhen = "{wave}"\ndirection = "{direction}"\nset.{name} = {value}\n'
    (FOLDER / "periodic.toml").write_text(text)
    fineness = 24 // len(controls) ** 2
    shares = itertools.product(np.linspace(0.05, 0.95, 5 + fineness // 4), repeat=len(controls))
    grid = itertools.product(
        until * np.geomspace(0.005, 1, 4 * fineness), (np.arange(fineness) + 0.3) / fineness, shares
    )
    with open(FOLDER / "starts.csv", "w") as file:
        rows = csv.writer(file)
        rows.writerow(["run", *added, *model["state"], *controls, "reward"])
        for run, (period, phase, own) in enumerate(grid):
            on = [int(np.cos(2 * np.pi * phase) > np.cos(np.pi * share)) for share in own]
            values = [pair[side] for pair, side in zip(controls.values(), on)]
            rows.writerow([run, period, phase, *own, *model["state"].values(), *values, 0])
    result = saltus("predict", FOLDER / "periodic.toml", FOLDER / "starts.csv", "--until", until, "--every", until)
    print(f"{example.stem}: {len(result['runs'])} periodic schedules", flush=True)
    return float(max(run["state"]["reward"] for run in result["runs"] if run["t"] == until))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples", nargs="*", default=["hodgkin-huxley", "hiv"])
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name in arguments.examples:
        example = ROOT / f"examples/{name}.toml"
        print(f"{name}: best periodic {best_periodic(example):.4g}", flush=True)
        for seed in range(arguments.seeds):

            def learn(kind: str, *options: object) -> Any:
                found = saltus("control", example, "--seed", seed, "--out", FOLDER / f"{name}-{kind}-{seed}", *options)
                constant = max(constant["reward"] for constant in found["constants"])
                figures = f"{found['reward']:.4g} in {found['seconds']:.0f} s, {found['switches']:.0f} switches"
                print(f"{name} seed {seed} {kind}: {figures}; best constant {constant:.4g}", flush=True)
                return found

            seconds = learn("stochastic")["seconds"]
            learn("deterministic", "--deterministic")
            if seed == 0:
                learn("reinforce", "--estimator", "reinforce", "--steps", 10**6, "--budget", seconds)


if __name__ == "__main__":
    main()
