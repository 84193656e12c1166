"""The sepsis simulator of Oberst and Sontag (2019). Given the treatments, each vital sign moves by itself."""

from functools import cache, reduce

import numpy as np
from scipy import sparse

from itl_gym.core import FiniteMDP, Policy, Rewards
from itl_gym.core.arrays import Array
from itl_gym.inference.behaviour.expert import epsilon_expert

COLUMNS = {
    "diabetic": 2,
    "heart rate": 3,
    "pressure": 3,
    "oxygen": 2,
    "glucose": 5,
    "antibiotics": 2,
    "vasopressors": 2,
    "ventilation": 2,
}
"""The state's columns, with how many levels each has. The last changes fastest with the state's number."""
TREATMENTS = list(COLUMNS)[-3:]
NORMAL_VITALS = (1, 1, 1, 2)
DIABETIC_SHARE = 0.2
FIRST_VITALS = (0.25, 0.5, 0.25), (0.25, 0.5, 0.25), (0.2, 0.8)
FIRST_GLUCOSE = (0.05, 0.15, 0.6, 0.15, 0.05), (0.01, 0.05, 0.15, 0.6, 0.19)
"""In those without diabetes, and in those with it."""


@cache
def build() -> FiniteMDP:
    """Return the model: 1,440 states and 8 actions, with −1 for death and 1 for discharge."""
    columns = np.array(list(np.ndindex(*COLUMNS.values())))
    actions = list(np.ndindex(2, 2, 2))
    abnormal, treated = (columns[:, 1:5] != NORMAL_VITALS).sum(axis=1), columns[:, 5:].any(axis=1)
    rewards = 1.0 * ((abnormal == 0) & ~treated) - (abnormal >= 3)

    numbers, entries = np.arange(len(columns)).reshape(2, -1, len(actions)), []
    for diabetic, before, action in np.ndindex(2, len(actions), len(actions)):
        vitals = sparse.coo_array(reduce(np.kron, _vitals(diabetic, actions[before], actions[action])))
        pairs = numbers[diabetic, vitals.row, before] * len(actions) + action
        entries.append((vitals.data, pairs, numbers[diabetic, vitals.col, action]))
    probabilities, pairs, successors = map(np.concatenate, zip(*entries, strict=True))

    start = np.zeros(numbers.shape)
    start[:, :, 0] = [reduce(np.kron, map(np.array, (*FIRST_VITALS, glucose))) for glucose in FIRST_GLUCOSE]
    start = start.reshape(2, -1) * (rewards == 0).reshape(2, -1)
    start *= np.array([[1 - DIABETIC_SHARE], [DIABETIC_SHARE]]) / start.sum(axis=1, keepdims=True)
    return FiniteMDP.from_arrays(
        sparse.csr_array((probabilities, (pairs, successors)), (len(columns) * len(actions), len(columns))),
        Rewards(np.zeros((len(columns), len(actions))), np.append(rewards, 0)),
        discount=0.99,
        initial=start.ravel(),
        terminal=rewards != 0,
        action_labels=[" + ".join(np.compress(action, TREATMENTS)) or "nothing" for action in actions],
        coordinates=columns,
    )


def behaviour(lapse: float = 0.5) -> Policy:
    """Return the optimal policy, but for acting at random with probability `lapse`."""
    return epsilon_expert(build(), 0, lapse=lapse)


def _vitals(diabetic: int, before: tuple[int, ...], now: tuple[int, ...]) -> list[Array]:
    """Return the transition matrices of heart rate, pressure, oxygen and glucose, given the treatments."""
    antibiotics, vasopressors, ventilation = now
    on_or_withdrawn = np.logical_or(before, now)
    heart_rate, pressure, oxygen = _moves(3, 0.1, 0.1), _moves(3, 0.1, 0.1), _moves(2, 0.1, 0.1)
    glucose = _moves(5, 0.3, 0.3) if diabetic else _moves(5, 0.1, 0.1)
    if on_or_withdrawn[0]:
        heart_rate = pressure = _moves(3, [0, 0, 0.5], 0) if antibiotics else _moves(3, 0, [0, 0.1, 0])
    if on_or_withdrawn[1]:
        effect = _moves(3, 0, 0.7) if vasopressors else _moves(3, 0.05 if diabetic else 0.1, 0)
        if vasopressors and diabetic:
            effect = np.array([[0.1, 0.5, 0.4], [0, 0.1, 0.9], [0, 0, 1]])
        pressure = pressure @ effect if on_or_withdrawn[0] else effect
    if vasopressors:
        glucose = _moves(5, 0, 0.5 * diabetic)
    if on_or_withdrawn[2]:
        oxygen = _moves(2, 0, 0.7) if ventilation else _moves(2, 0.1, 0)
    return [heart_rate, pressure, oxygen, glucose]


def _moves(levels: int, down: float | list[float], up: float | list[float]) -> Array:
    """Return the matrix of moving one level with these probabilities, which may differ by level."""
    lower, higher = (np.reshape(each, (-1, 1)) * np.eye(levels, k=k) for each, k in ((down, -1), (up, 1)))
    return lower + higher + np.diag(1 - (lower + higher).sum(axis=1))
