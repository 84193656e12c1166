"""From a log to a model, a recommended policy and a verdict."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from itl_gym.core import FiniteMDP, Policy
from itl_gym.evaluation.recommendation import recommend
from itl_gym.evaluation.verdict import judge
from itl_gym.inference.priors.mixture import MixturePrior
from itl_gym.inference.unweighted import Unweighted
from itl_gym.io.atomic import PathLike, atomic_outputs, check_outputs
from itl_gym.io.csv_files import write_csv
from itl_gym.io.logs import Log
from itl_gym.io.saved import save
from itl_gym.io.sources import LogSource, as_log
from itl_gym.report.findings import Findings
from itl_gym.workflows.evidence import default_agent, obstacle
from itl_gym.workflows.specs import agent_spec, make_agent
from itl_gym.workflows.specs.user_code import described

DEFAULT_AGENT = "constrained"
OUTPUTS = ("report.html", "policy.csv", "transitions.csv", "dropped.csv", "model.itl", "policy.itl")


def fit_log(
    source: LogSource, *, agent: Any = DEFAULT_AGENT, seed: int = 0, out: PathLike | None = None, **options: Any
) -> Findings:
    """Return a log's model, a policy that changes practice only where the log supports it, and its verdict.

    Args:
        source: A table's path, a DataFrame, a `Log`, a `Dataset`, a saved dataset or a Minari dataset.
        agent: Proposes the policy, and gives the model if it has one. It is a name such as `"spibb"`, a class
            or an unfitted object. The evidence for the policy and the verdict is always the default agent's.
        out: A folder for the report, the tables, and the saved model and policy.
        options: Those of `read_log`.
    """
    spec = agent_spec(agent)
    proposer = None if spec.identity == DEFAULT_AGENT else make_agent(spec, seed=seed)
    inputs = source, options.get("rewards"), options.get("allowed")
    if out is not None:
        check_outputs(out, OUTPUTS, inputs=inputs)

    log = as_log(source, **options)
    if reason := obstacle(log):
        findings = Findings(log, _mean_model(log), no_verdict=f"Only the transitions were learned: {reason}.")
    else:
        findings = _findings(log, proposer, spec.label, seed)
    if out is not None:
        with atomic_outputs(out, OUTPUTS, inputs=inputs) as folder:
            _write(findings, folder, Path(source).name if isinstance(source, str | os.PathLike) else None)
    return findings


def _findings(log: Log, proposer: Any, label: str, seed: int) -> Findings:
    default = default_agent(log, seed)
    posterior, candidate, model = default.posterior_, default.policy_, default.model_
    if proposer is not None:
        try:
            proposer.fit(log.dataset, posterior.task)
            candidate = Policy(log.task.table(proposer.policy_))
        except Exception as error:
            raise ValueError(f"the agent {label} failed: {described(error)}") from error
        if isinstance(own := getattr(proposer, "model_", None), FiniteMDP):
            model = FiniteMDP(posterior.task, own.transitions)
    recommendation = recommend(posterior, candidate)
    verdict = judge(recommendation.policy, posterior, seed=seed)
    return Findings(log, model, label, posterior, recommendation, verdict)


def _mean_model(log: Log) -> FiniteMDP:
    """Return the posterior mean given the transitions alone, with rewards of 0 if the log has none."""
    task = log.task if log.has_rewards else log.task.replace(rewards=np.zeros(log.task.shape))
    unweighted = Unweighted.fit(log.dataset, task, MixturePrior())
    return FiniteMDP(unweighted.task, unweighted.dynamics.mean)


def _write(findings: Findings, folder: Path, name: str | None) -> None:
    # Imported here, so that a fit that writes nothing never loads matplotlib.
    from itl_gym.report.fit_page import fit_page
    from itl_gym.report.page import write_page

    write_page(fit_page(findings, name), folder / "report.html")
    write_csv(findings.transition_table, folder / "transitions.csv")
    write_csv(findings.account.dropped, folder / "dropped.csv")
    save(findings.model, folder / "model.itl")
    if findings.policy and findings.policy_table is not None:
        write_csv(findings.policy_table, folder / "policy.csv")
        save(findings.policy, folder / "policy.itl", task=findings.task)
