"""Options that several commands share."""

from typing import Annotated

from typer import Option

Seed = Annotated[int, Option(min=0, metavar="N", help="Fixes every random choice.")]
Jobs = Annotated[
    int | None, Option(min=1, metavar="N", show_default="all cores", help="How many processes work at once.")
]

ENV_HELP = (
    "`random`, `disease`, `robot`, `garnet`, `sepsis`, any Gymnasium id with Discrete spaces, "
    "or your own `file.py:Name`."
)
AGENT_HELP = (
    "`mle`, `dirichlet`, `constrained`, `l1-logistic`, `cloning`, `spibb`, `soft-spibb`, `ramdp`, `r-min`, `duipi`, "
    "`pessimistic-vi`, "
    "or your own `file.py:Class` or `module:Class`."
)
BEHAVIOUR_HELP = (
    "The logging policy: `expert(epsilon=, temperature=, lapse=)`, `boltzmann(temperature=)`, `uniform`, "
    "the environment's `own`, or a saved policy's file."
)
SUITS_ENV = "to suit the environment"
