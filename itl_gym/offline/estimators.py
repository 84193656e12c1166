"""Off-policy estimators of a policy's value, with intervals from resampling whole episodes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from itl_gym.core import Dataset, Policy, Task
from itl_gym.core.arrays import Array, Seed, generator
from itl_gym.offline.fitted_q import FittedQ, LoggedModel
from itl_gym.offline.interval import LEVEL, Interval, check_level
from itl_gym.offline.trajectories import Trajectories
from itl_gym.planning.values import check_horizon

RESAMPLES = 400


@dataclass(frozen=True, kw_only=True)
class Estimate(Interval):
    """A policy's estimated value, from `low` to `high`.

    Attributes:
        horizon: The number of steps whose return it is; None for all of them.
        effective_episodes: The effective sample size: how many episodes of the policy itself the weighted log is worth.
        uncovered: The share of the policy's decisions that take an action never logged in their state.
    """

    method: str
    horizon: int | None
    effective_episodes: float
    uncovered: float


def estimate(
    policy: Policy,
    dataset: Dataset,
    task: Task,
    *,
    method: str,
    behaviour: Policy | ArrayLike | None = None,
    horizon: int | None = None,
    level: float = LEVEL,
    seed: Seed = 0,
) -> Estimate:
    """Return the value of a policy that was fixed before the log was seen, at the task's discount.

    Args:
        method: Importance sampling, "is"; per decision, "pdis"; their weighted forms, "wis" and "wpdis"; doubly robust,
            "dr" and "wdr"; fitted Q-evaluation, "fqe"; or doubly robust with state-action occupancy ratios, "odr".
        behaviour: The policy that made the log. By default the dataset's propensities, or else its frequencies.
        horizon: Count only so many steps. Importance sampling cannot see past the longest episode of a log that was
            cut off, so there that length is its default.
        level: Of the interval, which is the percentile bootstrap's. One episode gives an infinite one.

    Example:
        >>> log = Dataset.from_arrays([0] * 4, [0, 1] * 2, [0] * 4, rewards=[0, 1, 0, 3], terminated=[1] * 4)
        >>> estimate(Policy([[0, 1]]), log, Task(1, 2), method="is").mean
        2.0
    """
    if method not in METHODS:
        raise ValueError(f"the method must be one of {', '.join(METHODS)}, not {method!r}")
    check_level(level)
    if horizon is not None:
        check_horizon(horizon)
    elif task.criterion == "average":
        raise ValueError("an average-reward task has no finite return; give a horizon")
    rng = generator(seed)
    log = Trajectories(dataset, task, task.table(policy), None if behaviour is None else task.table(behaviour), horizon)
    horizon = log.horizon
    if method in SAMPLING and log.is_cut_off:
        if horizon and horizon > log.longest:
            raise ValueError(
                f"importance sampling cannot see past the longest episode, of {log.longest:,} steps; lower the horizon,"
                " or use a method with a model, such as 'wdr' or 'fqe'"
            )
        horizon = log.longest

    estimators = _Estimators(log, rng)
    statistic, size = partial(METHODS[method], estimators), log.n_episodes
    if np.isnan(mean := statistic(np.ones(size))):
        raise ValueError(f"the policy could have made none of the logged episodes, so {method!r} is undefined")
    low, high = -np.inf, np.inf
    if size > 1:
        resampled = [statistic(np.bincount(rng.integers(size, size=size), minlength=size)) for _ in range(RESAMPLES)]
        low, high = np.nanquantile(resampled, [(1 - level) / 2, (1 + level) / 2]).tolist()
    weights = log.totals(estimators.occupancy_ratios) if method in ("fqe", "odr") else log.final_ratios
    effective = float(weights.sum() ** 2 / (weights @ weights or 1))
    notes = {"effective_episodes": effective, "uncovered": estimators.whole.uncovered}
    return Estimate(float(mean), low, high, level, method=method, horizon=horizon, **notes)


class _Estimators:
    """Each estimator is a function of how many `times` each episode counts, so that it can be resampled."""

    def __init__(self, log: Trajectories, rng: np.random.Generator) -> None:
        self.log, self.model, self.halves = log, LoggedModel(log), rng.permutation(log.n_episodes) % 2

    def trajectory_wise(self, times: Array, weighted: bool) -> float:
        weights = times * self.log.episode_weights
        ratios = weights * self.log.final_ratios
        total = ratios.sum() if weighted else weights.sum()
        return float(ratios @ self.log.returns / total) if total else np.nan

    def per_decision(self, times: Array, weighted: bool) -> float:
        return self.log.weighted_sum(self.log.rewards, times, weighted)

    def doubly_robust(self, times: Array, weighted: bool) -> float:
        starts, errors, _ = self.cross_fitted
        return self._average(starts, times) + self.log.weighted_sum(errors, times, weighted)

    def fitted_q(self, times: Array) -> float:
        return self.model.fit(times).value

    def occupancy(self, times: Array) -> float:
        return self._average(self.cross_fitted[2], times)

    @cached_property
    def whole(self) -> FittedQ:
        return self.model.fit(np.ones(self.log.n_episodes))

    @cached_property
    def occupancy_ratios(self) -> Array:
        return self.whole.occupancy_ratios()

    @cached_property
    def cross_fitted(self) -> tuple[Array, Array, Array]:
        """Each episode's first value, each step's error, and each episode's estimate by occupancy ratios.

        All come from a fit to the other half of the episodes.
        """
        starts, errors, estimates = (
            np.zeros(self.log.n_episodes),
            np.zeros(len(self.log)),
            np.zeros(self.log.n_episodes),
        )
        for half in np.unique(self.halves):
            episodes = self.halves == half
            fitted, steps = self.whole if episodes.all() else self.model.fit(~episodes), episodes[self.log.episodes]
            starts[episodes], errors[steps] = fitted.first_values()[episodes], fitted.errors()[steps]
            estimates[episodes] = fitted.value + self.log.totals(fitted.occupancy_ratios() * errors)[episodes]
        return starts, errors, estimates

    def _average(self, by_episode: Array, times: Array) -> float:
        return float(np.average(by_episode, weights=times * self.log.episode_weights))


SAMPLING: dict[str, Callable[[_Estimators, Array], float]] = {
    "is": partial(_Estimators.trajectory_wise, weighted=False),
    "wis": partial(_Estimators.trajectory_wise, weighted=True),
    "pdis": partial(_Estimators.per_decision, weighted=False),
    "wpdis": partial(_Estimators.per_decision, weighted=True),
}
METHODS: dict[str, Callable[[_Estimators, Array], float]] = {
    **SAMPLING,
    "dr": partial(_Estimators.doubly_robust, weighted=False),
    "wdr": partial(_Estimators.doubly_robust, weighted=True),
    "fqe": _Estimators.fitted_q,
    "odr": _Estimators.occupancy,
}
