"""Reports as a browser lays them out."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest
import saltus

PROBE = """<script>
const sizes = (name) => [...document.querySelectorAll(name)].map((own) => own.getBoundingClientRect().height);
document.body.dataset.seen = JSON.stringify({
    plots: sizes("svg"), formulas: sizes("math"), text: document.body.innerText, scripts: document.scripts.length - 1,
    fetched: performance.getEntriesByType("resource").length,
    overflow: document.documentElement.scrollWidth - innerWidth,
});
</script>"""


def laid_out(page, folder):
    browser = shutil.which("chromium") or shutil.which("google-chrome") or pytest.skip("needs Chromium")
    # The page forbids all scripts, and the probe is one.
    assert "default-src 'none'" in page
    (folder / "page.html").write_text(page.replace("Content-Security-Policy", "") + PROBE, "utf-8")
    quiet = "gpu quic background-networking component-update sync".split()
    flags = [
        "--headless",
        "--no-first-run",
        f"--user-data-dir={folder}/profile",
        *(f"--disable-{own}" for own in quiet),
    ]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    line = [browser, *flags, "--dump-dom", (folder / "page.html").as_uri()]
    document = subprocess.run(line, capture_output=True, text=True, timeout=100, check=True).stdout
    seen = json.loads(html.unescape(re.search('data-seen="(.*?)"', document, re.DOTALL)[1]))
    assert seen["scripts"] == seen["fetched"] == 0 and seen["overflow"] <= 0 and min(seen["plots"]) > 100
    return seen


def test_a_fit(drops, tmp_path):
    seen = laid_out(saltus.fit(drops.states, dt=0.02, names=["<script>", "v"]).report, tmp_path)
    assert len(seen["plots"]) >= 4 and min(seen["formulas"]) > 5
    assert "<script>" in seen["text"] and "saltus.fit(" in seen["text"]


def test_a_process_and_a_policy(root, tmp_path):
    events = saltus.process.sample(root / "examples/hawkes.toml", window=(0, 100_000)).events[0]
    process = saltus.process.fit([time for time, _ in events], kind="hawkes")
    assert "rescaling" in laid_out(process.report, tmp_path)["text"] and len(process.report) < 3e6
    assert "queens" in laid_out(saltus.control(root / "examples/hive.toml", steps=5).report, tmp_path)["text"]
