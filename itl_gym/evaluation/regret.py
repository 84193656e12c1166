"""The regret of an estimated policy and model, and its bound (Xu et al. 2020, section 5)."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.spatial.distance import pdist

from itl_gym.core import FiniteMDP, Policy
from itl_gym.core.arrays import Array
from itl_gym.evaluation.metrics import occupancy, policy_kl, transition_kl
from itl_gym.planning import stationary_distribution

MAX_STATES = 2500
CONDITION_NUMBERS = ("‖Z‖∞", "‖A#‖∞", "1/(1-τ(M))", "τ(Z)")


class Bound(NamedTuple):
    """Theorem 5.3 for one condition number. A vacuous bound is no smaller than the range of the rewards."""

    condition_number: float
    value: float
    verdict: Literal["informative", "vacuous", "infinite"]


@dataclass(frozen=True)
class Regret:
    """How far a simulation of the estimates is from the truth.

    Attributes:
        value: The true policy's average reward, minus the estimated policy's under the estimated transitions.
        policy_kl, transition_kl: In nats, under the true stationary distribution. The larger is the bound's ε.
        bounds: 2·√(ln 2·ε)·R_max·(1 + 2κ) for each of `CONDITION_NUMBERS`. Each bounds `abs(value)`.
    """

    value: float
    policy_kl: float
    transition_kl: float
    bounds: dict[str, Bound]


def regret(truth: FiniteMDP, behaviour: Policy, model: FiniteMDP, policy: Policy) -> Regret:
    """Return the regret of `model` and `policy`, as estimates of `truth` and `behaviour`.

    Both sides earn the true R(s, a), which the paper takes as known. Episodes that end start again.
    """
    kappas = condition_numbers(model, policy)
    weights, rewards = occupancy(truth, behaviour), truth.expected_rewards[truth.task.active]
    value = float((weights - occupancy(model, policy))[truth.task.active] @ rewards)
    divergences = policy_kl(policy, weights), transition_kl(truth, model, weights)
    scale = float(2 * np.sqrt(np.log(2) * max(*divergences, 0)) * (np.abs(rewards).max() or 1))

    def bound(kappa: float) -> Bound:
        size = scale * (1 + 2 * kappa)
        if not np.isfinite(size):
            return Bound(kappa, np.inf, "infinite")
        return Bound(kappa, size, "vacuous" if size >= np.ptp(rewards) else "informative")

    return Regret(value, *divergences, {name: bound(kappa) for name, kappa in kappas.items()})


def condition_numbers(mdp: FiniteMDP, policy: Policy) -> dict[str, float]:
    """Return the four values of κ in Lemma 5.2. All are infinite if the stationary distribution is not unique."""
    task, live = mdp.task, ~mdp.task.terminal
    if task.n_states > MAX_STATES:
        raise ValueError(f"condition numbers are limited to {MAX_STATES:,} states, not {task.n_states:,}")
    rows = mdp.transitions.under(task.table(policy)).expanded().toarray()[live]
    goes_on = np.append(live, False)
    chain = rows[:, goes_on] + np.outer(rows[:, ~goes_on].sum(axis=1), task.initial[live])
    stationary = stationary_distribution(mdp, policy)[live]
    with np.errstate(all="ignore"):
        inverse = _group_inverse(chain, stationary)
        overlap = 1 - _ergodic_coefficient(chain)
        kappas = np.array(
            [
                np.linalg.norm(inverse + stationary, np.inf),
                np.linalg.norm(inverse, np.inf),
                1 / overlap if overlap > 1e-12 else np.inf,
                _ergodic_coefficient(inverse),
            ]
        )
    return dict(zip(CONDITION_NUMBERS, np.where(np.isnan(kappas), np.inf, kappas).tolist(), strict=True))


def _ergodic_coefficient(matrix: Array) -> float:
    """Return τ of equation 5."""
    return pdist(matrix, "cityblock").max(initial=0) / 2


def _group_inverse(chain: Array, stationary: Array) -> Array:
    """Return A# = (I - eπ')·N·(I - eπ'), where N counts the visits before reaching the likeliest state.

    Inverting I - M + eπ' instead loses every digit on a chain that is almost decomposable.
    """
    home = stationary.argmax()
    away = np.flatnonzero(np.arange(len(chain)) != home)
    visits = np.zeros_like(chain)
    visits[np.ix_(away, away)] = _visits(chain[np.ix_(away, away)], chain[away, home])
    visits -= stationary @ visits
    return visits - np.outer(visits.sum(axis=1), stationary)


def _visits(moves: Array, exits: Array) -> Array:
    """Return (I - moves)⁻¹ for rows that sum to 1 with `exits`, by halves and, as in GTH, never subtracting."""
    if len(exits) <= 1:
        return 1 / exits[:, None]
    half = len(exits) // 2
    across, back = moves[:half, half:], moves[half:, :half]
    first = _visits(moves[:half, :half], exits[:half] + across.sum(axis=1))
    leaving, entering = first @ across, back @ first
    second = _visits(moves[half:, half:] + back @ leaving, exits[half:] + entering @ exits[:half])
    returns = second @ entering
    return np.block([[first + leaving @ returns, leaving @ second], [returns, second]])
