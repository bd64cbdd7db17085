"""Many fits of one data set, through joblib."""

import hashlib
import itertools
import json
import os
import pickle
import tempfile
import warnings
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, CancelledError
from pathlib import Path
from typing import Any

from . import _data, _native, _options
from ._model import Model, fit, load, opened
from ._progress import Attendant

Outcome = tuple[int, Model | str]


class Table(list[dict[str, Any]]):
    """A row for each fit. `table["vpt"]` is a column, and `pandas.DataFrame(table)` a frame."""

    def __getitem__(self, key: Any) -> Any:
        return [row[key] for row in self] if isinstance(key, str) else super().__getitem__(key)

    def __repr__(self) -> str:
        names = [name for name in (self[0] if self else ()) if name != "path"]
        text = [
            names,
            *(
                [f"{row[name]:.4g}" if isinstance(row[name], float) else str(row[name]) for name in names]
                for row in self
            ),
        ]
        widths = [max(map(len, column)) for column in zip(*text)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in text)


class Files(list[tuple[str, bytes]]):
    """Files' names and bytes, which a worker needs no shared disk for."""


def _fit_one(number: int, data: Any, options: dict[str, Any]) -> Outcome:
    # Workers say by this variable how many cores are each one's.
    threads = os.environ.get("OMP_NUM_THREADS", "")
    options = {"threads": int(threads) if threads.isdigit() else None, "progress": False} | options
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        if isinstance(data, Files):
            paths = [Path(folder, str(index), name) for index, (name, _) in enumerate(data)]
            for path, (_, content) in zip(paths, data):
                path.parent.mkdir()
                path.write_bytes(content)
            data = paths
        try:
            return number, fit(data, **options)
        except Exception as error:
            return number, f"{type(error).__name__}: {error}".replace(folder + os.sep, "")


def _outcomes(data: Any, jobs: dict[int, dict[str, Any]], n_jobs: int | None) -> Iterator[Outcome]:
    """Each fit's outcome as it arrives. If workers keep dying, a fit goes alone, so that only the cause is lost."""
    import joblib

    backend, configured = joblib.parallel.get_active_backend()
    n_jobs = n_jobs or configured or -1
    # A back end that cannot hand results over as they come gets its work in waves.
    streams = backend.supports_return_generator
    size, left = len(jobs) if streams else joblib.effective_n_jobs(n_jobs), dict(jobs)
    deaths = 0
    while left:
        wave = list(left)[: size if deaths < 2 else 1]
        parallel = joblib.Parallel(n_jobs, batch_size=1, return_as="generator_unordered" if streams else "list")
        try:
            for number, outcome in parallel(joblib.delayed(_fit_one)(number, data, left[number]) for number in wave):
                del left[number]
                deaths = 0
                yield number, outcome
        except Exception as error:
            is_death = any(word in type(error).__name__ for word in ("Worker", "Ray"))
            if not is_death and not isinstance(error, BrokenExecutor | CancelledError):
                raise
            deaths = (deaths + 1) % 3
            if deaths == 0:
                del left[wave[0]]
                yield wave[0], f"its worker died: {error}"


def _fingerprint(data: Any) -> bytes:
    digest = hashlib.sha256(_native.VERSION.encode())
    frames: Any = [data] if isinstance(data, Files) else _data.table(data)[1]
    for frame in frames:
        digest.update(b"\0")
        for name, values in frame:
            digest.update(repr((name, len(values))).encode())
            digest.update(values.tobytes() if hasattr(values, "tobytes") else pickle.dumps(values))
    return digest.digest()


def _plain(value: Any) -> Any:
    if isinstance(value, Model):
        return hashlib.sha256(pickle.dumps(value._native)).hexdigest()
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _row(options: dict[str, Any], folder: Path, error: str | None) -> dict[str, Any]:
    figures = dict.fromkeys(["vpt", "one_step", "n_invariants", "n_events", "seconds", "path"])
    if error is None:
        summary = load(folder).summary or {}
        validation, counts = summary["validation"], [len(summary["invariants"]), len(summary["events"])]
        figures = dict(
            zip(figures, [validation["vpt"], validation["one_step"], *counts, summary["seconds"], str(folder)])
        )
    return options | figures | {"error": error}


def sweep(
    data: Any, *, out: str | os.PathLike[str] = "saltus-sweep", n_jobs: int | None = None, **options: Any
) -> Table:
    """Fits `data` under every combination of the keywords of `fit` that are given several values.

    A keyword that takes a list, such as `columns`, is swept over a list of lists. Each finished fit is kept in a folder
    under `out`, and is not done again for the same data and options. One that fails has its `error` in its row.
    `joblib.parallel_config(backend="dask")` or `"ray"` sends the fits to a cluster.
    """
    attendant, kinds = Attendant("sweeping", {"progress": options.pop("progress", None)}), _options.kinds("fit")
    _options.check_names("sweep", options, [*kinds, "model", "names", "times", "threads", "device"])

    def is_swept(name: str, value: Any) -> bool:
        takes_list = kinds.get(name) == "list" or name == "names"
        is_several = name != "times" and (isinstance(value, list | tuple) or _options.is_several(value))
        return is_several and (not takes_list or any(map(_options.is_several, value)))

    axes = {name: list(value) for name, value in options.items() if is_swept(name, value)}
    rows = [dict(zip(axes, values)) for values in itertools.product(*axes.values())]
    jobs = [options | row for row in rows]
    jobs = [job | {"model": opened(job["model"])} if job.get("model") is not None else job for job in jobs]
    paths = data if isinstance(data, list | tuple) else [data]
    if paths and _data.is_path(paths[0]):
        data = Files((Path(path).name, Path(path).read_bytes()) for path in paths)
    fingerprint = _fingerprint(data)
    keys = [json.dumps(job | {"threads": None}, sort_keys=True, default=_plain).encode() for job in jobs]
    folders = [Path(out, hashlib.sha256(fingerprint + key).hexdigest()[:16]) for key in keys]
    # The model's file is the last that a save puts in place.
    missing = {number: job for number, job in enumerate(jobs) if not (folders[number] / "model.safetensors").exists()}
    errors: dict[int, str] = {}
    with attendant as (_, show):
        for finished, (number, outcome) in enumerate(_outcomes(data, missing, n_jobs) if missing else (), 1):
            if isinstance(outcome, Model):
                outcome.save(folders[number], force=True)
            else:
                errors[number] = outcome
            show(finished / len(missing))
    return Table(_row(row, folder, errors.get(number)) for number, (row, folder) in enumerate(zip(rows, folders)))
