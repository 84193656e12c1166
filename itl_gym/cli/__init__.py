"""The `itl-gym` command: argument handling only.

Each command is a function in a file of its own. It imports its workflow when it runs, so that `--help` is quick.
"""

import sys

import gymnasium
import typer

from itl_gym.cli.benchmark import benchmark
from itl_gym.cli.evaluate import evaluate
from itl_gym.cli.fit import fit
from itl_gym.cli.record import record
from itl_gym.cli.reproduce import reproduce
from itl_gym.cli.terminal import complain

app = typer.Typer(
    help="Learn a finite MDP from recorded decisions, and compare the agents that do.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (benchmark, record, fit, evaluate, reproduce):
    app.command()(_command)


def main(arguments: list[str] | None = None) -> None:
    """Run a command and exit. An error that the user can put right takes one line."""
    try:
        app(arguments, prog_name="itl-gym")
    except (ValueError, OSError, gymnasium.error.Error) as error:
        complain(f"error: {error}")
        sys.exit(1)
