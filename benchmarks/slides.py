"""The experiments of Neural Event Functions: the default fit beside an LSTM, a neural ODE, and networks for the flow,
the guard and the update that are trained from end to end."""

import argparse
import time
from pathlib import Path

import lstm
import matplotlib.pyplot as plt
import numpy as np
from events import SYSTEMS
from experiment import ROOT, WORK, System, print_row, saltus
from numpy.typing import NDArray

NAMES = ["fan", "one-ball", "two-balls"]
# Every model's evaluations are counted under this solver, which takes six for each step and one after each event.
SOLVER = ["--method", "dopri5", "--rtol", 1e-8]
END_TO_END_RUNS = 32
# Its windows grow with the steps taken, so they must be about what the budget allows.
END_TO_END_STEPS_PER_SECOND = 250


def table(path: Path, runs: int) -> NDArray:
    return np.loadtxt(path, delimiter=",", skiprows=1)[:, 2:].reshape(runs, -1, len(names_in(path)))


def names_in(path: Path) -> list[str]:
    with path.open() as lines:
        return next(lines).strip().split(",")[2:]


def predicted(folder: Path, test: Path, rows: int) -> NDArray:
    """A run that fails stays where it ended."""
    paths = [
        np.array([run["values"][name] for name in names_in(test)]).T for run in saltus("predict", folder, test)["runs"]
    ]
    return np.array([np.pad(path, ((0, rows - len(path)), (0, 0)), "edge") for path in paths])


def evaluations(folder: Path, case: System, starts: NDArray) -> str:
    counts = []
    for start in starts:
        values = [f"--set=s{k + 1}={value}" for k, value in enumerate(start)]
        run = saltus("simulate", folder, "--until", case.dt * case.test_steps, *SOLVER, *values)["runs"][0]
        counts.append(6 * run["steps"] + len(run["events"]))
    return f"{np.mean(counts):.0f}"


def end_to_end_file(training: NDArray, has_modes: bool) -> str:
    """Networks for everything. As in the slides, the fan's events set a mode, and the balls' set their velocities."""
    count, mean, scale = training.shape[2], training.mean((0, 1)), training.std((0, 1))
    states = [f"s{k + 1}" for k in range(count)]
    changed = ["m1", "m2", "m3"] if has_modes else states[count // 2 :]
    inputs = [f"({name} - {m}) / {s}" for name, m, s in zip(states, mean, scale)] + (changed if has_modes else [])
    seen, size = ", ".join(inputs), f"inputs = {len(inputs)}, hidden = [32, 32]"
    positions = [] if has_modes else [f'{a} = "{b}"' for a, b in zip(states, changed)]
    moved = states if has_modes else changed
    return "\n".join(
        ["[state]", *(f"{name} = 0" for name in dict.fromkeys(states + changed))]
        + ["[networks]", f"f = {{ {size}, outputs = {len(moved)} }}", f"g = {{ {size}, outputs = 1, seed = 1 }}"]
        + [f"h = {{ {size}, outputs = {len(changed)}, seed = 2 }}"]
        + ["[flow]", *positions, *(f'{name} = "10 * f({seen})[{k}]"' for k, name in enumerate(moved))]
        + ["[[events]]", f'when = "g({seen})"', 'direction = "rising"']
        + [f'set.{name} = "{name} + 10 * h({seen})[{k}]"' for k, name in enumerate(changed)]
    )


def compare(case: System, seconds: float, axes: NDArray) -> None:
    data, test = case.training(0), case.test(0)
    training, truth = table(data, case.runs), table(test, case.test_runs)
    file = WORK / f"{case.name}-end-to-end.toml"
    file.write_text(end_to_end_file(training, case.name == "fan"))
    budget: list[object] = ["--budget", seconds, "--steps", 10**9]
    passes: list[object] = ["--budget", seconds, "--steps", round(END_TO_END_STEPS_PER_SECOND * seconds)]
    fits: dict[str, list[object]] = {
        "Saltus": [data],
        "Neural ODE": [data, "--preset", "paper", "--width", 64, "--order", 1 if case.name == "fan" else 2, *budget],
        "End to end": [case.simulated(END_TO_END_RUNS, case.steps, 0), "--model", file, *passes],
    }
    for label, plot in zip([*fits, "LSTM"], axes):
        began, folder = time.perf_counter(), WORK / f"{case.name}-{label}.fit"
        if label in fits:
            took = saltus("fit", *fits[label], "--out", folder)["seconds"]
            paths, count = predicted(folder, test, truth.shape[1]), evaluations(folder, case, truth[:, 0])
        else:
            paths, count = lstm.predict(training, truth[:, 0], truth.shape[1], seconds), ""
            took = time.perf_counter() - began
        is_valid = (((paths - truth) / training.std((0, 1))) ** 2).mean(2)[:, 1:] < 0.01
        vpt = np.cumprod(is_valid, 1).mean()
        print_row(case.name, label, f"{((paths - truth) ** 2).mean():.1e}", f"{vpt:.2f}", count, f"{took:.0f}")
        for x in range(0, max(truth.shape[2] // 2, 1), 2):
            plot.plot(truth[0, :, x], truth[0, :, x + 1], color="0.8", linewidth=4)
            limits = plot.axis()
            plot.plot(paths[0, :, x], paths[0, :, x + 1], linewidth=1)
            plot.axis(limits if case.name == "fan" else (0, 5, 0, 5))
        plot.set(title=f"{case.name}: {label}", xticks=[], yticks=[])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=15, help="each baseline's time to train")
    seconds = parser.parse_args().seconds
    figure, axes = plt.subplots(len(NAMES), 4, figsize=(10, 7.5), layout="constrained")
    print_row("System", "Model", "Mean squared error", "VPT", "Evaluations", "Seconds")
    for case, row in zip((case for case, _ in SYSTEMS if case.name in NAMES), axes):
        compare(case, seconds, row)
    figure.savefig(ROOT / "docs" / "slides.png", dpi=80)


if __name__ == "__main__":
    main()
