"""`itl-gym reproduce`."""

from enum import StrEnum
from importlib import import_module
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from itl_gym.cli.options import Jobs, Seed
from itl_gym.cli.terminal import progress_bar, say, show


class Paper(StrEnum):
    itl = "itl"
    l1 = "l1"


def reproduce(
    paper: Annotated[Paper, Argument(help="`itl` for Benac et al. (2023), or `l1` for Xu et al. (2020).")],
    full: Annotated[bool, Option("--full", help="Follow the paper's whole protocol, which takes far longer.")] = False,
    out: Annotated[
        Path | None, Option(metavar="DIR", show_default="out/PAPER", help="The folder for tables and plots.")
    ] = None,
    jobs: Jobs = None,
    seed: Seed = 0,
) -> None:
    """Rerun a paper's experiments, and write its tables as CSV and its figures as PNG.

    Examples:

    ```
    itl-gym reproduce itl
    itl-gym reproduce l1 --full --out figures/
    ```
    """
    folder = out or Path("out", paper)
    with progress_bar(f"Reproducing {paper}") as progress:
        workflow = getattr(import_module(f"itl_gym.workflows.reproduce_{paper}"), f"reproduce_{paper}")
        tables = workflow(folder, full=full, jobs=jobs or -1, seed=seed, progress=progress)
    for title, frame in tables.items():
        show(frame, title=title)
    say(f"Wrote the tables and plots to {folder}")
