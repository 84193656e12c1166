"""Options that several commands share."""

from typing import Annotated

from typer import Option

Seed = Annotated[int, Option(min=0, metavar="N", help="Fixes every random choice.")]
Jobs = Annotated[
    int | None, Option(min=1, metavar="N", show_default="all cores", help="How many processes work at once.")
]

Ignore = Annotated[
    list[str] | None,
    Option(metavar="COL", help="An unused column that records a step's result, and is no cause. Repeat for several."),
]

LEVEL_HELP = "The probability of every interval. A policy is better only if that of its gain lies above 0."
THRESHOLD_HELP = "The probability with which a change must beat current practice in its state."
ENV_HELP = (
    "`random`, `disease`, `robot`, `garnet`, `wet-chicken`, `maze`, `sepsis-simulator`, `sepsis`, "
    "any Gymnasium id with Discrete spaces, or your own `file.py:Name`."
)
AGENT_HELP = (
    "`mle`, `dirichlet`, `constrained`, `l1-logistic`, `cloning`, `spibb`, `soft-spibb`, `ramdp`, `r-min`, `duipi`, "
    "`pessimistic-vi`, or your own `file.py:Class` or `module:Class`."
)
BEHAVIOUR_HELP = (
    "The logging policy: `expert(epsilon=, temperature=, lapse=)`, `boltzmann(temperature=)`, `ratio(ratio=)`, "
    "`uniform`, the environment's `own`, or a saved policy's file."
)
SUITS_ENV = "to suit the environment"
