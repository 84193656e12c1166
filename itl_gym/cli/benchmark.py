"""`itl-gym benchmark`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from itl_gym.cli.options import AGENT_HELP, BEHAVIOUR_HELP, ENV_HELP, SUITS_ENV, Jobs, Seed
from itl_gym.cli.terminal import complain, progress_bar, say, show

Names = list[str] | None


def benchmark(
    env: Annotated[Names, Option(metavar="ID", show_default="the first three", help=ENV_HELP)] = None,
    agent: Annotated[Names, Option(metavar="NAME", show_default="the first four", help=AGENT_HELP)] = None,
    behaviour: Annotated[Names, Option(metavar="NAME", show_default=SUITS_ENV, help=BEHAVIOUR_HELP)] = None,
    episodes: Annotated[
        list[int] | None, Option(min=1, metavar="N", show_default=SUITS_ENV, help="The size of a log.")
    ] = None,
    datasets: Annotated[int, Option(min=1, metavar="N", help="How many logs of each size.")] = 3,
    rollouts: Annotated[
        int | None, Option(min=1, metavar="N", show_default=SUITS_ENV, help="Episodes run to score each policy.")
    ] = None,
    no_transfer: Annotated[bool, Option("--no-transfer", help="Skip planning for new rewards.")] = False,
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for results.")] = Path("out/benchmark"),
    fresh: Annotated[bool, Option("--fresh", help="Fit again what an earlier run has finished.")] = False,
) -> None:
    """Compare offline agents: record logs, fit every agent on the same ones, and score the policies.

    Repeat `--env`, `--agent`, `--behaviour` or `--episodes` to sweep over several. Settings go in brackets after a
    name. An interrupted run continues where it stopped when you give the same command again.

    Examples:

    ```
    itl-gym benchmark
    itl-gym benchmark --env FrozenLake-v1 --agent "spibb(threshold=20)"
    itl-gym benchmark --env "garnet(size=100)" --agent mine.py:Agent
    itl-gym benchmark --env random --agent "constrained(expert=True)"
    ```
    """
    chosen: dict[str, Any] = {"envs": env, "agents": agent, "behaviours": behaviour, "episodes": episodes}
    with progress_bar("Benchmarking") as progress:
        from itl_gym.report.benchmark_tables import problems, sections
        from itl_gym.workflows import benchmark as workflow

        results = workflow.benchmark(
            **{name: given for name, given in chosen.items() if given},
            datasets=datasets,
            rollouts=rollouts,
            transfer=not no_transfer,
            seed=seed,
            jobs=jobs,
            scheduler=scheduler,
            out=out,
            resume=not fresh,
            progress=progress,
        )
    for section in sections(workflow.summarise(results)):
        show(section.returns(), title=section.title, caption=section.caption, groups=1)
    say("A rollout's 95% interval is over episodes, for these very policies.", "dim")
    if results["score"].notna().any():
        say("Rank agents by the score: 0 for acting at random and 1 for the optimal policy,", "dim")
        say("with a 95% interval over datasets.", "dim")
    for kind, env_label, agent_label, fits, first in problems(results).itertuples(index=False):
        complain(f"{kind} in {fits:,} of the fits of {agent_label} on {env_label}: {first}")
    if reused := results.attrs["reused"]:
        say(f"Reused {reused:,} of {len(results):,} fits from an earlier run.")
    say(f"Wrote {out / 'results.csv'} and {out / 'report.html'}")
    if results["value"].isna().all():
        raise Exit(1)
