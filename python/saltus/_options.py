"""Keywords, as the words of a command line. The engine reads and checks them, so nothing here knows one by name."""

import difflib
import functools
import keyword
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from . import _native

# Python returns its results, and has its own ways to name a model.
ABOUT_FILES = {"out", "events-out", "resume", "model"}
# These take the words on, off and auto, for which Python has True and False.
SWITCHES = {"library": ("off", "on"), "events": ("off", "auto")}


@functools.cache
def kinds(command: str) -> dict[str, str]:
    """For each keyword, whether it is a `flag`, a `list` or `one` value."""
    options = [(name.replace("-", "_"), kind) for name, kind in _native.options(command) if name not in ABOUT_FILES]
    return {name + "_" * keyword.iskeyword(name): kind for name, kind in options}


def is_several(value: object) -> bool:
    return (
        isinstance(value, Iterable)
        and not isinstance(value, str | bytes | Mapping)
        and getattr(value, "ndim", 1) != 0
        or isinstance(value, range | set)
    )


def check_names(function: str, given: Iterable[str], known: Iterable[str]) -> None:
    for name in set(given).difference(known := list(known)):
        near = difflib.get_close_matches(name, known, 1)
        advice = f"did you mean {near[0]!r}?" if near else f"it takes {', '.join(known)}"
        raise TypeError(f"{function}() got an unexpected keyword argument {name!r}; {advice}")


def words(command: str, options: Mapping[str, Any], positionals: int = 1) -> list[str]:
    known, result = kinds(command), []
    check_names(command.replace(" ", "."), options, known)
    for name, value in options.items():
        option = "--" + name.rstrip("_").replace("_", "-")
        if name in SWITCHES and isinstance(value, bool):
            value = SWITCHES[name][value]
        if value is None or value is False and (known[name] == "flag" or name == "gradient"):
            continue
        if known[name] == "flag" and not isinstance(value, bool | np.bool_):
            raise TypeError(f"{name} must be True or False, not {value!r}")
        if known[name] == "flag" or value is True and name == "gradient":
            result += [option] * bool(value)
        elif isinstance(value, Mapping):
            result += [f"{option}={key}={entry}" for key, entry in value.items()]
        elif is_several(value):
            parts = [str(part) for part in value]
            result += [f"{option}={part}" for part in (parts if known[name] == "list" else [",".join(parts)])]
        else:
            result.append(f"{option}={value}")
    return [*result, "--", *["-"] * positionals]


def call(function: str, source: object, options: Mapping[str, Any]) -> str:
    """The call, as a report gives it for doing the same again."""
    shown = repr(str(source)) if isinstance(source, str) or hasattr(source, "__fspath__") else "data"
    keywords = [f"{name}={value!r}" for name, value in options.items() if value is not None]
    return f"saltus.{function}({', '.join([shown, *keywords])})"
