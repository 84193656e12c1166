"""The grammar `name(setting=value, ...)`. Values are literals; nothing is evaluated."""

import ast
import difflib
import inspect
import math
import re
import uuid
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

_CALL = re.compile(r"(?P<name>(?:[^=]*?\.py:)?[^()]+?)\s*(?:\((?P<settings>.*)\))?", re.DOTALL)
_WORDS = {"true": True, "false": False, "none": None, "inf": math.inf}


@dataclass(frozen=True)
class Spec:
    """How to build something, in a form that travels to other processes.

    Attributes:
        identity: Differs whenever what is built may differ: it covers the settings and a user's own code.
        label: The name in tables.
        load: Returns the class or function to call, or the object that was given.
    """

    identity: str
    label: str = field(compare=False)
    load: Callable[[], Any] = field(compare=False, repr=False)
    settings: Mapping[str, Any] = field(compare=False, default_factory=dict)

    @classmethod
    def named(cls, name: str, origin: str, load: Callable[[], Any], settings: Mapping[str, Any]) -> "Spec":
        return cls(written(origin, dict(sorted(settings.items()))), written(name, settings), load, settings)

    @classmethod
    def given(cls, value: Any) -> "Spec":
        """Return the spec of a live object. Nothing says whether it has changed, so it equals no other."""
        return cls(uuid.uuid4().hex, getattr(value, "__name__", type(value).__name__), lambda: value)


def parse(text: str) -> tuple[str, dict[str, Any]]:
    """Return the name and the settings. A bare word is text, apart from true, false, none and inf."""
    match = _CALL.fullmatch(text.strip())
    try:
        call = ast.parse(f"_({match['settings'] or ''})", mode="eval").body if match else None
        if match and isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and not call.args:
            settings = {setting.arg: _literal(setting.value) for setting in call.keywords if setting.arg}
            if len(settings) == len(call.keywords):
                return match["name"], settings
    except (SyntaxError, ValueError, TypeError):
        pass
    raise ValueError(f"cannot read {text!r}: write name(setting=value, ...), each value a number, list or quoted text")


def written(name: str, settings: Mapping[str, Any]) -> str:
    """Return the text that `parse` reads as this name and these settings."""
    return f"{name}({', '.join(f'{key}={value!r}' for key, value in settings.items())})" if settings else name


def unknown(kind: str, name: str, known: Iterable[str], otherwise: str = "") -> ValueError:
    """Return the error for a mistyped name, with the nearest ones, or else with what may be written."""
    names = {each.lower(): each for each in known}
    nearest = [names[each] for each in difflib.get_close_matches(name.lower(), names)]
    if nearest:
        return ValueError(f"unknown {kind} {name!r}; did you mean {' or '.join(nearest)}?")
    choices = otherwise or ", ".join(names.values())
    return ValueError(f"unknown {kind} {name!r}; " + (f"choose from {choices}" if choices else "there are none"))


def parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function).parameters


def check_settings(name: str, function: Callable[..., Any], settings: Iterable[str]) -> None:
    """Raise if `function` does not take one of `settings`."""
    known = parameters(function)
    if not any(parameter.kind == parameter.VAR_KEYWORD for parameter in known.values()):
        for setting in settings:
            if setting not in known:
                raise unknown(f"{name} setting", setting, known)


def _literal(node: ast.expr) -> Any:
    return _WORDS.get(node.id.lower(), node.id) if isinstance(node, ast.Name) else ast.literal_eval(node)
