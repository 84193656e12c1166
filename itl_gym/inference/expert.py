"""The expert model: how likely each action is, given how far it falls short of the best.

    P(a | s) = (1 - lapse) · softmax(-max(0, gap - ε) / temperature) + lapse / |allowed actions|

where gap(s, a) = V*(s) - Q*(s, a). Temperature and lapse at 0 give the expert of Benac et al., uniform on
the ε-ball. ε = 0 gives a Boltzmann expert. A lapse of 1 says that the actions carry no information.
"""

import math

import numpy as np

from itl_gym.core import FiniteMDP, Policy
from itl_gym.core.arrays import Array
from itl_gym.core.compiled import inlined, kernel
from itl_gym.planning import solve

TIE = 1e-9
"""Q-values this close, as a share of the largest, count as equal."""


def epsilon_expert(mdp: FiniteMDP, epsilon: float, *, temperature: float = 0, lapse: float = 0) -> Policy:
    """Return the policy of an expert who knows `mdp` and is indifferent within `epsilon` of the best."""
    check_expert(epsilon, temperature, lapse)
    return mdp.task.policy(expert_table(solve(mdp).q, epsilon, temperature, lapse))


def check_expert(epsilon: float | None, temperature: float | None, lapse: float | None) -> None:
    """Raise if a given parameter of the expert model is out of range."""
    for name, value, most in (
        ("epsilon", epsilon, np.inf),
        ("temperature", temperature, np.inf),
        ("lapse", lapse, 1),
    ):
        if value is not None and not 0 <= value <= most:
            raise ValueError(f"{name} must be {'from 0 to 1' if most == 1 else '0 or more'}, not {value}")


def epsilon_ball(q: Array, epsilon: float) -> Array:
    """Return the `[S, A]` mask of actions within `epsilon` of the best (Benac et al., definition 4.1)."""
    return expert_table(q, epsilon, 0, 0) > 0


def expert_table(q: Array, epsilon: float, temperature: float, lapse: float) -> Array:
    """Return the expert's `[S, A]` probabilities for Q-values in which forbidden actions are -inf."""
    allowed = q > -np.inf
    if not (np.isfinite(q) == allowed).all() or not allowed.any(axis=1).all():
        raise ValueError("an expert needs finite values, but some episodes here go on for ever; lower the discount")
    table = np.zeros(q.shape)
    slack = TIE * np.abs(q[allowed]).max()
    _fill(np.array(q, order="C"), allowed, float(epsilon + slack), float(temperature), float(lapse), table)
    return table


@inlined
def action_chances(
    q: Array, allowed: Array, state: int, epsilon: float, temperature: float, lapse: float, chances: Array
) -> None:
    """Fill `chances`, `[A]`, with P(a | state)."""
    best, choices = -np.inf, 0
    for action in range(len(chances)):
        if allowed[state, action]:
            best = q[state, action] if q[state, action] > best else best
            choices += 1
    total = 0.0
    for action in range(len(chances)):
        excess = best - q[state, action] - epsilon
        if not allowed[state, action] or excess > 700 * temperature:
            chances[action] = 0.0
        else:
            chances[action] = math.exp(-excess / temperature) if excess > 0 else 1.0
        total += chances[action]
    for action in range(len(chances)):
        if allowed[state, action]:
            chances[action] = (1 - lapse) / total * chances[action] + lapse / choices


@kernel
def _fill(q: Array, allowed: Array, epsilon: float, temperature: float, lapse: float, table: Array) -> None:
    for state in range(len(q)):
        action_chances(q, allowed, state, epsilon, temperature, lapse, table[state])
