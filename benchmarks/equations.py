"""Finds the equations of the dysts package's polynomial systems, beside weak-form SINDy and Operon."""

import argparse
import itertools
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from experiment import WORK, print_row, saltus
from scipy.integrate import solve_ivp
from scipy.signal import savgol_filter

DEGREE, RUNS, ROWS, ROWS_PER_PERIOD = 4, 5, 1000, 100
Array = np.ndarray
Flow = Callable[[Array], Array]


def monomials(points: Array) -> Array:
    degrees = (itertools.combinations_with_replacement(range(points.shape[1]), k) for k in range(DEGREE + 1))
    return np.stack([points[:, list(factors)].prod(1) for factors in itertools.chain(*degrees)], 1)


def coefficients(flow: Flow, size: Array) -> Array | None:
    """Those of a flow, if it is a polynomial. `size` is that of each state."""
    points = np.random.default_rng(0).uniform(-1, 1, (600, len(size)))
    with np.errstate(all="ignore"):
        rates = flow(points * size)
    if not np.isfinite(rates).all():
        return None
    scaled = np.linalg.lstsq(monomials(points), rates)[0]
    is_exact = np.allclose(monomials(points) @ scaled, rates, rtol=0, atol=1e-7 * np.abs(rates).max())
    return scaled / monomials(size[None]).T if is_exact else None


def systems(seed: int) -> Iterator[tuple[str, Array, Array, Array]]:
    """Each name with the true coefficients, the times, and clean runs on the attractor."""
    from dysts import flows
    from dysts.systems import get_attractor_list

    for name in get_attractor_list("continuous_no_delay"):
        system = getattr(flows, name)()
        if len(system.ic) > 4:
            continue

        def rates(time: float, state: Array, system: Any = system) -> Array:
            return np.ravel(system.rhs(state, time))

        truth = coefficients(lambda points: np.array([rates(0, x) for x in points]), np.full(len(system.ic), 30.0))
        if truth is None:
            continue
        step = system.period / ROWS_PER_PERIOD
        times = step * (np.arange(RUNS * ROWS) + ROWS * (1 + seed))
        path = solve_ivp(rates, (0, times[-1]), system.ic, "LSODA", times, rtol=1e-10, atol=1e-12).y.T
        if len(path) == len(times) and path.std(0).min() > 1e-6:
            yield name, truth, step * np.arange(ROWS), path.reshape(RUNS, ROWS, -1)


def evaluated(formulas: list[str | None], names: list[str]) -> Flow:
    def flow(points: Array) -> Array:
        scope = {**vars(np), **dict(zip(names, points.T, strict=True))}
        texts = [text.replace("^", "**") if text and "if(" not in text else "nan" for text in formulas]
        return np.stack([eval(text, scope) + np.zeros(len(points)) for text in texts], 1)

    return flow


def by_saltus(times: Array, runs: Array) -> list[Flow]:
    names, path = [f"s{k}" for k in range(runs.shape[2])], WORK / "chaos.csv"
    WORK.mkdir(parents=True, exist_ok=True)
    rows = np.concatenate([np.column_stack([np.full(ROWS, k), times, run]) for k, run in enumerate(runs)])
    np.savetxt(path, rows, delimiter=",", header=",".join(["run", "t", *names]), comments="")
    flow = saltus("fit", path, "--out", WORK / "chaos.fit")["flow"]
    return [evaluated([flow[name] for name in names], names)]


def by_sindy(times: Array, runs: Array) -> list[Flow]:
    """One flow for each of many thresholds, of which the truth will pick the best."""
    import pysindy

    np.random.seed(0)
    terms = pysindy.PolynomialLibrary(DEGREE)
    library = pysindy.WeakPDELibrary(function_library=terms, spatiotemporal_grid=times, K=200).fit(list(runs))
    integrals = np.concatenate([np.asarray(own) for own in library.transform(list(runs))])
    changes = np.concatenate([library.convert_u_dot_integral(run) for run in runs])
    fits = [
        pysindy.STLSQ(threshold, alpha=1e-5).fit(integrals, changes).coef_ for threshold in np.logspace(-4, 0.5, 19)
    ]

    def flow(own: Array, points: Array) -> Array:
        return np.asarray(terms.transform(points)) @ own.T

    return [partial(flow, own) for own in fits]


def by_operon(times: Array, runs: Array) -> list[Flow]:
    """Sums and products, fitted to the slopes of smoothed rows."""
    from pyoperon.sklearn import SymbolicRegressor

    step, width = times[1], runs.shape[2]
    states, rates = (savgol_filter(runs, 15, 5, order, step, axis=1).reshape(-1, width)[::3] for order in (0, 1))
    options = {"allowed_symbols": "add,mul,constant,variable", "max_length": 30, "optimizer_iterations": 5}
    limits = {"population_size": 300, "pool_size": 300, "generations": 40, "n_threads": 2, "random_state": 0}
    fits = [SymbolicRegressor(**options, **limits).fit(states, rate) for rate in rates.T]
    names = [f"s{k}" for k in range(width)]
    return [evaluated([own.get_model_string(own.model_, 15, names) for own in fits], names)]


TOOLS = {"Saltus": by_saltus, "PySINDy": by_sindy, "Operon": by_operon}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", nargs="*", default=list(TOOLS))
    parser.add_argument("--systems", type=int, default=30, help="so many, in the order of their names")
    parser.add_argument("--noise", type=float, default=0.01)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    random = np.random.default_rng(arguments.seed)
    results: dict[str, list[tuple[float, float]]] = {tool: [] for tool in arguments.tools}
    print_row("System", *(f"{tool}: error, seconds" for tool in results))
    for name, truth, times, clean in itertools.islice(systems(arguments.seed), arguments.systems):
        runs = clean + arguments.noise * clean.std((0, 1)) * random.normal(size=clean.shape)
        for tool, own in results.items():
            began = time.perf_counter()
            flows = TOOLS[tool](times, runs)
            seconds, found = (
                time.perf_counter() - began,
                [coefficients(flow, np.abs(clean).max((0, 1))) for flow in flows],
            )
            errors = [np.linalg.norm(own - truth) / np.linalg.norm(truth) for own in found if own is not None]
            own.append((min(map(float, errors), default=np.inf), seconds))
        print_row(name, *(f"{own[-1][0]:.1e}, {own[-1][1]:.1f}" for own in results.values()))
    print_row("Within 1%", *(sum(error < 0.01 for error, _ in own) for own in results.values()))
    print_row("Median seconds", *(f"{statistics.median(row[1] for row in own):.1f}" for own in results.values()))


if __name__ == "__main__":
    main()
