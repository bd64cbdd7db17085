"""How well the default fit learns from one noisy record, as a laboratory makes it. Needs the package."""

import argparse
import statistics
import tempfile
import tomllib
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import saltus
from experiment import print_row

CASES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())


def trial(case: dict[str, Any], seed: int) -> tuple[saltus.Model, float]:
    """The fit of the record, and its VPT on the true run."""
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as file:
        print(case["model"], file=file, flush=True)
        run = saltus.simulate(file.name, until=case["rows"] / case["rate"], every=1 / case["rate"], seed=seed)
    truth = run.states[0][:, [run.columns.index(name) for name in case["columns"]]]
    record = np.concatenate([truth[:1].repeat(case.get("held", 0), 0), truth])
    record += case["noise"] * np.random.default_rng(seed).normal(size=record.shape)
    record[case.get("faults", [])] = -127
    model = saltus.fit(record, dt=1 / case["rate"], names=case["columns"])
    return model, model.score(truth)["vpt"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help="by default, all")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--show", action="store_true", help="print what each fit found")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print_row("Record", "As formulas", "Laws", "Kinds of event", "Median VPT", "Least", "Seconds")
    for name in arguments.cases:
        models, vpts = zip(*(trial(CASES[name], arguments.first_seed + seed) for seed in range(arguments.seeds)))
        summaries = [model.summary for model in models]
        counts = [" ".join(str(len(summary[key])) for summary in summaries) for key in ["invariants", "events"]]
        formulas = f"{sum(all(summary['flow'].values()) for summary in summaries)} of {len(models)}"
        seconds = statistics.median(summary["seconds"] for summary in summaries)
        print_row(name, formulas, *counts, f"{statistics.median(vpts):.2f}", f"{min(vpts):.2f}", f"{seconds:.1f}")
        print(*models * arguments.show, sep="\n\n", end="\n" * arguments.show)


if __name__ == "__main__":
    main()
