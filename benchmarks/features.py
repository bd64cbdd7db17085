"""Times each feature through the command, Python and Rust, at three sizes. Needs release builds and the package.

The command's time includes its start, and reading and writing its files. Python is given columns in memory and Rust
what it has read, and both keep their results there.
"""

import argparse
import functools
import json
import os
import shutil
import subprocess
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars
import saltus
from experiment import COMMAND, ROOT, WORK, print_row

SYSTEMS, FOLDER = ROOT / "benchmarks" / "features", WORK / "features"
STEP = 0.05
# Runs and their rows: small, usual, and ten times that.
MANY = [(10, 200), (1000, 200), (10_000, 200)]
ONE = [(1, 2000), (1, 200_000), (1, 2_000_000)]


@dataclass(frozen=True)
class Call:
    verb: str
    model: Path | None = None
    data: Path | None = None
    options: dict[str, Any] = field(default_factory=dict)

    def words(self) -> list[str]:
        is_option = self.verb == "fit" and self.model
        named = [f"--model={self.model}"] if is_option else [self.model] if self.model else []
        options = [f"--{name}" + ("" if value is True else f"={value}") for name, value in self.options.items()]
        return [*self.verb.split(), *map(str, named), *([str(self.data)] if self.data else []), *options]


def grid(shape: tuple[int, int]) -> dict[str, Any]:
    return {"runs": shape[0], "until": (shape[1] - 1) * STEP, "every": STEP}


def made(name: str, make: Callable[[Path], object]) -> Path:
    if not (FOLDER / name).exists():
        make(FOLDER / name)
    return FOLDER / name


def table(system: str, shape: tuple[int, int], noise: float = 0, states: int | None = None) -> Path:
    def make(path: Path) -> None:
        runs = saltus.simulate(SYSTEMS / f"{system}.toml", rtol=1e-12, **grid(shape))
        values = runs.states + noise * runs.states.std((0, 1)) * np.random.default_rng(0).normal(size=runs.states.shape)
        columns = {name: values[..., index].ravel() for index, name in enumerate(runs.columns[:states])}
        polars.DataFrame({"run": np.arange(shape[0]).repeat(shape[1]), "t": runs.times.ravel()} | columns).write_csv(
            path
        )

    return made(f"{system}-{shape[0]}x{shape[1]}-{noise}-{states}.csv", make)


def events(count: int) -> Path:
    def make(path: Path) -> None:
        drawn = saltus.process.sample(SYSTEMS / "calls.toml", window=(0, count)).events[0]
        polars.DataFrame(drawn, ["t", "event"], orient="row").write_csv(path)

    return made(f"calls-{count}.csv", make)


def fitted(name: str, data: Path, fit: Callable[..., saltus.Model] = saltus.fit, **options: Any) -> Path:
    return made(f"{name}.fit", lambda path: fit(data, **options).save(path))


def features() -> Iterator[tuple[str, Callable[[Any], Call], list[Any]]]:
    """Each feature's name, its call at a size, and its sizes."""
    network: dict[str, Any] = {"library": "off", "invariants": 0, "steps": 2000}
    models: dict[str, Callable[[], Path]] = {
        "formulas": lambda: fitted("formulas", table("springs", MANY[1])),
        "a network": lambda: fitted("network", table("springs", MANY[1]), **network),
        "events": lambda: fitted("events", table("rattle", MANY[1])),
        "positions": lambda: fitted("positions", table("swing", MANY[1], 0.003, 1)),
    }
    tables: dict[str, Callable[[Any], Path]] = {
        "formulas": functools.partial(table, "springs"),
        "a network": functools.partial(table, "springs"),
        "events": functools.partial(table, "rattle"),
        "positions": lambda shape: table("swing", shape, 0.003, 1),
    }
    rattle, calls = SYSTEMS / "rattle.toml", SYSTEMS / "calls.toml"
    for runs, sizes in [("many runs", MANY), ("one run", ONE)]:
        yield f"simulate, {runs}", lambda size: Call("simulate", SYSTEMS / "springs.toml", None, grid(size)), sizes
        for kind, data in tables.items():
            options = network if kind == "a network" else {}
            yield f"fit, {kind}, {runs}", lambda size: Call("fit", None, data(size), options), sizes
            for verb in ["predict", "score"]:
                yield f"{verb}, {kind}, {runs}", lambda size: Call(verb, models[kind](), data(size)), sizes
        yield f"fit, noise, {runs}", lambda size: Call("fit", None, table("springs", size, 0.01)), sizes
        yield f"fit, noisy events, {runs}", lambda size: Call("fit", None, table("rattle", size, 0.01)), sizes
        yield f"fit, a model file, {runs}", lambda size: Call("fit", rattle, table("rattle", size, 0.01)), sizes
    yield "invariants", lambda size: Call("invariants", models["formulas"](), table("springs", size)), MANY
    gradient = {"until": 10, "gradient": True}
    yield (
        "simulate, gradients",
        lambda runs: Call("simulate", rattle, None, gradient | {"runs": runs}),
        [10, 1000, 10_000],
    )
    counts = [1000, 100_000, 1_000_000]
    yield "process sample", lambda count: Call("process sample", calls, None, {"window": f"0,{count}"}), counts
    yield "process fit", lambda count: Call("process fit", None, events(count)), counts
    yield "process score", lambda count: Call("process score", calls, events(count)), counts
    yield "control", lambda looks: Call("control", SYSTEMS / "tank.toml", None, {"looks": looks}), [25, 250, 2500]
    for form in ["c", "onnx"]:
        yield f"export, {form}", lambda kind: Call("export", models[kind](), None, {"format": form}), list(models)[:3]


def by_command(call: Call) -> tuple[float, float]:
    """Seconds and megabytes."""
    target = FOLDER / "result"
    shutil.rmtree(target) if target.is_dir() else target.unlink(missing_ok=True)
    words = [COMMAND, *call.words(), *([] if call.verb.endswith("score") else ["--out", str(target)])]
    began = time.perf_counter()
    # A child that is forked from this process would count this one's memory too.
    ran = subprocess.run(["time", "--format=%M", *words], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
    return time.perf_counter() - began, int(ran.stderr.split()[-1]) / 1024


def by_python(call: Call) -> float:
    model: Any = call.model and saltus.load(call.model)
    data, options = call.data and polars.read_csv(call.data), call.options
    work = {
        "fit": lambda: saltus.fit(data, model=model, **options),
        "predict": lambda: model.predict(data),
        "score": lambda: model.score(data),
        "invariants": lambda: model.invariants(data),
        "simulate": lambda: model.simulate(**options),
        "export": lambda: model.export(FOLDER / f"exported.{options['format']}", force=True),
        "control": lambda: saltus.control(model, **options),
        "process fit": lambda: saltus.process.fit(data),
        "process score": lambda: saltus.process.score(model, data),
        "process sample": lambda: saltus.process.sample(model, **options),
    }[call.verb]
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def by_rust(call: Call) -> float:
    line = [os.path.join(os.path.dirname(COMMAND), "saltus-bench"), "--", *call.words()]
    return float(json.loads(subprocess.check_output(line))["seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="*", help="parts of their names; by default, all")
    parser.add_argument("--sizes", type=int, default=3, help="how many of the three")
    parser.add_argument("--command-only", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    FOLDER.mkdir(parents=True, exist_ok=True)
    print_row("Feature", "Small", "Usual", "Ten times", "MB", "Least VPT")
    print_row(*["---"] * 6)
    for name, call_at, sizes in features():
        if any(part in name for part in arguments.features or [""]):
            cells, vpts = [], []
            for call in map(call_at, sizes[: arguments.sizes]):
                seconds, megabytes = by_command(call)
                if call.verb == "fit":
                    vpts.append(json.loads((FOLDER / "result/summary.json").read_text())["validation"]["vpt"])
                others = [] if arguments.command_only else [by_python(call), by_rust(call)]
                cells.append(
                    ", ".join(np.format_float_positional(own, 2, False, False, "-") for own in [seconds, *others])
                )
            print_row(name, *cells, round(megabytes), f"{min(vpts):.2f}" if vpts else "")


if __name__ == "__main__":
    main()
