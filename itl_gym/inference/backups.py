"""How far a prior can be trusted about backups, judged on the pairs that it has not seen.

A decision uses only each pair's backup: the mean, over next states, of the reward for arriving plus γV. The
likelihood that fitted the prior cares about whole rows, and can pool away the very effect of an action. So the
observed backups are regressed on what the prior predicts for each pair without that pair's own steps.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from itl_gym.core.arrays import Array
from itl_gym.inference.frequencies import normalised
from itl_gym.inference.mixed_model import MixedModel, Term
from itl_gym.inference.protocols import Predictions
from itl_gym.inference.unweighted import Unweighted


class Backups(NamedTuple):
    """The posterior `mean` and `variance` of each pair's backup, `[S·A]`, and the fitted variance `components`."""

    mean: Array
    variance: Array
    components: Array


@dataclass(frozen=True)
class BackupRegression:
    """A linear mixed model of how far the backups lie from the prior's predictions.

    Args:
        component_scale: The prior standard deviation of the extra weight on each of the prior's components.
        reward_scale: The same for the immediate reward over that of the state's other logged actions, since dear
            actions often lead somewhere better.
        favour_mean, favour_scale: The prior mean and standard deviation of how much better a state's favourite action
            is than one never taken, in the standard deviations that the prior itself claims.
        state_variance, pair_variance, curve_variance: The prior medians of the variances of each state's effect, of
            each pair's, and of curves in the state's value: one for all actions, and one for each. They are
            multiples of the variance that the prior itself claims.
        curves: How many of the commonest actions have their own curve.
        borrowed_freedom: Degrees of freedom that the overall noise lends to each state's.
    """

    component_scale: float = 0.3
    reward_scale: float = 0.3
    favour_mean: float = 0.5
    favour_scale: float = 1.2
    state_variance: float = 0.03
    pair_variance: float = 1.0
    curve_variance: float = 0.1
    curves: int = 25
    borrowed_freedom: float = 10.0

    def fit(
        self,
        unweighted: Unweighted,
        prior: Predictions,
        rewards: Array,
        values: Array,
        targets: Array,
        start: Array | None,
    ) -> Backups:
        """Return the estimates of the backups.

        `rewards` are `[S, A]`, `values` `[S]` and `targets` `[S + 1]`. `start` is an earlier result's `components`.
        """
        task, visits, active = unweighted.task, unweighted.visits, unweighted.task.active.ravel()
        seen, floor = visits.ravel() > 0, 1e-12 * (np.ptp(targets) + np.ptp(rewards) + 1e-100) ** 2
        observed, noise = self._observed(unweighted.counts, visits, targets, prior)
        noise, unit = noise + floor, prior.variance[seen].mean() + floor
        mean_noise = np.divide(noise, visits.ravel(), out=np.full(len(seen), np.inf), where=seen)

        # No pair's own steps count for less than they do in the prior, whose likelihood has seen the whole row.
        odds = prior.own_weight / (1 - prior.own_weight + 1e-9)
        claimed = np.where(
            seen,
            np.minimum(noise * odds / np.maximum(visits.ravel(), 1e-300), np.maximum(prior.spread, noise)),
            prior.variance,
        )

        states, actions = np.divmod(np.flatnonzero(active), task.n_actions)
        curves, ranks = (
            _bumps(values, visits.sum(axis=1) > 0)[states],
            np.argsort(np.argsort(-visits.sum(axis=0)))[actions],
        )
        most = visits.max(axis=1, keepdims=True)
        favour = ((visits - most) / np.maximum(most, 1e-300))[task.active] * unit**0.5
        terms = [
            Term(favour[:, None], self.favour_scale**2),
            Term(np.vstack([prior.departures[:, active], 0 * states]).T, self.component_scale**2),
            Term(_reward_over_others(rewards, visits, task.active)[task.active, None], self.reward_scale**2),
            Term(curves, self.curve_variance * unit, learned=True),
            Term(
                curves * (ranks < self.curves)[:, None],
                self.curve_variance * unit,
                True,
                np.minimum(ranks, self.curves),
            ),
        ]
        data = states, (observed - prior.mean)[active] - self.favour_mean * favour, mean_noise[active], terms
        variances = self.state_variance * unit, self.pair_variance * unit, claimed[active]
        model = MixedModel(*data, *variances, start=start, iterations=7 if start is None else 3)
        means, errors = prior.mean.copy(), np.zeros(len(seen))
        means[active], errors[active] = means[active] + self.favour_mean * favour + model.mean, model.variance
        return Backups(means, errors, model.variances)

    def _observed(self, counts: Any, visits: Array, targets: Array, prior: Predictions) -> tuple[Array, Array]:
        """Return each pair's mean target, and the variance of one step's: pooled within its state, and shrunk."""
        centred, frequencies = targets - targets.mean(), normalised(counts)
        means = frequencies @ centred
        squares = visits * np.maximum(frequencies @ centred**2 - means**2, 0).reshape(visits.shape)
        freedom, seen = np.maximum(visits - 1, 0), visits.ravel() > 0
        overall = (squares.sum() + np.mean((prior.spread - prior.variance)[seen])) / (freedom.sum() + 1)
        by_state = (squares.sum(axis=1) + self.borrowed_freedom * overall) / (
            freedom.sum(axis=1) + self.borrowed_freedom
        )
        return means + targets.mean(), np.repeat(by_state, visits.shape[1])


def _bumps(values: Array, visited: Array) -> Array:
    """Return `[S, 4]`: a basis for smooth functions of the states' values, with rows of length 1."""
    standard = np.clip((values - values[visited].mean()) / (values[visited].std() or 1), -4, 4)
    bumps = np.exp(-(((standard[:, None] - np.linspace(-2, 2, 4)) / 1.5) ** 2))
    return bumps / np.linalg.norm(bumps, axis=1, keepdims=True)


def _reward_over_others(rewards: Array, visits: Array, active: Array) -> Array:
    """Return each reward less the mean of the state's other actions, in which those that were logged count most."""
    weights = (visits / (visits + 4) + 0.05 / active.shape[1]) * active
    total, mass = (each.sum(axis=1, keepdims=True) - each for each in (weights * rewards, weights))
    return np.where(mass > 1e-12, rewards - total / np.maximum(mass, 1e-12), 0)
