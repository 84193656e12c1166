"""From a posterior to a policy."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from itl_gym.core import Policy, Task, Transitions
from itl_gym.core.arrays import Array
from itl_gym.inference.backups import BackupRegression
from itl_gym.inference.behaviour.expert import TIE
from itl_gym.inference.behaviour.weighing import NEGLIGIBLE
from itl_gym.inference.draws import known, sampling_discount, solve_draw
from itl_gym.inference.pool import with_prior
from itl_gym.inference.posterior import Posterior
from itl_gym.planning.bellman import Plan


@dataclass(frozen=True)
class MeanQ:
    """Take the action with the highest mean Q-value over the draws."""

    def decide(self, posterior: Posterior) -> Policy:
        return posterior.task.policy(posterior.q.mean(axis=0).argmax(axis=1))


@dataclass(frozen=True)
class Vote:
    """Take the mean of the draws' optimal policies, as Benac et al. do."""

    def decide(self, posterior: Posterior) -> Policy:
        return posterior.task.policy(posterior.probability_best)


@dataclass(frozen=True)
class Cautious:
    """Plan on lower bounds of the backups, in which the prior counts only as far as it has earned.

    A planner seeks out the pairs about which a prior is most hopeful. So as far as rows are related, each backup is
    estimated again by `regression`, and lowered by `always + unseen / (1 + n)` standard deviations, where n is the
    pair's count. As far as they are not, the prior has borrowed nothing that needs checking, and the posterior mean
    stands, less one of two margins.

    Args:
        avoided: That margin for a pair never seen, in standard deviations, if the behaviour is an expert's.
        tied: That margin where groups of pairs share their probabilities, so that their errors add up.
        rounds: Of estimating the backups, and solving for the next V.
    """

    always: float = 0.3
    unseen: float = 1.0
    avoided: float = 0.8
    tied: float = 0.7
    rounds: int = 5
    regression: BackupRegression = field(default_factory=BackupRegression)

    def decide(self, posterior: Posterior) -> Policy:
        # In a state that the log never visits, tied actions share the probability: a fixed one could be a trap.
        task, plan = posterior.task, self.plan(posterior)
        q = np.where(posterior.candidates, plan.q, -np.inf)
        tied = q >= q.max(axis=1, keepdims=True) - TIE * np.abs(plan.values[: task.n_states]).max()
        chosen = plan.actions[:, None] == np.arange(task.n_actions)
        return task.policy(np.where(posterior.visits.any(axis=1, keepdims=True), chosen, tied))

    def plan(self, posterior: Posterior) -> Plan:
        """Return the optimal values and actions under the lower bounds."""
        rewards, mean, visits = known(posterior.task), posterior.mean, posterior.visits
        immediate = _immediate(posterior)
        task = posterior.task.replace(
            rewards=replace(rewards, pair=immediate, table=None), allowed=posterior.candidates
        )
        lowered = immediate if rewards.errors is None else self._lowered_rewards(immediate, rewards.errors, visits)
        values, plan, components = posterior.unweighted.values_of(visits), None, None
        for _ in range(self.rounds):
            targets = rewards.arrival + sampling_discount(task) * np.append(values, 0)
            backups = mean.expect(targets).ravel()
            bounds, components = self._bounds(posterior, immediate, values, targets, backups, components)
            moved = _with_backups(mean, backups, bounds, targets, posterior.task)
            plan = solve_draw(task, moved, lowered, plan, precision=1e-9)
            values = plan.values[: task.n_states]
        assert plan is not None
        return plan

    def corrections(self, posterior: Posterior, values: Array) -> Array:
        """Return `[S, A]`: how far the bounds lie above the posterior mean's backups, if states have these `values`."""
        targets = known(posterior.task).arrival + sampling_discount(posterior.task) * np.append(values, 0)
        backups = posterior.mean.expect(targets).ravel()
        bounds = self._bounds(posterior, _immediate(posterior), values, targets, backups, None)[0]
        return (bounds - backups).reshape(posterior.task.shape) * posterior.task.active

    def _margins(self, visits: Array) -> Array:
        return self.always + self.unseen / (1 + visits)

    def _lowered_rewards(self, rewards: Array, errors: Array, visits: Array) -> Array:
        """Return lower bounds on estimated rewards.

        Their errors were judged on pairs that the log takes, and say little of those that it avoids. So the more
        often a state was visited without an action, the less that action is credited with beating those taken.
        """
        totals = visits.sum(axis=1, keepdims=True)
        avoided = (visits == 0) * totals / (totals + visits.shape[1])
        return (
            rewards - self._margins(visits) * errors - avoided * np.maximum(rewards - _logged_mean(rewards, visits), 0)
        )

    def _bounds(
        self, posterior: Posterior, immediate: Array, values: Array, targets: Array, backups: Array, start: Array | None
    ) -> tuple[Array, Array | None]:
        """Return `[S·A]` lower bounds on the posterior's `backups`, and the regression's variance components."""
        dynamics, visits = posterior.unweighted.dynamics, posterior.visits.ravel()
        prior = dynamics.predict(targets)
        variance = prior.variance * (1 - prior.own_weight)
        margins = posterior.expertise * self.avoided / (1 + visits / 0.3) if dynamics.groups is None else self.tied
        bounds = backups - margins * np.sqrt(variance)
        if dynamics.relatedness < NEGLIGIBLE or not visits.any():
            return bounds, None
        checked = self.regression.fit(posterior.unweighted, prior, immediate, values, targets, start)
        # What the behaviour says of a backup counts for less where the regression already knows it better.
        from_behaviour = backups - dynamics.mean.expect(targets).ravel()
        estimates = checked.mean + from_behaviour * np.minimum(checked.variance, variance) / (variance + 1e-300)
        lowered = estimates - self._margins(visits) * np.sqrt(checked.variance)
        # Where the behaviour has pinned down how a state's actions compare, the regression moves them together.
        changes, weighing = (lowered - bounds).reshape(posterior.visits.shape), posterior.sample.weighing
        common = _logged_mean(changes, posterior.visits)
        free = np.sqrt(weighing.remaining) if weighing and not posterior.origin else 1
        return bounds + dynamics.relatedness * (common + free * (changes - common)).ravel(), checked.components


def _immediate(posterior: Posterior) -> Array:
    """Return each pair's reward apart from that for arriving. Any other part is taken at its posterior mean."""
    rewards, mean = known(posterior.task), posterior.mean
    return rewards.pair if rewards.table is None else rewards.expected(mean) - mean.expect(rewards.arrival)


def _logged_mean(values: Array, visits: Array) -> Array:
    """Return `[S, 1]`: the mean of `[S, A]` values over each state's logged steps; 0 if it has none."""
    return (visits * values).sum(axis=1, keepdims=True) / np.maximum(visits.sum(axis=1, keepdims=True), 1e-300)


def _with_backups(model: Transitions, backups: Array, wanted: Array, targets: Array, task: Task) -> Transitions:
    """Return a model with the wanted backups, made by moving probability to the best or the worst next state.

    Changing the rewards would do the same at this V, but could make values unbounded at the next.
    """
    reachable = np.flatnonzero(np.append(np.ones(task.n_states), model.can_end))
    best, worst = reachable[targets[reachable].argmax()], reachable[targets[reachable].argmin()]
    extremes = np.where(wanted > backups, best, worst)
    room = (targets[extremes] - backups) * task.active.ravel()
    shares = np.clip(np.divide(wanted - backups, room, out=np.zeros(len(room)), where=room != 0), 0, 1)
    moved = sparse.csr_array((shares, extremes, np.arange(len(shares) + 1)), (len(shares), task.n_states + 1))
    return with_prior(moved, 1 - shares, model)
