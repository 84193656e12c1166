"""The options that say how to read a log, which `fit` and `evaluate` share."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Option

LOG_HELP = (
    "A table with a row for each step, as text, Parquet, Feather, Stata or a workbook; several, a folder, or `-` for"
    " standard input; a saved dataset, or a Minari id."
)

_COLUMNS, _PROBLEM, _FILE = "Columns of the log (each defaults to its own name)", "The problem", "Reading the file"
_DOUBTS = "Where the log has two readings"
_OPTIONS: dict[str, tuple[Any, str, str, str]] = {
    "episode": (list[str], "COL", _COLUMNS, "Which episode a row belongs to. Repeat for several columns."),
    "time": (list[str], "COL", _COLUMNS, "A number or a date that orders an episode's rows."),
    "state": (list[str], "COL", _COLUMNS, "The state. Repeat for several columns."),
    "action": (list[str], "COL", _COLUMNS, "The action taken. Repeat for several columns."),
    "next_state": (list[str], "COL", _COLUMNS, "The state that followed. Without it, that of the next row."),
    "reward": (list[str], "COL", _COLUMNS, "The reward of the step."),
    "terminated": (list[str], "COL", _COLUMNS, "Flags the row where an episode ended."),
    "truncated": (list[str], "COL", _COLUMNS, "Flags the row where recording stopped."),
    "propensity": (list[str], "COL", _COLUMNS, "The probability with which the logged action was taken."),
    "weight": (list[str], "COL", _COLUMNS, "A tally or a sampling weight. Used only if you name it."),
    "wide": (bool, "", _COLUMNS, "Each row is an episode. Repeat `--state`, and the others, for each period."),
    "rewards": (Path, "FILE", _PROBLEM, "A table of `reward` by `state`, `action` or `next_state`."),
    "terminal": (list[str], "LABEL", _PROBLEM, "A state that ends an episode. Repeat for several."),
    "allowed": (Path, "FILE", _PROBLEM, "A table of each `state` and `action` that is allowed."),
    "discount": (float, "X", _PROBLEM, "What a reward one step later is worth, from 0 to 1. By default 0.95."),
    "horizon": (int, "N", _PROBLEM, "Every episode ends after N steps. At 1, each row is an episode."),
    "blank_reward": (str, "X", _DOUBTS, "The number that an empty reward stands for, or `drop`."),
    "last_rows": (str, "HOW", _DOUBTS, "Unmarked last rows `ended`, were `cut` off, or ended if they came `early`."),
    "period": (str, "X", _DOUBTS, "The time that a step takes, in days for dates; or `visit` for each row."),
    "missing": (list[str], "MARK", _DOUBTS, "Stands for an empty cell, as `NA` may. Repeat for several."),
    "encoding": (str, "NAME", _FILE, "The text encoding, if it is not UTF-8, UTF-16 or Windows-1252."),
    "decimal": (str, "MARK", _FILE, "`.` or `,`, where the numbers could have either."),
    "time_format": (str, "CODES", _FILE, "How dates are written, such as `%d/%m/%Y`; or `number`."),
    "sheet": (str, "NAME", _FILE, "The sheet of a workbook."),
}


def with_log_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `read_log`. Its `**options` receives those that the user set."""

    @wraps(command)
    def with_options(**given: Any) -> None:
        command(**{name: value for name, value in given.items() if value is not None or name not in _OPTIONS})

    own = [each for each in signature(command).parameters.values() if each.kind != each.VAR_KEYWORD]
    shared = [
        Parameter(
            name,
            Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[
                kind | None, Option(f"--{name.replace('_', '-')}", metavar=metavar, help=text, rich_help_panel=panel)
            ],
        )
        for name, (kind, metavar, panel, text) in _OPTIONS.items()
    ]
    with_options.__signature__ = signature(command).replace(parameters=own + shared)  # type: ignore[attr-defined]
    return with_options
