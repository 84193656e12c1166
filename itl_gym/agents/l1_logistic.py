"""Sparse logistic models of the dynamics and of the logged policy (Xu et al. 2020)."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, Self, get_args

import numpy as np
from numpy.typing import ArrayLike

from itl_gym.agents.base import Agent
from itl_gym.core import Dataset, FiniteMDP, Policy, Rewards, Task
from itl_gym.core.arrays import Array, Seed, generator
from itl_gym.inference.priors.rewards import with_known_rewards
from itl_gym.logistic.dynamics import transition_choices
from itl_gym.logistic.features import given_features, policy_features
from itl_gym.logistic.l1_ball import BUDGETS, ball_path, best_in_ball
from itl_gym.logistic.l1_path import l1_path
from itl_gym.logistic.logit import Choices, best_on, unregularised
from itl_gym.planning import solve

Solver = Literal["liblinear", "exact", "unregularised"]


@dataclass
class L1Logistic(Agent):
    """Learn the transitions, then imitate the log with features of those transitions (Algorithm 1).

    `policy_` is the imitation unless `planning` is set, and `plan` optimises under `model_`. The fitted weights are
    `transition_weights_` and `policy_weights_`.

    Args:
        solver: "liblinear" penalises a pairwise likelihood, "exact" maximises the real one on ℓ1 balls, and
            "unregularised" maximises it freely, on all the samples.
        bounce: Allow for outcomes that land in one state. False counts a bounce as staying, as the paper does.
        refit: Fit the chosen penalty or budget again on all the samples. The paper does not.
        transition_features: `[S, A, K, N]`, over the task's K outcomes or, if it declares none, the S next states.
        policy_features: `[S, A, n]`, or a function that returns them for the estimated `FiniteMDP`. Either kind
            of feature may be a sparse matrix with its leading axes flattened.
        held_out: The share of the samples that chooses the penalty or budget.
        budgets: The radii that "exact" tries; by default whole numbers from 0, about √2 apart.
        planning: Make `policy_` the optimal policy of `model_`, where the paper imitates the log.
    """

    solver: Solver = "liblinear"
    seed: Seed = 0
    _: KW_ONLY
    bounce: bool = True
    refit: bool = True
    transition_features: Any = None
    policy_features: Any = None
    held_out: float = 0.3
    budgets: Sequence[float] | None = None
    planning: bool = False

    def fit(self, dataset: Dataset, task: Task) -> Self:
        self._check_settings()
        task = with_known_rewards(dataset, task)
        rng, counts = generator(self.seed), dataset.counts(task)
        steps, assemble = transition_choices(counts, task, self.transition_features, bounce=self.bounce)
        self.transition_weights_ = self._weights(steps, rng)
        self.model_ = FiniteMDP(task, assemble(np.exp(steps.log_probabilities(self.transition_weights_))))

        pairs = np.flatnonzero(task.active)
        decisions = Choices.of(self._policy_features()[pairs], pairs // task.n_actions, counts.sum(axis=1)[pairs])
        self.policy_weights_ = self._weights(decisions, rng)
        table = np.zeros(task.shape)
        table[task.active] = np.exp(decisions.log_probabilities(self.policy_weights_))
        self.policy_ = solve(self.model_).policy if self.planning else task.policy(table)
        return self

    def plan(self, rewards: ArrayLike | Rewards) -> Policy:
        """Return the best policy for other rewards under the learned model."""
        return solve(self.model_.with_rewards(rewards)).policy

    def _check_settings(self) -> None:
        if self.solver not in get_args(Solver):
            raise ValueError(f"the solver must be one of {', '.join(get_args(Solver))}, not {self.solver!r}")
        if not 0 < self.held_out < 1:
            raise ValueError(f"held_out must be between 0 and 1, not {self.held_out}")
        if self.budgets is not None:
            budgets = np.asarray(self.budgets, dtype=float)
            if budgets.ndim != 1 or not budgets.size or not ((budgets >= 0) & (budgets < np.inf)).all():
                raise ValueError(f"budgets must be a list of numbers, each 0 or more, not {self.budgets}")
            if self.solver != "exact":
                raise ValueError(f"budgets are for the exact solver, not for {self.solver!r}")

    def _policy_features(self) -> Any:
        if self.policy_features is None:
            return policy_features(self.model_)
        given = self.policy_features(self.model_) if callable(self.policy_features) else self.policy_features
        return given_features(given, self.model_.task.shape, "policy_features")

    def _weights(self, choices: Choices, rng: np.random.Generator) -> Array:
        if self.solver == "unregularised":
            return unregularised(choices.offered())
        training, validation = choices.split(self.held_out, rng)
        final = choices.offered() if self.refit else training
        if self.solver == "exact":
            budgets = BUDGETS if self.budgets is None else self.budgets
            return best_in_ball(final, *best_on(validation, ball_path(training, budgets)))
        penalty, _ = best_on(validation, l1_path(training, seed=rng))
        return next(l1_path(final, [penalty], precise=True, seed=rng)).weights
