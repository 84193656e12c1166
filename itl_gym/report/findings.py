"""What was learned from a log, as values and as tables in the user's labels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from itl_gym.core import FiniteMDP, Policy, Task
from itl_gym.evaluation.recommendation import CHANGE, KEEP, TOO_LITTLE, Recommendation
from itl_gym.evaluation.verdict import Verdict
from itl_gym.inference.posterior import Posterior
from itl_gym.io.logs import Account, Log
from itl_gym.io.wording import counted
from itl_gym.report.transition_table import pair_labels, transition_table


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """A log's model and, unless `no_verdict` says why not, a recommended policy with its verdict.

    Attributes:
        agent: The agent that proposed the policy.
        posterior: The default agent's, which is the evidence for the recommendation and the verdict.
    """

    log: Log
    model: FiniteMDP
    agent: str | None = None
    posterior: Posterior | None = None
    recommendation: Recommendation | None = None
    verdict: Verdict | None = None
    no_verdict: str | None = None

    def __repr__(self) -> str:
        return f"Findings({self.task!r}, {self.verdict.outcome if self.verdict else 'no verdict'})"

    def __str__(self) -> str:
        lines = (str(self.verdict), *self.account.cautions, self.advice) if self.verdict else (self.no_verdict,)
        return "\n".join([*map(str, lines), self.account.summary])

    @property
    def task(self) -> Task:
        return self.log.task

    @property
    def account(self) -> Account:
        return self.log.account

    @property
    def policy(self) -> Policy | None:
        """The recommended policy, with states and actions numbered as in `task`."""
        return self.recommendation.policy if self.recommendation else None

    @property
    def advice(self) -> str | None:
        """In how many states the policy departs from current practice, as a sentence."""
        if self.recommendation is None:
            return None
        change, keep, unclear = (int(np.sum(self.recommendation.status == each)) for each in (CHANGE, KEEP, TOO_LITTLE))
        reasons = (keep, "where it looks best"), (unclear, "where the log says too little")
        kept = " and ".join(f"in {count:,} {reason}" for count, reason in reasons if count)
        changed = f"The policy changes current practice in {change:,} of {counted(change + keep + unclear, 'state')}."
        return f"{changed} Practice is kept {kept}." if kept else changed

    @cached_property
    def policy_table(self) -> pd.DataFrame | None:
        """One row for each allowed action in each state that is not terminal."""
        if self.recommendation is None or self.posterior is None:
            return None
        active, advised = self.task.active, self.recommendation
        mean, low, high = advised.advantage[:, active]
        return pair_labels(np.flatnonzero(active), self.task).assign(
            probability=advised.policy.probabilities[active],
            status=advised.status[np.nonzero(active)[0]],
            usual_probability=advised.practice.probabilities[active],
            count=self.posterior.visits[active].astype(int),
            probability_best=self.posterior.probability_best[active],
            advantage=mean,
            advantage_low=low,
            advantage_high=high,
        )

    @property
    def changes(self) -> pd.DataFrame | None:
        """The actions that the policy takes where it changes practice, by how many logged decisions that alters."""
        if (table := self.policy_table) is None:
            return None
        steps = table.groupby("state", observed=True)["count"].transform("sum")
        table = table.iloc[np.argsort(table["count"] - steps * table["probability"], kind="stable")]
        return table[(table["status"] == CHANGE) & (table["probability"] > 0)]

    @cached_property
    def transition_table(self) -> pd.DataFrame:
        """One row for each logged transition, and for each other that the model finds likely."""
        return transition_table(self.model.transitions, self.log.dataset, self.task)


def units(task: Task) -> str:
    """Return what a value or a gain measures."""
    return "total reward per episode" + (f", discounted by {task.discount} a step" if task.discount < 1 else "")
