"""Times whole commands, with their peak memory, on chains of pendulums of several shapes. Needs a release build."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SALTUS = Path(__file__).resolve().parent.parent / "target/release/saltus"
NETWORK = "--library off --invariants 0 --steps 1000"

# States, runs, rows in a run, and options of the fit.
SHAPES = [
    (2, 1, 10_000, ""),
    (2, 10_000, 100, ""),
    (2, 100, 100, f"{NETWORK} --width 17"),
    (2, 100, 100, f"{NETWORK} --width 512"),
    (100, 1, 10_000, ""),
    (100, 100, 100, ""),
    (8, 500, 100, ""),
    (8, 5_000, 100, ""),
    (8, 50_000, 100, ""),
]


def chain(states: int) -> str:
    count = states // 2
    starts = [f'{name}{k} = "uniform(-1, 1)"' for name in "qv" for k in range(count)]
    rates = [f'q{k} = "v{k}"' for k in range(count)]
    rates += [f'v{k} = "q{(k + 1) % count} + q{(k - 1) % count} - 2 * q{k} - sin(q{k})"' for k in range(count)]
    return "\n".join(["[state]", *starts, "[flow]", *rates])


def timed(line: str, folder: str) -> str:
    began = time.perf_counter()
    process = subprocess.Popen([str(SALTUS), *line.split()], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: saltus {line}")
    return f"{time.perf_counter() - began:.2f} s, {usage.ru_maxrss / 1024:.0f} MB"


def main() -> None:
    print("| States | Runs × rows | Numbers | Options | `simulate` | `fit` | `predict` | `score` | VPT |")
    print("| --- " * 9 + "|")
    for states, runs, rows, options in SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "chain.toml").write_text(chain(states))
            lines = [
                f"simulate chain.toml --runs {runs} --until {(rows - 1) / 20} --every 0.05 --out data.csv",
                f"fit data.csv {options}",
                "predict data.fit data.csv --out future.csv",
                "score data.fit data.csv",
            ]
            results = [timed(line, folder) for line in lines]
            vpt = json.loads(Path(folder, "data.fit/summary.json").read_text())["validation"]["vpt"]
        size = f"{runs * rows * (states + 1) * 8 / 2**20:.1f} MB"
        cells = [str(states), f"{runs:,} × {rows:,}", size, options and f"`{options}`", *results, f"{vpt:.2f}"]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
