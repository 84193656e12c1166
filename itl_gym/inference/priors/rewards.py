"""The posterior of rewards that the task does not give.

Each pair's mean reward is an overall level, plus effects of its state, its action and the pair itself, any of which
may be found to be nil. The noise is pooled, so a pair that missed a rare event is not taken to be precise, and its
draws are as skewed as the logged rewards, as those of a Bayesian bootstrap are.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from itl_gym.core import Dataset, Rewards, Task
from itl_gym.core.arrays import Array
from itl_gym.core.foreign import exact_rewards
from itl_gym.inference.mixed_model import MixedModel, Term

BORROWED_FREEDOM = 6
"""Degrees of freedom that the pooled noise lends to an action's, and an action's to a pair's."""
REPEATS_TO_TRUST = 10
"""Repeated arrivals, all with matching rewards, before rewards are taken to follow from the next state."""
MAX_ENDINGS = 20
"""The commonest endings, which may each have a reward of their own."""


def with_known_rewards(dataset: Dataset, task: Task) -> Task:
    """Return `task`, with rewards estimated from `dataset` if it has none."""
    return task if task.rewards is not None else task.replace(rewards=RewardPosterior(dataset, task).mean)


class RewardPosterior:
    """What is known of the rewards: the task's own, or else what the dataset shows.

    Attributes:
        mean: The posterior mean, with its standard errors if it is not exact.
    """

    def __init__(self, dataset: Dataset, task: Task) -> None:
        self._active = task.active
        self._model: MixedModel | None = None
        if task.rewards is not None:
            self.mean = task.rewards
            return
        if dataset.rewards is None or not len(dataset):
            raise ValueError("neither the task nor the dataset has rewards, so there is nothing to plan for")
        pairs, successors = dataset.steps(task)
        exact = exact_rewards(pairs, successors, dataset.rewards, task.shape)
        repeats = len(dataset) - np.count_nonzero(np.bincount(successors))
        if exact is not None and np.ptp(exact.pair) == 0 and (repeats >= REPEATS_TO_TRUST or not exact.arrival.any()):
            self.mean = replace(exact, arrival=_with_unseen_endings(exact.arrival, successors, task))
            return
        weights = dataset.step_weights
        arrival = _ending_rewards(pairs, successors, dataset.rewards, weights, task)
        means, errors = self._pair_means(pairs, dataset.rewards - arrival[successors], weights, task)
        arrival = _with_unseen_endings(arrival, successors, task)
        self.mean = Rewards(means.reshape(task.shape), arrival, errors=errors.reshape(task.shape))

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """Return `[size, S, A]` draws of the part that does not depend on the successor; `[1, S, A]` if it is exact."""
        pair, errors = self.mean.pair, self.mean.errors
        if errors is None:
            return (pair * self._active)[None]
        if self._model is None:
            return (pair + errors * rng.standard_normal((size, *pair.shape))) * self._active
        # A gamma variate of this shape has the skew of a Bayesian bootstrap's mean.
        shapes = 1 / np.maximum(self._skews**2, 1e-6)[:, None]
        noise = (rng.standard_gamma(shapes, (len(shapes), size)) - shapes) / np.sqrt(shapes)
        noise *= np.copysign(np.sqrt(self._noise), self._skews)[:, None]
        errors = self._model.errors(noise, rng).T + self._weight_errors * rng.standard_normal((size, pair.size))
        return (pair + self._unit * errors.reshape(size, *pair.shape)) * self._active

    def _pair_means(self, pairs: Array, rewards: Array, weights: Array, task: Task) -> tuple[Array, Array]:
        """Fit the mixed model, and return each pair's posterior mean and standard deviation."""
        size, level = task.n_states * task.n_actions, np.average(rewards, weights=weights)
        self._unit = np.sqrt(np.average((rewards - level) ** 2, weights=weights)) or 1e-50
        standard, visits = (rewards - level) / self._unit, np.bincount(pairs, weights, size)
        seen, (states, actions) = visits > 0, np.divmod(np.arange(size), task.n_actions)
        means = np.bincount(pairs, weights * standard, size) / np.where(seen, visits, 1)
        variances, skew = step_noise(pairs, standard - means[pairs], weights, actions)
        noise = np.divide(variances, visits, out=np.full(size, np.inf), where=seen)
        in_state = (np.bincount(states, visits * means) / np.maximum(np.bincount(states, visits), 1e-300))[states]
        noise[seen] = _with_long_tails(noise[seen], (means - in_state)[seen], visits[seen], standard - means[pairs])
        self._noise, self._skews = noise[seen], skew / np.sqrt(visits[seen])

        # Before the data, each kind of effect may well account for half of how the pairs' means vary.
        expected = min(np.average(means**2, weights=visits) + 1 / visits.sum(), 1) / 2
        terms = [Term(np.ones((size, 1)), 100.0), Term(np.ones((size, 1)), expected, learned=True, levels=actions)]
        model = MixedModel(states, means, noise, terms, expected, expected)
        # A pair that stands out too far for chance, even by its own noise, has an effect with a variance of its own.
        misses = np.where(seen, means - model.mean, 0) / np.maximum(1 - model.own_weight, 1e-9)
        own_noise = np.bincount(pairs, weights * (standard - means[pairs]) ** 2, size) / np.maximum(
            visits * (visits - 1), 1
        )
        by_chance = np.where(visits > 1, np.maximum(noise, own_noise), np.inf) + model.variances[1] * expected
        if (outlying := np.maximum(misses**2 - 2 * np.log(np.e * seen.sum()) * by_chance, 0)).any():
            model = MixedModel(states, means, noise, terms, expected, expected, outlying)
        # How much to shrink is itself estimated, which adds to the error of a pair that was shrunk far (Morris 1983).
        doubt = np.where(seen, (means - model.mean) ** 2, model.variance)
        self._model, self._weight_errors = model, np.sqrt(4 / seen.sum() * doubt)
        # Benchmarking: the estimates keep the logged total, whatever weights the pairs' own noise gave them.
        borrowed = 1 - model.own_weight
        estimates = model.mean - borrowed * (visits @ model.mean) / (visits @ borrowed + 1e-9)
        return level + self._unit * estimates, self._unit * np.sqrt(model.variance + self._weight_errors**2)


def step_noise(pairs: Array, residuals: Array, weights: Array, actions: Array) -> tuple[Array, float]:
    """Return the variance of one reward for each pair, and the skew of all of them, from standardised residuals.

    A variance is shrunk towards its action's, and that towards the overall one. Heavy tails make a sample's own
    variance unreliable, so its degrees of freedom are discounted by the kurtosis. The largest residual counts once
    more, for the rare values that the log has not shown.
    """
    freedom = np.maximum(np.bincount(pairs, minlength=len(actions)) - 1, 0)
    if not freedom.any():
        return np.ones(len(actions)), 0.0
    second, third, fourth = (np.average(residuals**power, weights=weights) for power in (2, 3, 4))
    if second < 1e-20:
        return np.full(len(actions), 1e-20), 0.0
    squares = np.bincount(pairs, weights / weights.mean() * residuals**2, len(actions))
    overall = (squares.sum() + np.max(residuals**2)) / freedom.sum() * (1 + 2 / freedom.sum())  # Student's tails
    borrowed = BORROWED_FREEDOM * max(fourth / second**2 - 1, 2) / 2
    by_action = (np.bincount(actions, squares) + borrowed * overall) / (np.bincount(actions, freedom) + borrowed)
    return (squares + borrowed * by_action[actions]) / (freedom + borrowed), third / second**1.5


def _with_long_tails(noise: Array, deviations: Array, visits: Array, residuals: Array) -> Array:
    """Return the variances of pairs' means, raised where one of the log's rare values would explain a deviation.

    A Gaussian takes one windfall in a thin pair for a huge effect. So the deviation may be no more standard errors
    than match the chance that one of the pair's steps was so extreme, nor need it be fewer than two.
    """
    ordered, jumps = np.sort(residuals), 0.8 * visits * deviations
    beyond = np.where(jumps > 0, len(ordered) - ordered.searchsorted(jumps), ordered.searchsorted(jumps, "right"))
    scores = np.maximum(-ndtri(np.minimum(visits * beyond / len(ordered), 0.5)), 2)
    return np.maximum(noise, (deviations / scores) ** 2)


def _with_unseen_endings(arrival: Array, successors: Array, task: Task) -> Array:
    """Give an ending that the log never meets the worst reward of those it does. It may be avoided for a reason."""
    ends, met = np.append(task.terminal, True), np.bincount(successors, minlength=len(arrival)) > 0
    return np.where(ends & ~met, arrival[ends & met].min(initial=0), arrival)


def _ending_rewards(pairs: Array, successors: Array, rewards: Array, weights: Array, task: Task) -> Array:
    """Return `[S + 1]`: how much more a pair pays when it leads to each ending, by regression within pairs.

    An ending's reward must follow the estimated risk of that ending, and not stay with the pairs that happened to
    meet it.
    """
    times = np.bincount(successors, minlength=task.n_states + 1) * np.append(task.terminal, True)
    endings = np.argsort(-times, kind="stable")[: min(np.count_nonzero(times), MAX_ENDINGS)]
    arrival = np.zeros(task.n_states + 1)
    if len(endings):
        column = np.full(task.n_states + 1, len(endings))
        column[endings] = np.arange(len(endings))
        seen, rows = np.unique(pairs, return_inverse=True)
        shape, cells = (len(seen), len(endings) + 1), rows * (len(endings) + 1) + column[successors]
        counts, sums = (
            np.bincount(cells, each, np.prod(shape)).reshape(shape) for each in (weights, weights * rewards)
        )
        shares = counts[:, :-1] / counts.sum(axis=1, keepdims=True)
        gram = np.diag(counts[:, :-1].sum(axis=0)) - counts[:, :-1].T @ shares
        moments = sums[:, :-1].sum(axis=0) - sums.sum(axis=1) @ shares
        arrival[endings] = np.linalg.solve(gram + 1e-9 * times.max() * np.eye(len(endings)), moments)
    return arrival
