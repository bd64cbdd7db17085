"""Point processes. Events are a path, a data frame, an array of times, or a list of any of those."""

import json
from typing import Any

from . import _data, _native, _options
from ._model import Model, Source, learned, opened
from ._progress import Attendant
from ._result import Result

__all__ = ["expected_reward", "fit", "sample", "score"]


def fit(data: Any, *, model: Source | None = None, **options: Any) -> Model:
    """Learns a point process: by default, the simplest kind that no other clearly beats on held-out events."""
    with Attendant("training", options) as attendant:
        words, call = _options.words("process fit", options), _options.call("process.fit", data, options)
        native = None if model is None else opened(model)._native
        return learned(_native.fit_process(_data.events(data), native, words, call, attendant))


def score(model: Source, data: Any, **options: Any) -> dict[str, Any]:
    """The log-likelihood and the test by time rescaling, as `process score --json` gives them."""
    with Attendant("scoring", options) as attendant:
        words = _options.words("process score", options, 2)
        return dict(json.loads(opened(model)._native.score_process(_data.events(data), words, attendant)))


def sample(model: Source, **options: Any) -> Result:
    """Draws events, which are the result's `events`."""
    _options.check_names("process.sample", {"gradient"} & set(options), ["window", "runs", "seed", "set", "max_steps"])
    with Attendant("sampling", options) as attendant:
        return Result(opened(model)._native.sample(_options.words("process sample", options), attendant))


def expected_reward(model: Source, *, estimator: str = "pathwise", **options: Any) -> dict[str, Any]:
    """The mean reward of sampled runs, and its gradient in the parameters, by `pathwise` or `reinforce`."""
    with Attendant("sampling", options) as attendant:
        words = _options.words("process sample", options | {"gradient": estimator})
        return dict(json.loads(opened(model)._native.expected_reward(words, attendant)))
