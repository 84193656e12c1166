"""What the commands print: results on stdout, and progress and complaints on stderr."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn

if TYPE_CHECKING:
    import pandas as pd

_UNWRAPPED = 200
"""The width of output that goes to a file or a pipe."""


def say(message: str = "", style: str | None = None) -> None:
    """Print a line of plain text."""
    from itl_gym.report.tables import visible

    _console().print(visible(message), style=style, soft_wrap=True)


def show(frame: "pd.DataFrame", **options: Any) -> None:
    """Print a table, with the options of `terminal_table`."""
    from itl_gym.report.tables import terminal_table

    _console().print(terminal_table(frame, **options), "")


def complain(message: str) -> None:
    """Print one line on stderr."""
    line = "".join(mark if mark.isprintable() else " " for mark in message)
    _console(stderr=True).print(" ".join(line.split()), style="red", soft_wrap=True)


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """Show that work is under way, and any compiling that it needs. Yields `progress(done, total)`."""
    from numba.core import event

    console = _console(stderr=True)
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    with Progress(
        *columns, TimeElapsedColumn(), console=console, transient=True, disable=not console.is_terminal
    ) as bars:
        work = bars.add_task(description, total=None)
        compiling = bars.add_task("Compiling (first run only)", total=None, visible=False, start=False)

        class Compilation(event.Listener):
            depth = 0

            def on_start(self, _: object) -> None:
                if bars.disable and not bars.tasks[compiling].started:
                    console.print("Compiling (first run only)...")
                self.depth += 1
                bars.start_task(compiling)
                bars.update(compiling, visible=True)

            def on_end(self, _: object) -> None:
                self.depth -= 1
                bars.update(compiling, visible=self.depth > 0)

        with event.install_listener("numba:compile", Compilation()):
            yield lambda done, total: bars.update(work, completed=done, total=total)


def _console(stderr: bool = False) -> Console:
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _UNWRAPPED
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)
