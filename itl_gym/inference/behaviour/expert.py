"""The expert: someone who prefers actions by their true Q-values, both for making logs and for explaining them.

    P(a | s) = (1 - lapse) · softmax(-max(0, gap - ε) / temperature) + lapse / |allowed actions|

where gap(s, a) = V*(s) - Q*(s, a). Temperature and lapse at 0 give the expert of Benac et al., uniform on
the ε-ball. ε = 0 gives a Boltzmann expert. A lapse of 1 says that the actions carry no information.
"""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np

from itl_gym.core import FiniteMDP, Policy
from itl_gym.core.arrays import Array
from itl_gym.core.compiled import kernel
from itl_gym.inference.behaviour.likelihood import EXACT, FAVOURITE, STRAY, log_likelihood, soft_choice
from itl_gym.inference.protocols import ActionCounts
from itl_gym.planning import solve

TIE = 1e-9
"""Q-values this close, as a share of the largest, count as equal."""


@dataclass(frozen=True)
class Expert:
    """The behaviour model in which actions follow their Q-values.

    Unless a temperature or lapse is given, it allows equally for three kinds of expert: one who follows the formula
    exactly, one whose probabilities stray from it in each state, and one who settles on a favourite in each state.

    Args:
        epsilon, temperature, lapse: Each is averaged over its grid unless it is given.
        epsilons, temperatures: The grids, as shares of the typical gap between Q-values. An ε above 0 goes with
            the two lowest temperatures only.
        lapses: Its grid. The first value has twice the prior probability of each other one.
        concentrations: How little the probabilities stray, as the sum of a Dirichlet's parameters.
    """

    epsilon: float | None = None
    temperature: float | None = None
    lapse: float | None = None
    _: KW_ONLY
    epsilons: tuple[float, ...] = (0, 0.06, 0.15, 0.3, 0.6)
    temperatures: tuple[float, ...] = (0.01, 0.04, 0.12, 0.2, 0.3, 0.45, 0.8, 1.6)
    lapses: tuple[float, ...] = (0.002, 0.03, 0.1, 0.2, 0.35, 0.6)
    concentrations: tuple[float, ...] = (1.5, 8, 50, 300)

    name: ClassVar[str] = "expert"
    uses_values: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_expert(self.epsilon, self.temperature, self.lapse)

    def grid(self, choices: ActionCounts) -> tuple[Array, Array]:
        epsilons = np.multiply(self.epsilons, choices.scale) if self.epsilon is None else [self.epsilon]
        temperatures = np.multiply(self.temperatures, choices.scale) if self.temperature is None else [self.temperature]
        lapses = self.lapses if self.lapse is None else [self.lapse]
        rows = []
        for rank, epsilon in enumerate(epsilons):
            usable = temperatures[:2] if rank else temperatures
            share = 1 / len(usable) / (len(epsilons) - 1 if rank else 1)
            for temperature in usable:
                rows += [(epsilon, temperature, each, EXACT, share * (1 + (each == lapses[0]))) for each in lapses]
                if not rank and self.temperature is None and self.lapse is None:
                    rows += [(epsilon, temperature, each, FAVOURITE, 1 + (each == lapses[0])) for each in lapses]
                    rows += [(epsilon, temperature, STRAY, each, 1) for each in self.concentrations]
        table = np.array(rows, float)
        kinds = np.unique(np.sign(table[:, 3]) + np.isinf(table[:, 3]), return_inverse=True)[1]
        return table[:, :4], table[:, 4] / np.bincount(kinds, table[:, 4])[kinds] / (kinds.max() + 1)

    def log_likelihood(self, settings: Array, q: Array, choices: ActionCounts) -> Array:
        return log_likelihood(settings, q, choices)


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
    _fill(np.array(q, order="C"), allowed, float(epsilon + slack), float(temperature), table)
    return (1 - lapse) * table + lapse * allowed / allowed.sum(axis=1, keepdims=True)


@kernel
def _fill(q: Array, allowed: Array, epsilon: float, temperature: float, table: Array) -> None:
    for state in range(len(q)):
        soft_choice(q[state], allowed[state], epsilon, temperature, table[state])
