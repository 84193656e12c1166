"""From a log to a model, a recommended policy and a verdict."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from itl_gym.core import FiniteMDP
from itl_gym.inference.priors.mixture import MixturePrior
from itl_gym.inference.unweighted import Unweighted
from itl_gym.io.atomic import PathLike, atomic_outputs, check_outputs
from itl_gym.io.csv_files import write_csv
from itl_gym.io.logs import Log
from itl_gym.io.saved import save
from itl_gym.io.sources import LogSource, as_log
from itl_gym.offline.evidence import Evidence
from itl_gym.offline.interval import LEVEL
from itl_gym.offline.recommendation import THRESHOLD
from itl_gym.report.findings import Findings
from itl_gym.workflows.evidence import DEFAULT_AGENT, obstacle, panel_of, proposer_of
from itl_gym.workflows.origin import Origin, fingerprint
from itl_gym.workflows.specs import agent_spec

OUTPUTS = ("report.html", "policy.csv", "transitions.csv", "dropped.csv", "model.itl", "policy.itl")


def fit_log(
    source: LogSource,
    *,
    agent: Any = DEFAULT_AGENT,
    level: float = LEVEL,
    threshold: float = THRESHOLD,
    ignore: str | Sequence[str] = (),
    seed: int = 0,
    out: PathLike | None = None,
    **options: Any,
) -> Findings:
    """Return a log's model, a policy that changes practice only where the log supports it, and its verdict.

    Args:
        source: A table's path, a DataFrame, a `Log`, a `Dataset`, a saved dataset or a Minari dataset.
        agent: Proposes the policy, and gives the model if it has one. It is a name such as `"spibb"`, a class
            or an unfitted object. It is fitted again without each fold of the log, to measure the gain there.
        level: Of every interval. "Better" needs the gain's to lie above 0.
        threshold: The probability with which a change must beat current practice in its state.
        ignore: Unused columns that record a step's result, and so are not to be checked as possible causes.
        out: A folder for the report, the tables, and the saved model and policy.
        options: Those of `read_log`.
    """
    spec = agent_spec(agent)
    proposer = proposer_of(spec, seed)
    inputs = source, options.get("rewards"), options.get("allowed")
    if out is not None:
        check_outputs(out, OUTPUTS, inputs=inputs)

    log = as_log(source, **options)
    if reason := obstacle(log):
        findings = Findings(log, _mean_model(log), no_verdict=f"Only the transitions were learned: {reason}.")
    else:
        panel, stages = panel_of(log, ignore)
        prior = stages.prior if stages else None
        evidence = Evidence(panel, proposer=proposer, prior=prior, level=level, threshold=threshold, seed=seed)
        advice = evidence.recommendation
        findings = Findings(
            replace(log, dataset=replace(panel.dataset, rewards=log.dataset.rewards), task=panel.task),
            (proposer and proposer.model) or evidence.agent.model_,
            spec.label,
            evidence.agent.posterior_,
            advice,
            evidence.verdict(advice.policy.probabilities, is_fixed=False),
            stages=stages,
            origin=str(Origin(fingerprint(log.dataset), seed, threshold, spec.label)),
        )
    if out is not None:
        with atomic_outputs(out, OUTPUTS, inputs=inputs) as folder:
            _write(findings, folder, Path(source).name if isinstance(source, str | os.PathLike) else None)
    return findings


def _mean_model(log: Log) -> FiniteMDP:
    """Return the posterior mean given the transitions alone, with rewards of 0 if the log has none."""
    task = log.task if log.has_rewards else log.task.replace(rewards=np.zeros(log.task.shape))
    return Unweighted.fit(log.dataset, task, MixturePrior()).mean_model()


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
        save(findings.policy, folder / "policy.itl", task=findings.task, origin=findings.origin)
