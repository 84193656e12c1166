"""Options that several commands share."""

from typing import Annotated

from typer import Option

Seed = Annotated[int, Option(min=0, metavar="N", help="Fixes every random choice.")]
Jobs = Annotated[
    int | None, Option(min=1, metavar="N", show_default="all cores", help="How many processes work at once.")
]
