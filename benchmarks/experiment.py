"""Runs the command on simulated systems, for the scripts that measure how well it learns."""

import csv
import json
import os
import random
import statistics
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "target" / "experiments"
COMMAND = os.environ.get("SALTUS", str(ROOT / "target" / "release" / "saltus"))
NUMERICAL_FAILURE = 3


def saltus(*arguments: object) -> Any:
    """The command's JSON. A run that fails numerically still counts, with its score so far."""
    ran = subprocess.run([COMMAND, *map(str, arguments), "--json", "--force"], capture_output=True, text=True)
    if ran.returncode not in (0, NUMERICAL_FAILURE):
        raise RuntimeError(ran.stderr)
    return json.loads(ran.stdout)


def add_noise(rows: list[list[str]], size: float, is_absolute: bool, seed: int) -> None:
    """Adds normal noise. Unless it is absolute, its size is a share of each state's standard deviation."""
    generator = random.Random(seed)
    for column in range(2, len(rows[0])):
        spread = statistics.pstdev(float(row[column]) for row in rows[:: len(rows) // 5000 + 1])
        deviation = size if is_absolute else size * spread
        for row in rows:
            row[column] = repr(generator.gauss(float(row[column]), deviation))


@dataclass(frozen=True)
class System:
    """A model file, and how it is sampled."""

    file: str
    dt: float
    test_steps: int
    runs: int = 1000
    steps: int = 500
    test_runs: int = 30
    slack: int = 0
    has_absolute_noise: bool = False
    device: str = "cpu"

    @property
    def name(self) -> str:
        return Path(self.file).stem

    def simulated(self, runs: int, steps: int, seed: int, noise: float = 0) -> Path:
        """A file of runs, whose states are called s1, s2 and so on."""
        path = WORK / f"{self.name}-{runs}x{steps}-{seed}-{noise}.csv"
        if not path.exists():
            WORK.mkdir(parents=True, exist_ok=True)
            named = path.with_suffix(".named")
            grid = ["--until", steps * self.dt, "--every", self.dt]
            saltus("simulate", ROOT / self.file, "--runs", runs, "--seed", seed, "--rtol", 1e-13, *grid, "--out", named)
            with named.open() as source, named.with_suffix(".part").open("w") as out:
                print("run,t", *(f"s{k}" for k in range(1, next(source).count(","))), sep=",", file=out)
                if noise:
                    rows = list(csv.reader(source))
                    add_noise(rows, noise, self.has_absolute_noise, seed)
                    csv.writer(out).writerows(rows)
                else:
                    out.writelines(source)
            named.unlink()
            named.with_suffix(".part").rename(path)
        return path

    def training(self, seed: int, noise: float = 0) -> Path:
        return self.simulated(self.runs, self.steps, seed, noise)

    def test(self, seed: int) -> Path:
        return self.simulated(self.test_runs, self.test_steps, 1000 + seed)

    def trial(self, label: str, seed: int, *options: object, noise: float = 0) -> "Trial":
        folder = WORK / f"{self.name}-{label}-{seed}.fit"
        device = ["--device", self.device]
        summary = saltus("fit", self.training(seed, noise), "--seed", seed, "--out", folder, *device, *options)
        return Trial(folder, summary, saltus("score", folder, self.test(seed), "--slack", self.slack, *device))


@dataclass(frozen=True)
class Trial:
    """A fit, and its score on clean test runs."""

    folder: Path
    summary: Any
    score: Any


def medians(trials: list[Trial]) -> list[str]:
    """The median 1-step error, VPT and seconds of some fits, and each one's VPT."""
    one_step = statistics.median(trial.score["one_step"] or float("inf") for trial in trials)
    vpts = [trial.score["vpt"] for trial in trials]
    seconds = statistics.median(trial.summary["seconds"] for trial in trials)
    return [f"{one_step:.1e}", f"{statistics.median(vpts):.3f}", f"{seconds:.1f}", " ".join(f"{v:.3f}" for v in vpts)]


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
