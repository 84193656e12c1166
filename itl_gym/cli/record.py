"""`itl-gym record`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from itl_gym.cli.options import BEHAVIOUR_HELP, ENV_HELP, SUITS_ENV, Seed
from itl_gym.cli.terminal import progress_bar, say


def record(
    env: Annotated[str, Option(metavar="ID", help=ENV_HELP)] = "random",
    behaviour: Annotated[str | None, Option(metavar="NAME", show_default=SUITS_ENV, help=BEHAVIOUR_HELP)] = None,
    episodes: Annotated[int, Option(min=1, metavar="N", help="How many episodes.")] = 100,
    seed: Seed = 0,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A `.csv` for `itl-gym fit`, or a `.npz` for `itl_gym.load`.")
    ] = None,
    minari: Annotated[str | None, Option(metavar="ID", help="An id in Minari's local store.")] = None,
) -> None:
    """Record a log of a behaviour in an environment.

    Examples:

    ```
    itl-gym record --env random --episodes 15 --out log.csv
    itl-gym record --env FrozenLake-v1 --behaviour uniform --out lake.npz
    itl-gym record --env sepsis --minari sepsis/clinicians-v0
    ```
    """
    if out is None and minari is None:
        raise ValueError("say where the log goes, with --out FILE or --minari ID")
    with progress_bar("Recording"):
        from itl_gym.workflows.record_log import record_log

        dataset, source = record_log(env, behaviour, episodes=episodes, seed=seed, out=out, minari=minari)
    places = " and ".join(str(place) for place in (out, minari) if place)
    say(f"Wrote {len(dataset):,} transitions in {episodes:,} episodes of {source} to {places}")
