"""Models, and the functions that make them."""

import functools
import html
import json
import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _data, _native, _options
from ._progress import Attendant
from ._result import Result, padded

FILES = ("model.safetensors", "summary.json", "report.html", "model.toml", "fitted.csv")


def _takes_card(options: dict[str, Any]) -> bool:
    return options.get("device") == "cuda" and bool(options.pop("device"))


class Model:
    """A model that was learned, or a model file. `fit`, `control` and `load` give one."""

    summary: dict[str, Any] | None
    """What its fit found, as `summary.json` has it."""
    columns: list[str]
    """Its states: those that are measured, and then any that it infers."""

    def __init__(
        self,
        native: _native.Model,
        summary: dict[str, Any] | None = None,
        findings: Sequence[tuple[str, str]] = (),
        pages: Callable[[], list[tuple[str, str]]] = list,
    ) -> None:
        self._native, self.summary, self._findings, self._make_pages = native, summary, list(findings), pages
        self._measured, self._inputs, self.columns = native.columns()

    def predict(
        self, starts: Any, times: ArrayLike | None = None, *, inputs: ArrayLike | None = None, **options: Any
    ) -> Result:
        """Predicts each run from its start.

        `starts` is [run, state], or the leading rows [run, time, state], and `times` is [time] or [run, time], from the
        start's own time on. `inputs` is [run, time, input]. Without `times`, `starts` is data as `fit` takes it, and
        the keywords are those of the command. With `bands=0.9` the columns go on with `<name>_low` and `<name>_high`.
        """
        native = self._on_device(options)
        with Attendant("predicting", options) as attendant:
            if times is None:
                data = self._table(starts, options, "starts")
                return Result(native.predict(data, _options.words("predict", options, 2), attendant))
            bands = options.pop("bands", None)
            if options:
                _options.check_names("predict", options, ["inputs", "bands", "threads", "progress", "device"])
            leading, clock = _data.numbers("starts", starts), np.ascontiguousarray(_data.numbers("times", times))
            if not 1 <= leading.ndim <= 3 or leading.shape[-1] != len(self._measured) or leading.size == 0:
                raise ValueError(
                    f"starts must be [run, state] or [run, time, state] of {self._measured}, not {leading.shape}"
                )
            if leading.ndim < 3:
                leading = leading.reshape(-1, 1, len(self._measured))
            if clock.ndim == 1:
                clock = clock[None]
            if clock.ndim != 2 or len(clock) not in (1, len(leading)) or clock.shape[1] < leading.shape[1]:
                raise ValueError(
                    f"times must be [time] or [run, time], and cover the rows of starts; it is {np.shape(times)}"
                )
            drive = self._drive(inputs, (len(leading), clock.shape[1])) if self._inputs or inputs is not None else None
            return Result(native.predict_from(leading, clock, drive, bands, attendant), clock.shape[1])

    def _on_device(self, options: dict[str, Any]) -> _native.Model:
        return self._on_card if _takes_card(options) else self._native

    @functools.cached_property
    def _on_card(self) -> _native.Model:
        return self._native.on_cuda()

    @functools.cached_property
    def _pages(self) -> list[tuple[str, str]]:
        pages, self._make_pages = self._make_pages(), list
        return pages

    def __getstate__(self) -> dict[str, Any]:
        return {"_pages": self._pages} | {name: value for name, value in vars(self).items() if name != "_on_card"}

    def _drive(self, inputs: ArrayLike | None, shape: tuple[int, int]) -> NDArray[np.float64]:
        if inputs is None or not self._inputs:
            raise ValueError(f"inputs must be given if, and only if, the model has some; it has {self._inputs}")
        values, wanted = _data.numbers("inputs", inputs), (*shape, len(self._inputs))
        if wanted[2] == 1 and values.shape in (shape, shape[1:]):
            values = values[..., None]
        if values.shape not in (wanted, wanted[1:]):
            raise ValueError(f"inputs must be [run, time, input], which is {wanted}, not {values.shape}")
        return np.broadcast_to(values, wanted)

    def _table(self, data: Any, options: dict[str, Any], argument: str = "data") -> _data.Data:
        """An array has the model's columns in their order and, unless it is told otherwise, the model's step."""
        times = options.pop("times", None)
        if not _data.is_table(data) and times is None:
            options.setdefault("dt", self._native.step())
        return _data.table(data, self._measured + self._inputs, times, argument)

    def score(self, data: Any, **options: Any) -> dict[str, Any]:
        """RMSE, R², the 1-step error, the VPT and the invariants' drifts, as `score --json` gives them."""
        native = self._on_device(options)
        with Attendant("scoring", options) as attendant:
            table = self._table(data, options)
            return dict(json.loads(native.score(table, _options.words("score", options, 2), attendant)))

    def invariants(self, states: Any, **options: Any) -> NDArray[np.float64]:
        """The invariants, in place of an array's states on its last axis. Other data gives [run, time, invariant]."""
        with Attendant("evaluating", options) as attendant:
            shape = None
            if not _data.is_table(states) and not (
                isinstance(states, list) and len({np.shape(run) for run in states}) > 1
            ):
                states = _data.numbers("states", states)
                shape, states = states.shape[:-1], np.atleast_2d(states)
                options.setdefault("dt", None if "times" in options else self._native.step() or 1)
            table = self._table(states, options, "states")
            names, runs, _, values = self._native.invariants(table, _options.words("invariants", options, 2), attendant)
        lengths = [length for _, length in runs]
        return (
            padded(values, lengths, max(lengths), len(names)) if shape is None else values.reshape(*shape, len(names))
        )

    def simulate(self, **options: Any) -> Result:
        """Solves from the model file's start values. `set` is a dict."""
        native = self._on_device(options)
        with Attendant("simulating", options) as attendant:
            return Result(native.simulate(_options.words("simulate", options), attendant))

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Writes a folder as the command does, or the model alone if `path` ends in `.safetensors`."""
        path = Path(path)
        targets = [path] if path.suffix == ".safetensors" else [path / name for name in FILES]
        if not force and any(target.exists() for target in targets):
            raise FileExistsError(f"{path} holds a model already; pass force=True to overwrite it")
        if path.suffix == ".safetensors":
            self._native.save(path)
        else:
            _native.save(self._native, json.dumps(self.summary), self._pages, path)

    def export(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Writes a model that runs without Saltus: C with its solver, or ONNX, by the ending of `path`."""
        if Path(path).suffix not in (".c", ".onnx"):
            raise ValueError(f"path must end in .c or .onnx, and is {os.fspath(path)!r}")
        content = self._native.export(Path(path).suffix == ".onnx")
        with open(path, "wb" if force else "xb") as file:
            file.write(content)

    @property
    def report(self) -> str | None:
        """The text of `report.html`."""
        return dict(self._pages).get("report.html")

    @property
    def toml(self) -> str | None:
        """The text of `model.toml`, which simulates the fitted model."""
        return dict(self._pages).get("model.toml")

    @property
    def fitted(self) -> str | None:
        """The text of `fitted.csv`: the fitted curves at the data's rows."""
        return dict(self._pages).get("fitted.csv")

    def _lines(self) -> list[tuple[str, str]]:
        return self._findings or [("states", ", ".join(self.columns))]

    def __repr__(self) -> str:
        return "\n".join(f"{label:<13} {text}" for label, text in self._lines())

    def _repr_html_(self) -> str:
        cell = '<{0} style="text-align: left">{1}</{0}>'.format
        rows = (
            f"<tr>{cell('th', html.escape(label))}{cell('td', html.escape(text))}</tr>" for label, text in self._lines()
        )
        return f"<table>{''.join(rows)}</table>"


Source = Model | str | os.PathLike[str]


def learned(parts: Any) -> Model:
    native, summary, findings, doubts, pages = parts
    for doubt in doubts:
        warnings.warn(doubt, stacklevel=3)
    return Model(native, json.loads(summary), findings, pages.all)


def opened(model: Source) -> Model:
    if not isinstance(model, Model) and not _data.is_path(model):
        raise TypeError(f"model must be a saltus.Model or a path, not {type(model).__name__}")
    return model if isinstance(model, Model) else load(model)


def load(path: str | os.PathLike[str]) -> Model:
    """Opens a fit's folder, a `.safetensors` file or a model file."""
    native, folder = _native.Model.load(_data.path(path)), Path(path)
    if not (folder / "summary.json").is_file():
        return Model(native)
    files = [page for page in sorted(folder.iterdir()) if page.suffix == ".svg" or page.name in FILES[2:]]
    pages = [(page.name, page.read_text("utf-8")) for page in files]
    summary = json.loads((folder / "summary.json").read_text("utf-8"))
    return Model(native, summary, [tuple(line) for line in (summary or {}).get("findings", [])], pages.copy)


def fit(
    data: Any, *, model: Source | None = None, names: Sequence[str] | None = None, times: Any = None, **options: Any
) -> Model:
    """Learns the flow, what it conserves and where it jumps; or, with a `model` file, that file's unknowns.

    `data` is a path, a data frame or a dict of columns, a list of any of those, an array [run, time, state], or a list
    of arrays [time, state]. An array needs `dt` or `times`, and may have `names` for its columns.
    """
    is_on_card = _takes_card(options)
    with Attendant("training", options) as attendant:
        file = None if model is None else opened(model)
        names = names or (file._measured + file._inputs if file else None)
        call = _options.call(
            "fit",
            data,
            options | ({"device": "cuda"} if is_on_card else {}) | {"model": model if _data.is_path(model) else None},
        )
        words, native = _options.words("fit", options), file._native if file else None
        return learned(_native.fit(_data.table(data, names, times), native, words, is_on_card, call, attendant))


def simulate(model: Source, **options: Any) -> Result:
    """Solves a model file, as in `simulate("ball.toml", until=4, every=0.1, set={"g": 1.6})`."""
    return opened(model).simulate(**options)


def control(model: Source, **options: Any) -> Model:
    """Learns when to switch a model file's controls. The policy's `simulate` gives a schedule."""
    with Attendant("training", options) as attendant:
        words, call = _options.words("control", options), _options.call("control", model, options)
        return learned(_native.control(opened(model)._native, words, call, attendant))
