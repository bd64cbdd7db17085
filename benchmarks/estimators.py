"""Reverse KL from samples of five and of ten events, under both estimators. Draws docs/estimators.png."""

import json
import subprocess
from pathlib import Path

import matplotlib.pyplot as plt

ROOT = Path(__file__).parent.parent


def main() -> None:
    lines = subprocess.run([ROOT / "target/release/saltus-bench", "estimators"], stdout=subprocess.PIPE, check=True)
    figure, axes = plt.subplots(1, 2, figsize=(8, 2.8), sharey=True, layout="constrained")
    print("| Events | Trained by | Last KL | Seconds | Variance at first: pathwise, REINFORCE | At last |")
    for run in map(json.loads, lines.stdout.splitlines()):
        plot = axes[run["events"] // 10]
        plot.semilogy(*zip(*run["curve"]), label=run["estimator"])
        plot.set(title=f"{run['events']} events", xlabel="step", ylabel="reverse KL")
        variances = [f"{a:.3g}, {b:.3g}" for a, b in zip(run["variance"]["pathwise"], run["variance"]["reinforce"])]
        cells = [run["events"], run["estimator"], f"{run['curve'][-1][1]:.4f}", f"{run['seconds']:.1f}", *variances]
        print("|", " | ".join(map(str, cells)), "|")
    axes[0].legend()
    figure.savefig(ROOT / "docs/estimators.png", dpi=100)


if __name__ == "__main__":
    main()
