"""The report on a log: the verdict first, then its evidence."""

from typing import Any

import numpy as np
import pandas as pd

from itl_gym.inference.samplers.run import Diagnostics
from itl_gym.offline.recommendation import CHANGE
from itl_gym.offline.verdict import THIN, Verdict
from itl_gym.report.findings import Findings, place_columns, units
from itl_gym.report.page import render_page
from itl_gym.report.tables import Estimate, percent
from itl_gym.report.transition_table import smallest_listed

MAX_ROWS = 100
"""The most rows in a table on the page. The CSV files have the rest."""

_BANDS = {"never": 0, f"1 to {THIN - 1} times": 1, f"{THIN} to 99 times": THIN, "100 times or more": 100}
_SHARES = ("probability best", "probability", "share")


def fit_page(findings: Findings, name: str | None = None) -> str:
    """Return the page for a log. `name` is that of its file."""
    task, verdict, posterior = findings.task, findings.verdict, findings.posterior
    evidence: dict[str, Any]
    if verdict and posterior and findings.policy_table is not None:
        states = _by_state(findings.policy_table, verdict.gain.level)
        changed = states["status"] == CHANGE
        evidence = {
            "values": _values(verdict),
            "checks": _checks(verdict),
            "changes": states[changed].drop(columns="status").rename(columns={"action": "recommended action"}),
            "kept": states[~changed].rename(columns={"action": "likeliest best action"}),
            "diagnostics": _diagnostics(posterior.diagnostics),
        }
    else:
        commonest = findings.transition_table.sort_values("count", ascending=False, kind="stable")
        evidence = {"transitions": commonest.rename(columns={"next_state": "next state"})}
    return render_page(
        "fit.html",
        title=f"What {name or 'the log'} shows",
        findings=findings,
        units=units(task),
        coverage=_coverage(findings),
        left_states=int(findings.log.dataset.visits(task).any(axis=1).sum()),
        open_states=int((~task.terminal).sum()),
        dropped=pd.DataFrame(findings.account.reasons.items(), columns=["reason for dropping", "rows"]),
        smallest=smallest_listed(task),
        formats=dict.fromkeys(_SHARES, _share),
        max_rows=MAX_ROWS,
        thin=THIN,
        **evidence,
    )


def _values(verdict: Verdict) -> pd.DataFrame:
    rows = {
        "Gain": verdict.gain,
        "Gain by the posterior over models alone": verdict.posterior_gain,
        "Gain on held-out episodes alone": verdict.held_out_gain,
        "Recommended policy": verdict.value,
        "Current practice, in the model": verdict.practice,
        "Current practice, as the logged episodes earned": verdict.logged_return,
    }
    heading = f"estimate and {percent(verdict.gain.level)} interval"
    return pd.DataFrame({"": list(rows), heading: [Estimate(*row) for row in rows.values()]})


def _checks(verdict: Verdict) -> pd.DataFrame:
    rows = [(check.name, "passed" if check.passed else "failed", check.sentence) for check in verdict.checks]
    return pd.DataFrame(rows, columns=["check", "result", "finding"])


def _by_state(table: pd.DataFrame, level: float) -> pd.DataFrame:
    """Return a row for each of the states, the most visited first.

    Its action is the recommended one where practice changes, and elsewhere the one most likely to be best.
    """
    places = place_columns(table)

    def top(*columns: str) -> pd.DataFrame:
        best = table.sort_values(list(columns), ascending=False, kind="stable").drop_duplicates(places)
        return best.sort_index().set_index(places)

    table = table.assign(advised=table["probability"] * (table["status"] == CHANGE))
    shown, usual = top("advised", "probability_best", "count"), top("usual_probability")
    visits = table.groupby(places, sort=False)["count"].sum()
    mixed = shown["advised"].between(0, 1 - 1e-9, inclusive="neither")
    bounds = shown[["advantage", "advantage_low", "advantage_high"]].to_numpy()
    columns = {
        "visits": visits,
        "status": shown["status"],
        "usual action": _with_share(usual, "usual_probability").where(visits > 0),
        "action": shown["action"].mask(mixed, _with_share(shown, "probability")),
        "times taken": shown["count"],
        "probability best": shown["probability_best"],
        f"advantage and {percent(level)} interval": pd.Series([Estimate(*row) for row in bounds], shown.index),
    }
    return pd.DataFrame(columns).reset_index().sort_values("visits", ascending=False, kind="stable")


def _with_share(rows: pd.DataFrame, column: str) -> pd.Series:
    return rows["action"] + " (" + rows[column].map(_share) + ")"


def _share(value: float) -> str:
    """Return a percentage that does not round a doubt away."""
    return "<1%" if 0 < value < 0.01 else ">99%" if 0.99 < value < 1 - 1e-9 else percent(value)


def _coverage(findings: Findings) -> pd.DataFrame:
    """Return how many pairs of a state and an action were logged never, rarely and often."""
    task = findings.task
    bands = np.searchsorted(list(_BANDS.values()), findings.log.dataset.visits(task), side="right") - 1
    pairs = np.bincount(bands[task.active], minlength=len(_BANDS))
    table = pd.DataFrame({"logged": list(_BANDS), "state-action pairs": pairs, "share": pairs / pairs.sum()})
    if findings.policy:
        used = task.active & (findings.policy.probabilities > 0)
        table["used by the policy"] = np.bincount(bands[used], minlength=len(_BANDS))
    return table


def _diagnostics(found: Diagnostics) -> pd.DataFrame:
    rows = [
        ("Sampler", found.sampler, ""),
        ("Models drawn", f"{found.draws:,}", "The estimates are averages over these"),
        ("Chains", str(found.chains), "Separate runs of the sampler"),
        ("Worst R-hat", f"{found.r_hat:.3f}", "Near 1 when the runs agree"),
        ("Effective draws, fewest", f"{found.min_ess:,.0f}", "What the draws are worth as independent ones"),
        ("Effective draws, median", f"{found.median_ess:,.0f}", ""),
        ("Weight of the logged actions", _share(found.action_weight), "How far the choices count as evidence"),
    ]
    return pd.DataFrame(rows, columns=["check", "value", "meaning"])
