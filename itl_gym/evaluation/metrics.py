"""The measures of both papers. All need the true model, so they are for benchmarks, not for real logs."""

from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr, xlogy

from itl_gym.core import FiniteMDP, Policy
from itl_gym.core.arrays import Array
from itl_gym.inference.behaviour.expert import epsilon_ball
from itl_gym.planning import evaluate, solve, stationary_distribution


class Accuracy(NamedTuple):
    """Table 1 of Benac et al., as shares. Each is NaN where there is nothing to average over.

    Attributes:
        deterministic: The probability put on the best action, over states whose ε-ball has one action.
        stochastic: The same, over states whose ε-ball has several.
        within_ball: Of the probability put on other actions in the latter states, the share in the ε-ball.
    """

    deterministic: float
    stochastic: float
    within_ball: float


def q_star_metric(mdp: FiniteMDP, policy: Policy) -> float:
    """Return the sum over states of V*(s) - Σₐ π(a | s)·Q*(s, a) (Benac et al., section 5)."""
    q, table = solve(mdp).q, mdp.task.table(policy)
    best = np.broadcast_to(q.max(axis=1, keepdims=True), q.shape)
    mistakes = (table > 0) & (q < best)
    return float(table[mistakes] @ (best[mistakes] - q[mistakes]))


def accuracy(mdp: FiniteMDP, policy: Policy, epsilon: float) -> Accuracy:
    """Return how often a policy takes the best action, and how many of its mistakes are small."""
    table, q, live = mdp.task.table(policy), solve(mdp).q, ~mdp.task.terminal
    best, ball = epsilon_ball(q, 0), epsilon_ball(q, epsilon)
    single, several = live & (ball.sum(axis=1) == 1), live & (ball.sum(axis=1) > 1)
    mistakes = (table * ~best)[several]
    return Accuracy(
        _share((table * best)[single].sum(), single.sum()),
        _share((table * best)[several].sum(), several.sum()),
        _share(mistakes[ball[several]].sum(), mistakes.sum()),
    )


def average_reward(mdp: FiniteMDP, policy: Policy) -> float:
    """Return the long-run reward per step (Xu et al., section 2). Episodes that end start again."""
    return float(np.sum(occupancy(mdp, policy) * mdp.expected_rewards))


def normalised_score(mdp: FiniteMDP, policy: Policy, *, horizon: int | None = None) -> float:
    """Return (value - uniform) / (optimal - uniform): 0 for acting at random and 1 for `solve`'s policy."""
    policies = policy, mdp.task.policy(mdp.task.allowed), solve(mdp).policy
    value, uniform, optimal = (evaluate(mdp, each, horizon=horizon).value for each in policies)
    return np.nan if np.isclose(optimal, uniform, rtol=1e-9, atol=0) else (value - uniform) / (optimal - uniform)


def occupancy(mdp: FiniteMDP, policy: Policy) -> Array:
    """Return `[S, A]`: the stationary distribution of pairs, by which the four measures below weigh."""
    return stationary_distribution(mdp, policy)[:, None] * policy.probabilities


def policy_log_loss(estimate: Policy, weights: Array) -> float:
    """Return the mean of -log estimate(a | s) over pairs drawn from `weights`, in nats (section 3)."""
    return float(-xlogy(weights, estimate.probabilities).sum())


def policy_kl(estimate: Policy, weights: Array) -> float:
    """Return the mean KL divergence of `estimate` from the policy that gave `weights` (section 4)."""
    states = weights.sum(axis=1)
    seen = states > 0
    return float(states[seen] @ rel_entr(weights[seen] / states[seen, None], estimate.probabilities[seen]).sum(axis=1))


def transition_log_loss(truth: FiniteMDP, estimate: FiniteMDP, weights: Array) -> float:
    """Return the mean of -log estimate(s' | s, a) over true steps from `weights`, in nats (section 3)."""
    weight, true, estimated = _on_true_support(truth, estimate, weights)
    return float(-weight @ xlogy(true, estimated))


def transition_kl(truth: FiniteMDP, estimate: FiniteMDP, weights: Array) -> float:
    """Return the mean KL divergence of the estimated rows from the true ones, in nats (section 4)."""
    weight, true, estimated = _on_true_support(truth, estimate, weights)
    return float(weight @ rel_entr(true, estimated))


def transition_error(truth: FiniteMDP, estimate: FiniteMDP, weights: Array | None = None) -> float:
    """Return the mean total variation between true and estimated rows; by default over all pairs alike."""
    weights = truth.task.active / truth.task.active.sum() if weights is None else weights
    weight, true, estimated = _on_true_support(truth, estimate, weights)
    return float(weight @ np.maximum(true - estimated, 0))


def _on_true_support(truth: FiniteMDP, estimate: FiniteMDP, weights: Array) -> tuple[Array, Array, Array]:
    """Return the pair's weight and both probabilities for each step that can happen."""
    weighted, parts = np.flatnonzero(weights), []
    # A smoothed row is dense once written out, so only a few million entries are at a time.
    for pairs in np.array_split(weighted, 1 + len(weighted) * truth.task.n_states // 4_000_000):
        true, estimated = truth.transitions.expanded(pairs).tocoo(), estimate.transitions.expanded(pairs)
        estimated.sort_indices()
        parts.append((weights.flat[pairs[true.row]], true.data, estimated[true.row, true.col]))
    weight, true, estimated = map(np.concatenate, zip(*parts, strict=True))
    return weight, true, estimated


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else np.nan
