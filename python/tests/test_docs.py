"""Runs the manual's examples, each page's in order and in one folder."""

import os
import re
import subprocess
import sys

import pytest


@pytest.fixture
def examples(root, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(root / "examples")
    monkeypatch.chdir(tmp_path)

    def of(page, language):
        found = re.findall(f"```{language}\n(.*?)```", (root / f"docs/{page}.md").read_text("utf-8"), re.DOTALL)
        assert found
        return "".join(found)

    return of


@pytest.mark.parametrize("page", ["python", "torch"])
@pytest.mark.filterwarnings("error::saltus.torch.CallbackWarning")
def test_python(examples, page):
    exec(compile(examples(page, "python"), page, "exec"), {})


@pytest.mark.parametrize("page", ["tutorial", "processes", "control", "export"])
def test_commands(examples, page):
    script = f'saltus() {{ "$PYTHON" -m saltus "$@"; }}\n{examples(page, "sh")}'
    ran = subprocess.run(
        ["bash", "-ec", script], capture_output=True, text=True, env=os.environ | {"PYTHON": sys.executable}
    )
    assert ran.returncode == 0, ran.stderr
