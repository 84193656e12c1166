"""What was learned from a log, as values and as tables in the user's labels."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from itl_gym.core import FiniteMDP, Policy, Task
from itl_gym.inference.posterior import Posterior
from itl_gym.io.logs import Account, Log
from itl_gym.io.wording import counted, labels_of
from itl_gym.offline import recommendation as statuses
from itl_gym.offline.recommendation import CHANGE, TERMINAL, Recommendation
from itl_gym.offline.stages import Stages
from itl_gym.offline.verdict import Verdict
from itl_gym.report.transition_table import pair_labels, transition_table

KEPT_BECAUSE = {
    statuses.BEST: "where it is best",
    statuses.IF_EXPERT: "where it is best only if those who chose were experts",
    statuses.NO_DIFFERENCE: "where the actions tried make no difference",
    statuses.NEVER_TRIED: "where no other action was ever tried",
    statuses.TOO_LITTLE: "where the log says too little",
    statuses.FAILED_CHECK: "where a failed check undoes the case for a change",
}


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """A log's model and, unless `no_verdict` says why not, a recommended policy with its verdict.

    Attributes:
        agent: The agent that proposed the policy.
        posterior: The default agent's, which is one line of evidence for the recommendation and the verdict.
        stages: With a horizon, the original state and the stage of each of the task's states.
        origin: The note of this fit that is saved with the policy.
    """

    log: Log
    model: FiniteMDP
    agent: str | None = None
    posterior: Posterior | None = None
    recommendation: Recommendation | None = None
    verdict: Verdict | None = None
    no_verdict: str | None = None
    stages: Stages | None = None
    origin: str | None = None

    def __repr__(self) -> str:
        return f"Findings({self.task!r}, {self.verdict.outcome if self.verdict else 'no verdict'})"

    def __str__(self) -> str:
        lines = (self.verdict or self.no_verdict, *self.account.cautions, self.advice, self.account.summary)
        return "\n".join(str(line) for line in lines if line)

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
        counts = Counter(self.recommendation.status.tolist())
        states = counted(counts.total() - counts[TERMINAL], "state")
        changed = f"The policy changes current practice in {counts[CHANGE]:,} of {states}."
        kept = [f"in {counts[status]:,} {reason}" for status, reason in KEPT_BECAUSE.items() if counts[status]]
        return f"{changed} Practice is kept {'; '.join(kept)}." if kept else changed

    @cached_property
    def policy_table(self) -> pd.DataFrame | None:
        """One row for each allowed action in each state that is not terminal."""
        if self.recommendation is None or self.posterior is None:
            return None
        active, advised = self.task.active, self.recommendation
        mean, low, high = advised.advantage[:, active]
        table = pair_labels(np.flatnonzero(active), self.task)
        if self.stages and self.stages.splits_states:
            states = np.nonzero(active)[0]
            table["state"] = pd.Index(labels_of(self.stages.original)[0])[self.stages.states[states]]
            table.insert(1, "stage", self.stages.stages[states])
        return table.assign(
            probability=advised.policy.probabilities[active],
            status=advised.status[np.nonzero(active)[0]],
            usual_probability=advised.practice.probabilities[active],
            count=self.posterior.visits[active].astype(int),
            probability_best=self.posterior.probability_best[active],
            advantage=mean,
            advantage_low=low,
            advantage_high=high,
            origin=self.origin,
        )

    @property
    def changes(self) -> pd.DataFrame | None:
        """The actions that the policy takes where it changes practice, by how many logged decisions that alters."""
        if (table := self.policy_table) is None:
            return None
        steps = table.groupby(place_columns(table), observed=True)["count"].transform("sum")
        table = table.iloc[np.argsort(table["count"] - steps * table["probability"], kind="stable")]
        return table[(table["status"] == CHANGE) & (table["probability"] > 0)]

    @cached_property
    def transition_table(self) -> pd.DataFrame:
        """One row for each logged transition, and for each other that the model finds likely."""
        return transition_table(self.model.transitions, self.log.dataset, self.task)


def place_columns(table: pd.DataFrame) -> list[str]:
    """Return the columns of a policy table that say where a decision is made."""
    return [name for name in ("state", "stage") if name in table]


def units(task: Task) -> str:
    """Return what a value or a gain measures."""
    return "total reward per episode" + (f", discounted by {task.discount} a step" if task.discount < 1 else "")
