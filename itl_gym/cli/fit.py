"""`itl-gym fit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from itl_gym.cli.log_options import LOG_HELP, with_log_options
from itl_gym.cli.options import AGENT_HELP, LEVEL_HELP, THRESHOLD_HELP, Ignore, Seed
from itl_gym.cli.terminal import progress_bar, say, show

if TYPE_CHECKING:
    from itl_gym.core import Task
    from itl_gym.io.logs import Account
    from itl_gym.offline.verdict import Verdict

SHOWN = 10


@with_log_options
def fit(
    log: Annotated[list[str], Argument(help=LOG_HELP)],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for results.")] = Path("out/fit"),
    agent: Annotated[str, Option(metavar="NAME", help=f"Proposes the policy: {AGENT_HELP}")] = "constrained",
    level: Annotated[float, Option(metavar="P", help=LEVEL_HELP)] = 0.9,
    threshold: Annotated[float, Option(metavar="P", help=THRESHOLD_HELP)] = 0.65,
    ignore: Ignore = None,
    seed: Seed = 0,
    **options: Any,
) -> None:
    """Learn a model and a policy from a log, and say whether the policy beats current practice.

    Writes `report.html`, `policy.csv`, `transitions.csv`, the dropped rows, and the saved model and policy.

    Examples:

    ```
    itl-gym fit log.csv --out out/
    itl-gym fit visits.xlsx --episode patient --time date --terminal cured
    itl-gym fit pumps.csv --state wear --state age --rewards costs.csv
    ```
    """
    with progress_bar("Fitting"):
        from itl_gym.workflows.fit_log import OUTPUTS, fit_log

        options |= {"agent": agent, "level": level, "threshold": threshold, "ignore": ignore or (), "seed": seed}
        findings = fit_log(log if len(log) > 1 else log[0], out=out, **options)
    say_account(findings.account)
    if findings.verdict:
        say_verdict(findings.verdict, findings.task, findings.account)
    else:
        say_cautions(findings.account)
    say(findings.advice or str(findings.no_verdict))
    if (changes := findings.changes) is not None and len(changes):
        names = {"state": "in state"} | ({"stage": "at stage"} if "stage" in changes else {})
        names |= {"action": "take", "usual_probability": "taken now", "count": "times logged"}
        rest = f"policy.csv has {len(changes) - SHOWN:,} more." if len(changes) > SHOWN else None
        say()
        show(
            changes[list(names)].rename(columns=names).head(SHOWN), caption=rest, formats={"taken now": "{:.1%}".format}
        )
    say(f"Wrote {', '.join(name for name in OUTPUTS if (out / name).exists())} to {out}")


def say_account(account: "Account") -> None:
    summary, *details = account.lines
    say(summary)
    for line in details:
        say(line, "dim")
    say()


def say_verdict(verdict: "Verdict", task: "Task", account: "Account") -> None:
    from itl_gym.report.findings import units

    say(verdict.headline, "bold")
    say(verdict.explanation)
    say(f"The policy is worth {verdict.value} and current practice {verdict.practice}, in {units(task)}.")
    say(f"The logged episodes earned {verdict.logged_return}.")
    for check in verdict.failed:
        say(f"Failed check ({check.name}): {check}", "yellow")
    if passed := [check.name for check in verdict.checks if check.passed]:
        say(f"Checks passed: {', '.join(passed)}.", "dim")
    say_cautions(account)


def say_cautions(account: "Account") -> None:
    for caution in account.cautions:
        say(caution, "yellow")
