"""Fits three model files to public data through Python, by turns with SciPy's least_squares over solve_ivp.

Each must come to the same log-likelihood. Saltus's time includes its errors, intervals and cross-validation.
"""

import argparse
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import saltus
from experiment import ROOT, print_row
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

MODELS = ROOT / "benchmarks" / "fits"
# The steps of SciPy's differences must be well above its solver's error.
SOLVING: dict[str, Any] = {"method": "LSODA", "rtol": 1e-6, "atol": 1e-9}
FITTING: dict[str, Any] = {"diff_step": 1e-4, "ftol": 1e-6}
STARTS = 100
AGREEMENT = 0.05


def solved(flow: Callable[..., Any], times: Any, start: Any, *parameters: float) -> Any:
    states = solve_ivp(flow, (times[0], times[-1]), start, t_eval=times, args=parameters, **SOLVING).y
    return states if np.shape(states)[-1] == len(times) else np.full((len(start), len(times)), 1e3)


def most_likely(misses: Callable[[Any], Any], guesses: list[Any], bounds: Any) -> float:
    """`misses` gives a row for each column, whose own deviation is found by turns from the best of the guesses."""

    def fitted(guess: Any, sizes: Any) -> Any:
        return least_squares(lambda x: (misses(x) / sizes).ravel(), guess, bounds=bounds, **FITTING)

    best, likelihood = min((fitted(guess, 1) for guess in guesses), key=lambda fit: fit.cost).x, -np.inf
    while True:
        rows = misses(best)
        sizes = np.sqrt(np.mean(rows**2, axis=1, keepdims=True))
        before, likelihood = likelihood, -rows.shape[1] * np.sum(np.log(sizes * np.sqrt(2 * np.pi * np.e)))
        if len(rows) == 1 or likelihood - before < AGREEMENT / 10:
            return float(likelihood)
        best = fitted(best, sizes).x


def lynx_hare(table: pd.DataFrame) -> float:
    times, logs = table["Year"].to_numpy(float), np.log(table[["Hare", "Lynx"]].to_numpy().T)

    def flow(_: float, x: Any, a: float, b: float, c: float, d: float) -> Any:
        return [x[0] * (a - b * x[1]), x[1] * (d * x[0] - c)]

    def misses(x: Any, rows: int = len(times)) -> Any:
        return np.log(np.maximum(solved(flow, times[:rows], x[4:], *x[:4]), 1e-9)) - logs[:, :rows]

    # On all rows at once this guess leads to the wrong period, so it meets the first half first.
    half = least_squares(lambda x: misses(x, 10).ravel(), [1, 0.05, 1, 0.05, 30, 4], bounds=(0, np.inf), **FITTING)
    return most_likely(misses, [half.x], (0, np.inf)) - float(logs.sum())


def antibiotic(table: pd.DataFrame) -> float:
    runs = [
        (run["time"].to_numpy(), run["value"].to_numpy(), run["conc"].iloc[0]) for _, run in table.groupby("variable")
    ]

    def flow(_: float, x: Any, rate: float, capacity: float) -> Any:
        return rate * x * (1 - x / capacity)

    def misses(x: Any) -> Any:
        each = [solved(flow, t, [0.01], x[0] / (1 + (dose / x[2]) ** x[3]), x[1]) - y for t, y, dose in runs]
        return np.hstack(each)

    return most_likely(misses, [[0.5, 0.5, 0.5, 1]], (0, np.inf))


def stat5(table: pd.DataFrame) -> float:
    wide = table.pivot(index="time", columns="observableId", values="measurement")
    times, measured, s, w = wide.index.to_numpy(), wide.to_numpy().T, 0.107, 0.45 / 1.4

    def flow(t: float, x: Any, decay: float, phos: float, *rates: float) -> Any:
        (a, b, aa, ab, bb, naa, nab, nbb), (in_same, in_mixed, out_same, out_mixed) = x.tolist(), rates
        k = 1.25e-7 * np.exp(-decay * t) * phos
        return [
            w * (2 * out_same * naa + out_mixed * nab) - k * a * (2 * a + b),
            w * (2 * out_same * nbb + out_mixed * nab) - k * b * (2 * b + a),
            k * a * a - in_same * aa,
            k * a * b - in_mixed * ab,
            k * b * b - in_same * bb,
            in_same * aa / w - out_same * naa,
            in_mixed * ab / w - out_mixed * nab,
            in_same * bb / w - out_same * nbb,
        ]

    def misses(x: Any) -> Any:
        a, b, aa, ab, bb, *_ = solved(flow, times, [143.8668, 63.7332, 0, 0, 0, 0, 0, 0], *10 ** (x - 10))
        all_a, all_b = ab + s * (a + 2 * aa), ab + (1 - s) * (b + 2 * bb)
        shares = [(ab + 2 * s * aa) / all_a, (ab + 2 * (1 - s) * bb) / all_b, all_a / (all_a + all_b)]
        return 100 * np.array(shares) - measured

    # The logarithms are kept away from zero, as SciPy's differences are relative.
    return most_likely(misses, list(np.random.default_rng(0).uniform(5, 15, (STARTS, 6))), (5, 15))


CASES: dict[str, tuple[Callable[[pd.DataFrame], float], dict[str, Any]]] = {
    "lynx-hare": (lynx_hare, {"time": "Year"}),
    "antibiotic": (antibiotic, {"run": "variable"}),
    "stat5": (stat5, {"long": "observableId,measurement", "starts": STARTS}),
}


def timed(work: Callable[[], float]) -> tuple[float, float]:
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in CASES:
        parser.add_argument(f"--{name}", dest=name, type=Path, help="the table, which docs/performance.md names")
    parser.add_argument("--rounds", type=int, default=3)
    given, agrees = vars(parser.parse_args()), True
    warnings.simplefilter("ignore")
    print_row("Fit", "Saltus, s", "SciPy, s", "Ratio", "Log-likelihood", "SciPy's")
    for name, (peer, options) in ((name, case) for name, case in CASES.items() if given[name]):
        table = pd.read_csv(given[name], sep=r"\s*[,\t]\s*", comment="#", engine="python")

        def ours() -> float:
            summary = saltus.fit(table, model=MODELS / f"{name}.toml", progress=False, **options).summary
            return float((summary or {})["log_likelihood"])

        turns = [(timed(ours), timed(lambda: peer(table))) for _ in range(given["rounds"])]
        own, other = (statistics.median(turn[side][1] for turn in turns) for side in range(2))
        values = [value for value, _ in turns[0]]
        print_row(name, f"{own:.3g}", f"{other:.3g}", f"{other / own:.0f}×", *(f"{value:.3f}" for value in values))
        agrees &= abs(values[0] - values[1]) < AGREEMENT
    if not agrees:
        print("some optimum differs from SciPy's", file=sys.stderr)
    return int(not agrees)


if __name__ == "__main__":
    sys.exit(main())
