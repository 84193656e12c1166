"""A posterior over models, and what a user reads from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from itl_gym.core import FiniteMDP, Policy, Rewards, Task, Transitions
from itl_gym.core.arrays import Array
from itl_gym.inference.behaviour import Behaviour, describe_behaviour
from itl_gym.inference.samplers.draws import ROUGH, Draws, known, solve_draw

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Diagnostics:
    """How the draws were made, and how far they can be trusted.

    Attributes:
        sampler: "independent", "rowwise", "joint", "shared" or "local".
        r_hat, min_ess: The worst split R-hat and effective sample size of any Q-value or advantage.
        median_ess: The effective sample size of the median Q-value.
        discount: The discount at which the draws were solved.
        action_weight: How much each logged action counted: 1, less if that was needed for the chains to mix,
            and 0 if the actions were not used.
        approximations: What was not exact, in words.
    """

    sampler: str
    draws: int
    chains: int
    r_hat: float
    min_ess: float
    median_ess: float
    discount: float
    action_weight: float
    approximations: tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """Draws of a model's optimal Q-values, with as many of the models as fit in 160 MB.

    Attributes:
        mean: The posterior mean of the transitions.
        visits: `[S, A]` counts of the logged actions.
        contradicted: Whether the log refuted the expert model.
    """

    task: Task
    draws: Draws
    mean: Transitions
    diagnostics: Diagnostics
    visits: Array
    contradicted: bool = False

    def __post_init__(self) -> None:
        self.draws.q[:, ~self.task.allowed] = -np.inf

    def __repr__(self) -> str:
        return f"Posterior({len(self.q):,} draws from the {self.diagnostics.sampler} sampler, {self.task!r})"

    @property
    def q(self) -> Array:
        """`[draws, S, A]`; -inf for forbidden actions."""
        return self.draws.q

    @property
    def kept(self) -> list[int]:
        """The draws whose models `models()` yields."""
        return list(self.draws.models)

    def models(self) -> Iterator[FiniteMDP]:
        """Yield the drawn models."""
        return map(self.model, self.kept)

    def model(self, draw: int) -> FiniteMDP:
        """Return the model of one of the `kept` draws."""
        transitions, noise = self.draws.models[draw]
        rewards = known(self.task)[0]
        if rewards.errors is None:
            return FiniteMDP(self.task, transitions)
        return FiniteMDP(
            self.task.replace(rewards=replace(rewards, pair=rewards.pair + noise, errors=None)), transitions
        )

    @cached_property
    def probability_best(self) -> Array:
        """`[S, A]`: the share of draws in which each action is the best. Tied actions share a draw."""
        total = np.zeros(self.task.shape[::-1])
        for part in np.array_split(self.q, min(len(self.q), 1 + self.q.size // 1_000_000)):
            by_action = part.transpose(2, 0, 1).copy()  # NumPy is slow along a short last axis
            best = by_action.max(axis=0)
            tied = by_action >= best - 1e-12 * np.abs(best)
            total += np.einsum("ads,ds->as", tied, 1 / tied.sum(axis=0))
        return total.T / len(self.q)

    @cached_property
    def behaviour(self) -> Behaviour:
        """How near to optimal the logged actions look."""
        return describe_behaviour(self.q, self.draws.experts, self.visits, self.task, contradicted=self.contradicted)

    def values_of(self, policy: Policy, draws: Sequence[int]) -> Array:
        """Return `[draws, S]`: a policy's values in some of the `kept` draws, at the sampler's discount."""
        values, plan = np.empty((len(draws), self.task.n_states)), None
        for row, draw in zip(values, draws, strict=True):
            plan = solve_draw(
                self.task, *self.draws.models[draw], plan, following=policy.probabilities, precision=ROUGH
            )
            row[:] = plan.values[: len(row)]
        return values

    def ranking(self, level: float = 0.9) -> "pd.DataFrame":
        """Return each state's actions, best first, with an interval on the advantage Q(s, a) - V(s)."""
        import pandas as pd

        states, actions = np.nonzero(self.task.active)
        q = self.q[:, states, actions]
        advantages = q - self.q.max(axis=2)[:, states]
        low, high = np.quantile(advantages, [(1 - level) / 2, (1 + level) / 2], axis=0)
        table = pd.DataFrame(
            {
                "state": np.array(self.task.state_labels)[states] if self.task.state_labels else states,
                "action": np.array(self.task.action_labels)[actions] if self.task.action_labels else actions,
                "count": self.visits[states, actions].astype(int),
                "probability_best": self.probability_best[states, actions],
                "q": q.mean(axis=0),
                "advantage": advantages.mean(axis=0),
                "advantage_low": low,
                "advantage_high": high,
            }
        ).iloc[np.lexsort((-q.mean(axis=0), states))]
        table.insert(1, "rank", table.groupby("state").cumcount() + 1)
        return table.reset_index(drop=True)

    def for_rewards(self, rewards: ArrayLike | Rewards) -> "Posterior":
        """Return the posterior of the same models under other rewards, with one draw for each model kept."""
        task = self.task.replace(rewards=rewards)
        models = [transitions for transitions, _ in self.draws.models.values()]
        q, plan, exact = np.empty((len(models), *task.shape)), None, np.zeros(task.shape)
        for draw, transitions in enumerate(models):
            plan = solve_draw(task, transitions, exact, plan, precision=ROUGH)
            q[draw] = plan.q
        draws = Draws(q, {draw: (transitions, exact) for draw, transitions in enumerate(models)})
        return replace(self, task=task, draws=draws)
