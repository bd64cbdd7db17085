import subprocess
import sys
from pathlib import Path

import pytest
import saltus

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def swings():
    return saltus.simulate(ROOT / "examples/pendulum.toml", until=3, every=0.05, runs=12)


@pytest.fixture(scope="session")
def drops():
    return saltus.simulate(ROOT / "examples/ball.toml", until=6, every=0.02, runs=12)


@pytest.fixture(scope="session")
def ball(drops):
    return saltus.fit(drops.states, dt=0.02, names=drops.columns)


@pytest.fixture
def command(tmp_path):
    def run(*words):
        line = [sys.executable, "-m", "saltus", *map(str, words)]
        return subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=100)

    return run
