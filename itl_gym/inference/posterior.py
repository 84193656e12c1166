"""A posterior over models, and what a user reads from it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from itl_gym.core import FiniteMDP, Rewards, Task, Transitions
from itl_gym.core.arrays import Array
from itl_gym.inference.behaviour.constraints import Constraints
from itl_gym.inference.behaviour.expert import Expert
from itl_gym.inference.behaviour.summary import Behaviour, describe_behaviour
from itl_gym.inference.draws import ROUGH, Draws, known, solve_draw
from itl_gym.inference.samplers.run import Diagnostics, Sample
from itl_gym.inference.unweighted import Unweighted

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """Draws of a model's optimal Q-values, with as many of the models as fit in 160 MB.

    Draws that need no Markov chain are made when they are first read, and are the same whenever that is.

    Attributes:
        unweighted: The posterior before the behaviour was taken into account.
        constraints: The hard constraints that every draw meets, if there are any.
        origin: If these are another posterior's models under new rewards, that posterior.
    """

    unweighted: Unweighted
    sample: Sample
    constraints: Constraints | None = None
    origin: "Posterior | None" = None

    def __repr__(self) -> str:
        return f"Posterior({self.diagnostics.draws:,} draws from the {self.diagnostics.sampler} sampler, {self.task!r})"

    @cached_property
    def task(self) -> Task:
        """The task, with the posterior mean of any rewards that were estimated."""
        task, rewards = self.unweighted.task, known(self.unweighted.task)
        return task if rewards.errors is None else task.replace(rewards=replace(rewards, pair=self.sample.pair_reward))

    @property
    def mean(self) -> Transitions:
        """The posterior mean of the transitions."""
        return self.sample.mean

    @property
    def visits(self) -> Array:
        """`[S, A]` counts of the logged actions."""
        return self.unweighted.visits

    @property
    def diagnostics(self) -> Diagnostics:
        return self.sample.diagnostics

    @property
    def expertise(self) -> float:
        """The probability that the logged actions are an `Expert`'s, under this task's rewards."""
        hypotheses = self.sample.weighing.hypotheses if self.sample.weighing and not self.origin else []
        return float(sum(each.probability for each in hypotheses if isinstance(each.model, Expert)))

    @property
    def candidates(self) -> Array:
        """`[S, A]` mask of the actions that can be best: those allowed or, under hard constraints, the expert's."""
        return self.constraints.taken if self.constraints else self.task.allowed

    @cached_property
    def draws(self) -> Draws:
        draws = self.sample.draws() if callable(self.sample.draws) else self.sample.draws
        draws.q[:, ~self.task.allowed] = -np.inf
        return draws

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
        transitions, pair_reward = self.draws.models[draw]
        rewards = known(self.task)
        if rewards.errors is None:
            return FiniteMDP(self.task, transitions)
        return FiniteMDP(self.task.replace(rewards=replace(rewards, pair=pair_reward, errors=None)), transitions)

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
        """Who seems to have chosen the logged actions, and how near to optimal those look."""
        if self.origin:
            return self.origin.behaviour
        return describe_behaviour(self.q, self.sample.weighing, self.visits, self.task)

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
        task, origin = self.task.replace(rewards=rewards), self.origin or self
        if all(
            np.array_equal(getattr(task.rewards, part), getattr(origin.task.rewards, part))
            for part in ("pair", "arrival", "table")
        ):
            return origin
        sample = self.sample._replace(pair_reward=known(task).pair, draws=partial(origin._solved_again, task))
        return Posterior(replace(self.unweighted, task=task), sample, origin=origin)

    def _solved_again(self, task: Task) -> Draws:
        models = [(transitions, known(task).pair) for transitions, _ in self.draws.models.values()]
        q, plan = np.empty((len(models), *task.shape)), None
        for draw, model in enumerate(models):
            plan = solve_draw(task, *model, plan, precision=ROUGH)
            q[draw] = plan.q
        return Draws(q, dict(enumerate(models)))
