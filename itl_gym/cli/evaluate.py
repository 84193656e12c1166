"""`itl-gym evaluate`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from itl_gym.cli.fit import say_account, say_verdict
from itl_gym.cli.log_options import LOG_HELP, with_log_options
from itl_gym.cli.options import ENV_HELP, LEVEL_HELP, THRESHOLD_HELP, Ignore
from itl_gym.cli.terminal import progress_bar, say, show

AS_FITTED = "as in the fit that made the policy"


@with_log_options
def evaluate(
    policy: Annotated[
        Path, Argument(help="A table of `state`, `action` and perhaps `probability`, or a saved policy (`.itl`).")
    ],
    log: Annotated[list[str] | None, Option(metavar="FILE", help=f"{LOG_HELP} Repeat for several.")] = None,
    env: Annotated[str | None, Option(metavar="ID", help=ENV_HELP)] = None,
    rollouts: Annotated[
        int | None, Option(min=1, metavar="N", show_default="1,000", help="Episodes to run in the environment.")
    ] = None,
    agent: Annotated[
        str | None, Option(metavar="NAME", help="Your own agent, if `fit` made the policy with it from this log.")
    ] = None,
    level: Annotated[float | None, Option(metavar="P", show_default="0.9", help=LEVEL_HELP)] = None,
    threshold: Annotated[float | None, Option(metavar="P", show_default=AS_FITTED, help=THRESHOLD_HELP)] = None,
    ignore: Ignore = None,
    seed: Annotated[
        int | None, Option(min=0, metavar="N", show_default=AS_FITTED, help="Fixes every random choice.")
    ] = None,
    **options: Any,
) -> None:
    """Judge your own policy against a log, or run it in an environment.

    With `--log`, you get a verdict, and states that the policy leaves out follow current practice. The policy is taken
    as fixed before the log was seen, unless `fit` made it from that log: then it gets `fit`'s verdict.
    With `--env`, you get the return by rollout beside its exact value, and those states act at random.

    Examples:

    ```
    itl-gym evaluate mine.csv --log visits.csv --episode patient --time date
    itl-gym evaluate out/fit/policy.csv --env random
    ```
    """
    verdict_options = {"agent": agent, "level": level, "threshold": threshold, "ignore": ignore}
    options |= {name: value for name, value in verdict_options.items() if value is not None}
    if log is not None and env is None:
        if rollouts:
            raise ValueError("--rollouts applies to an environment, not to a log")
        _against_log(policy, log, seed, options)
    elif env is not None and log is None:
        if options:
            option = next(iter(options)).replace("_", "-")
            raise ValueError(f"--{option} applies to a log; an environment takes settings as in random(discount=0.9)")
        _in_environment(policy, env, rollouts, seed or 0)
    else:
        raise ValueError("give either --log FILE, to judge the policy from a log, or --env ID, to run it")


def _against_log(policy: Path, log: list[str], seed: int | None, options: dict[str, Any]) -> None:
    with progress_bar("Judging"):
        from itl_gym.workflows.evaluate_policy import judge_policy

        judgement = judge_policy(policy, log if len(log) > 1 else log[0], seed=seed, **options)
    say_account(judgement.account)
    say_verdict(judgement.verdict, judgement.task, judgement.account)
    for note in judgement.notes:
        say(note)


def _in_environment(policy: Path, env: str, rollouts: int | None, seed: int) -> None:
    with progress_bar("Running"):
        import pandas as pd

        from itl_gym.report.tables import Estimate
        from itl_gym.workflows.evaluate_policy import score_policy

        score = score_policy(policy, env, episodes=rollouts, seed=seed)
    world, returns = score.world, score.rollout
    row = {"env": world.label, "rollout": Estimate(returns.mean, returns.low, returns.high), "exact": score.exact}
    show(pd.DataFrame([row]))
    say(
        f"The return of up to {world.horizon:,} steps at discount {world.discount:g}, with a 95% interval over"
        f" {len(returns.returns):,} episodes.",
        "dim",
    )
    for note in score.notes:
        say(note)
