"""Reads a gigabyte of CSV, beside polars on the same cores."""

import os
import subprocess
import sys
import time

import numpy as np
import polars as pl
from experiment import ROOT

ROWS, COLUMNS = 6_000_000, 8


def main() -> None:
    path = ROOT / "target/experiments/gigabyte.csv"
    if not path.exists():
        states = {f"s{k}": np.random.default_rng(k).normal(size=ROWS) for k in range(COLUMNS)}
        pl.DataFrame({"t": np.arange(ROWS) / 100} | states).write_csv(path)
    print(f"{path.stat().st_size / 1e6:.0f} MB of text, {8 * ROWS * (COLUMNS + 1) / 1e6:.0f} MB of numbers")
    lines = {
        "saltus inspect": [str(ROOT / "target/release/saltus"), "inspect", str(path)],
        "polars": [sys.executable, "-c", f"import polars; polars.read_csv({str(path)!r})"],
    }
    for name, line in 3 * list(lines.items()):
        started = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(line, stdout=subprocess.DEVNULL).pid, 0)
        assert status == 0
        print(f"{name}: {time.perf_counter() - started:.2f} s, {usage.ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    main()
