"""Families of worlds that were written after the default agent was frozen. They have the form of `textbook.py`."""

from itertools import product

import numpy as np
from scipy import stats
from textbook import Outcomes, Problem, poisson, tabulate


def reservoir(rng: np.random.Generator) -> Problem:
    """Release water for crops through wet and dry seasons. The rule releases a share of what is stored."""
    capacity, rain = int(rng.integers(8, 14)), rng.uniform(1.5, 2.5) * np.array([1.7, 1, 0.3, 1])
    need, flood = rng.uniform(0.7, 1.3) * np.array([0.5, 1.5, 3, 1]), rng.uniform(2, 6)

    def step(state: tuple[int, int], released: int) -> Outcomes:
        stored, season = state
        if released <= stored:
            for inflow, probability in poisson(rain[season], 8):
                level = stored - released + inflow
                reward = need[season] * released**0.5 - flood * max(level - capacity, 0)
                yield probability, (min(level, capacity), (season + 1) % 4), reward

    def rule(state: tuple[int, int]) -> np.ndarray:
        return 0.3 ** np.abs(np.arange(5) - state[0] / 4)

    return tabulate(product(range(capacity + 1), range(4)), 5, step, rule, lapse=0.05)


def epidemic(rng: np.random.Generator) -> Problem:
    """Restrict contacts in a herd, which is reinfected from outside. The rule acts once many are ill."""
    herd, spread, recovery = int(rng.integers(15, 30)), rng.uniform(0.5, 0.9), rng.uniform(0.3, 0.45)
    costs, alarm = rng.uniform(0.5, 1.5) * np.array([0, 1, 2.5, 5]), rng.uniform(0.2, 0.35)

    def step(ill: int, restriction: int) -> Outcomes:
        risk = 1 - np.exp(-0.01 - spread * 0.65**restriction * ill / herd)
        caught = stats.binom.pmf(np.arange(herd - ill + 1), herd - ill, risk)
        still_ill = stats.binom.pmf(np.arange(ill + 1), ill, 1 - recovery)
        for successor, probability in enumerate(np.convolve(caught, still_ill)):
            yield probability, successor, -0.6 * ill - costs[restriction]

    return tabulate(range(herd + 1), 4, step, lambda ill: min(int(ill / herd / alarm), 3), lapse=0.2)


def clearance(rng: np.random.Generator) -> Problem:
    """Price a stock that must be sold within some weeks. The rule marks it down on a schedule."""
    stock, weeks = int(rng.integers(6, 11)), int(rng.integers(5, 9))
    prices, interest, elasticity = np.array([4, 6, 8, 10]), rng.uniform(2, 4), rng.uniform(1.5, 2.5)
    over = (0, 0)

    def step(state: tuple[int, int], price: int) -> Outcomes:
        left, remaining = state
        for sold, probability in poisson(interest * (prices[0] / prices[price]) ** elasticity, left):
            successor = (left - sold, remaining - 1)
            yield probability, successor if min(successor) else over, prices[price] * sold

    def rule(state: tuple[int, int]) -> int:
        return 4 * (state[1] - 1) // weeks

    states = [over, *product(range(1, stock + 1), range(1, weeks + 1))]
    settings = {"start": [(stock, weeks)], "terminal": [over], "discount": 1, "rewards_known": False}
    return tabulate(states, 4, step, rule, lapse=0.25, **settings)


FAMILIES = {each.__name__: each for each in (reservoir, epidemic, clearance)}
