"""The conditional logit of greatest likelihood within an ℓ1 ball (Xu et al. 2020, equations 3 and 4)."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy import linalg, optimize

from itl_gym.core.arrays import Array
from itl_gym.logistic.logit import Choices, Fit

BUDGETS = (0, *sorted({round(2 ** (step / 2)) for step in range(41)}))
"""Whole numbers from 0 to 2²⁰, about √2 apart."""
TOLERANCE = 1e-6
MAX_STEPS = 300
NEWCOMERS = 30
"""Features that may join the non-zero ones in one Newton step."""
MAX_NEWTON_FEATURES = 300
MAX_NEWTON_ENTRIES = 2_000_000


def ball_path(choices: Choices, budgets: Iterable[float] = BUDGETS) -> Iterator[Fit]:
    """Yield each budget with its best `[F]` weights, from the smallest, until a budget no longer binds."""
    weights = np.zeros(choices.features.shape[1])
    for budget in sorted(budgets):
        weights = best_in_ball(choices, budget, weights)
        yield Fit(budget, weights)
        if np.abs(weights).sum() < 0.9 * budget:
            return


def best_in_ball(choices: Choices, budget: float, start: Array) -> Array:
    """Return the weights of least log loss with ‖weights‖₁ ≤ `budget`, searching from `start` in that ball.

    Each step heads for the minimum of a quadratic model in the ball: Newton's while few weights are non-zero,
    and a diagonal one past that. It stops when the duality gap puts the loss within `TOLERANCE` of its
    minimum, when rounding hides any gain, or after `MAX_STEPS`. With bounces the minimum may be a local one.
    """
    weights, stretch = start, 1.0
    loss, gradient = choices.log_loss(weights)
    for _ in range(MAX_STEPS):
        if gradient @ weights + budget * np.abs(gradient).max() <= TOLERANCE:
            break
        step, curvature = np.zeros_like(weights), None
        if np.count_nonzero(weights) + NEWCOMERS <= min(MAX_NEWTON_FEATURES, MAX_NEWTON_ENTRIES / len(choices.menus)):
            working = np.union1d(np.flatnonzero(weights), np.argsort(-np.abs(gradient) * (weights == 0))[:NEWCOMERS])
            hessian = _information(choices, weights, working)
            step[working] = _quadratic_minimum(hessian, gradient[working], weights[working], budget) - weights[working]
        if not gradient @ step < 0:
            curvature = _curvature(choices, weights)
            step = project(weights - stretch * gradient / curvature, budget, curvature) - weights
        for _ in range(40):
            new_loss, new_gradient = choices.log_loss(weights + step)
            if new_loss < loss + 1e-4 * (gradient @ step):
                break
            step /= 2
        else:
            break
        if curvature is not None and (bend := step @ (new_gradient - gradient)) > 0:
            stretch = step**2 @ curvature / bend  # Barzilai and Borwein
        weights, loss, gradient = weights + step, new_loss, new_gradient
    return weights


def project(point: Array, budget: float, metric: Array) -> Array:
    """Return the x with ‖x‖₁ ≤ `budget` that minimises Σ metric·(x - point)²."""
    sizes = np.abs(point)
    if sizes.sum() <= budget:
        return point
    order = np.argsort(-sizes * metric)
    threshold = np.max((np.cumsum(sizes[order]) - budget) / np.cumsum(1 / metric[order]))
    return np.sign(point) * np.maximum(sizes - threshold / metric, 0)


def _information(choices: Choices, weights: Array, columns: Array) -> Array:
    """Return the Fisher information of some weights, which is the Hessian unless options are hidden."""
    logs = choices.log_probabilities(weights)
    chances, shares = np.exp(logs), choices.as_recorded(logs)[1]
    rows = choices.features[:, columns].toarray()
    rows -= np.add.reduceat(chances[:, None] * rows, choices.starts)[choices.menus]
    rows *= np.sqrt(choices.trials * chances * shares)[:, None]
    np.add.at(rows, choices.recorded_as[choices.hidden], rows[choices.hidden])
    rows[choices.hidden] = 0
    return rows.T @ rows / choices.counts.sum()


def _curvature(choices: Choices, weights: Array) -> Array:
    """Return a positive stand-in for the Hessian's diagonal."""
    chances = np.exp(choices.log_probabilities(weights))
    diagonal = choices.trials * chances * (1 - chances) @ choices.features.power(2) / choices.counts.sum()
    return diagonal + 1e-8 * diagonal.max() + 1e-100


def _quadratic_minimum(hessian: Array, gradient: Array, weights: Array, budget: float) -> Array:
    """Return the minimum in the ball of the quadratic with this Hessian and gradient at `weights`."""
    damping = 1e-10 * hessian.diagonal().max() + 1e-4 * np.abs(gradient).max() / budget
    root = linalg.cholesky(hessian + damping * np.eye(len(weights)))
    target = root @ weights - linalg.solve_triangular(root, gradient, trans="T")
    # The ball is the hull of its corners. The point of a hull nearest to a target is a non-negative least squares.
    corners = budget * np.hstack([root, -root]) - target[:, None]
    system = np.vstack([corners / np.abs(corners).max(), np.ones(corners.shape[1])])
    mix = optimize.nnls(system, np.append(np.zeros(len(weights)), 1), maxiter=100 * len(system))[0]
    return budget * np.subtract(*np.split(mix, 2)) / mix.sum()
