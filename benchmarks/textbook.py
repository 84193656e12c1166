"""Textbook problems with random sizes and costs, each logged by a rule of thumb and not by our model of an expert.

Every function takes a random stream and returns a model, whose task has coordinates, and its behaviour.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import expit

from itl_gym import FiniteMDP, Policy

Problem = tuple[FiniteMDP, Policy]
Outcomes = Iterator[tuple[float, Any, float]]
"""The probability, next state and reward of each thing that a step can lead to."""


def tabulate(
    states: Iterable[Hashable],
    n_actions: int,
    step: Callable[[Any, int], Outcomes],
    rule: Callable[[Any], int | Sequence[float]],
    *,
    lapse: float,
    start: Sequence[Hashable] | None = None,
    terminal: Sequence[Hashable] = (),
    discount: float = 0.95,
    rewards_known: bool = True,
) -> Problem:
    """Return a problem from its rules. An action with no outcomes is forbidden.

    `rule` gives a state's usual action or the weights of its actions. With probability `lapse`, it is ignored.
    Without `rewards_known` the task withholds the rewards, as it must where their means would reveal the dynamics.
    """
    number = {state: position for position, state in enumerate(states)}
    transitions, rewards = np.zeros((len(number), n_actions, len(number))), np.zeros((len(number), n_actions))
    usual = np.zeros(rewards.shape)
    for state, row in number.items():
        if state not in terminal:
            usual[row] = np.eye(n_actions)[choice] if np.ndim(choice := rule(state)) == 0 else choice
            for action in range(n_actions):
                for probability, successor, reward in step(state, action):
                    transitions[row, action, number[successor]] += probability
                    rewards[row, action] += probability * reward
    mdp = FiniteMDP.from_arrays(
        transitions,
        rewards,
        discount=discount,
        initial=None
        if start is None
        else np.bincount([number[each] for each in start], None, len(number)) / len(start),
        terminal=[number[state] for state in terminal],
        allowed=transitions.any(axis=2),
        coordinates=np.array(list(number), float),
    )
    if not rewards_known:
        mdp = FiniteMDP(mdp.task.replace(rewards=None), mdp.transitions, mdp.rewards)
    followed, random = (mdp.task.policy(each).probabilities for each in (usual, mdp.task.allowed))
    return mdp, Policy((1 - lapse) * followed + lapse * random)


def paid_on_arrival(problem: Problem, prizes: np.ndarray) -> Problem:
    """Return the problem with a further reward for entering each state."""
    mdp, behaviour = problem
    return mdp.with_rewards(mdp.rewards.pair[:, :, None] + prizes), behaviour


def poisson(mean: float, most: int) -> Iterator[tuple[int, float]]:
    """Yield each count up to `most` with its probability. The last stands for all higher ones too."""
    counts = np.arange(most + 1)
    return zip(counts.tolist(), np.diff(stats.poisson.cdf(counts[:-1], mean), prepend=0, append=1), strict=True)


def inventory(rng: np.random.Generator) -> Problem:
    """Order stock against Poisson demand. The rule orders up to a level when stock is low, give or take a unit."""
    capacity, demand = int(rng.integers(12, 22)), rng.uniform(1.5, 3.5)
    price, fixed, holding = rng.uniform(3, 5), rng.uniform(1, 5), rng.uniform(0.05, 0.3)
    reorder, level = int(rng.integers(1, 4)), int(rng.integers(3, 7))

    def step(stock: int, order: int) -> Outcomes:
        if (held := stock + order) <= capacity:
            for sold, probability in poisson(demand, held):
                yield probability, held - sold, price * sold - fixed * (order > 0) - order - holding * held

    def rule(stock: int) -> np.ndarray:
        return 0.2 ** np.abs(np.arange(7) - (max(level - stock, 0) if stock <= reorder else 0))

    return tabulate(range(capacity + 1), 7, step, rule, lapse=0.03, start=[0])


def replacement(rng: np.random.Generator) -> Problem:
    """Run, repair or replace a machine that wears. The rule replaces it late, and seldom repairs it."""
    worst, wear = int(rng.integers(10, 25)), rng.uniform(0.3, 0.8)
    repair, replace, limit = rng.uniform(1, 3), rng.uniform(4, 9), rng.uniform(0.6, 0.9)

    def step(damage: int, action: int) -> Outcomes:
        after = (damage, max(damage - 3, 0), 0)[action]
        for added, probability in poisson(wear, worst - after):
            yield probability, after + added, -4 * (damage / worst) ** 2 - (0, repair, replace)[action]

    def rule(damage: int) -> list[float]:
        replacing = expit(damage - limit * worst)
        return [0.95 * (1 - replacing), 0.05 * (1 - replacing), replacing]

    return tabulate(range(worst + 1), 3, step, rule, lapse=0.03)


def queue(rng: np.random.Generator) -> Problem:
    """Choose a server's speed. The rule speeds up only once the queue is long."""
    room, arrival = int(rng.integers(15, 30)), rng.uniform(0.35, 0.5)
    waiting, effort, patience = rng.uniform(0.1, 0.4), rng.uniform(1, 4), int(rng.integers(5, 10))

    def step(length: int, speed: int) -> Outcomes:
        service = (0.25, 0.5, 0.8)[speed]
        for came, left in product((0, 1), repeat=2):
            probability = (arrival if came else 1 - arrival) * (service if left else 1 - service)
            yield probability, min(max(length + came - left, 0), room), -waiting * length - effort * service**2

    return tabulate(range(room + 1), 3, step, lambda length: min(length // patience, 2), lapse=0.15)


def gambler(rng: np.random.Generator) -> Problem:
    """Stake on an unfair coin until rich or ruined. The rule prefers small stakes."""
    goal, heads = int(rng.integers(14, 26)), rng.uniform(0.35, 0.48)

    def step(capital: int, action: int) -> Outcomes:
        if (stake := action + 1) <= min(capital, goal - capital):
            yield heads, capital + stake, 0
            yield 1 - heads, capital - stake, 0

    problem = tabulate(range(goal + 1), 6, step, lambda _: 0.5 ** np.arange(6), lapse=0, terminal=[0, goal], discount=1)
    return paid_on_arrival(problem, np.arange(goal + 1) == goal)


def fishery(rng: np.random.Generator) -> Problem:
    """Harvest a stock that grows logistically and can collapse. The rule takes the same share whatever the stock."""
    capacity, growth, habit = int(rng.integers(15, 30)), rng.uniform(0.3, 0.7), int(rng.integers(1, 3))

    def step(stock: int, action: int) -> Outcomes:
        left = stock * (1 - 0.15 * action)
        expected = left * (1 + growth * (1 - left / capacity))
        edges = stats.norm.cdf(np.arange(capacity) + 0.5, expected, 0.4 + 0.1 * expected).round(4)
        for successor, probability in enumerate(np.diff(edges, prepend=0, append=1)):
            yield probability, successor, stock - left

    return tabulate(range(capacity + 1), 5, step, lambda _: habit, lapse=0.15, terminal=[0])


def river_swim(rng: np.random.Generator) -> Problem:
    """Swim upstream to a large reward, or drift down to a small one. The rule dithers."""
    length, progress, keenness = int(rng.integers(6, 11)), rng.uniform(0.35, 0.6), rng.uniform(0.65, 0.85)

    def step(place: int, upstream: int) -> Outcomes:
        moves = {1: progress, 0: 0.92 - progress, -1: 0.08} if upstream else {-1: 1.0}
        reward = float(place == length - 1) if upstream else 0.03 * (place == 0)
        for move, probability in moves.items():
            yield probability, min(max(place + move, 0), length - 1), reward

    return tabulate(range(length), 2, step, lambda _: [1 - keenness, keenness], lapse=0)


def cliff(rng: np.random.Generator) -> Problem:
    """Walk along a cliff on slippery ground. The rule takes the row farthest from the edge."""
    width, height, slip = int(rng.integers(6, 10)), int(rng.integers(4, 6)), rng.uniform(0.03, 0.15)
    moves, goal = [(0, 1), (1, 0), (0, -1), (-1, 0)], (width - 1, 0)
    places = list(product(range(width), range(height)))
    fallen = [(x, 0) for x in range(1, width - 1)]

    def step(place: tuple[int, int], action: int) -> Outcomes:
        for direction, (right, up) in enumerate(moves):
            landing = min(max(place[0] + right, 0), width - 1), min(max(place[1] + up, 0), height - 1)
            yield slip / 4 + (1 - slip) * (direction == action), landing, -1

    def rule(place: tuple[int, int]) -> int:
        return 2 if place[0] == width - 1 else 0 if place[1] < height - 1 else 1

    problem = tabulate(places, 4, step, rule, lapse=0.25, start=[(0, 0)], terminal=[goal, *fallen])
    return paid_on_arrival(problem, np.array([-40.0 * (place in fallen) for place in places]))


def car_rental(rng: np.random.Generator) -> Problem:
    """Move cars overnight between two depots of unequal demand. The rule evens out their stocks."""
    room, cost = int(rng.integers(4, 7)), rng.uniform(1, 3)
    rates = (rng.uniform(0.7, 1.2), rng.uniform(1.5, 2)), (rng.uniform(1.8, 2.5), rng.uniform(0.7, 1.2))

    def day(cars: int, requests: float, returns: float) -> tuple[np.ndarray, float]:
        evening, income = np.zeros(room + 1), 0.0
        for rented, probability in poisson(requests, cars):
            evening[cars - rented :] += probability * np.array([p for _, p in poisson(returns, room - cars + rented)])
            income += 10 * probability * rented
        return evening, income

    days = [[day(cars, *rate) for cars in range(room + 1)] for rate in rates]

    def step(cars: tuple[int, int], action: int) -> Outcomes:
        if -cars[1] <= (moved := action - 2) <= cars[0]:
            first, second = days[0][min(cars[0] - moved, room)], days[1][min(cars[1] + moved, room)]
            for successor, probability in np.ndenumerate(np.outer(first[0], second[0])):
                yield probability, successor, first[1] + second[1] - cost * abs(moved)

    def rule(cars: tuple[int, int]) -> int:
        return 2 + int(np.clip((cars[0] - cars[1]) / 3, -2, 2))

    return tabulate(product(range(room + 1), repeat=2), 5, step, rule, lapse=0.2, discount=0.9)


def retention(rng: np.random.Generator) -> Problem:
    """Pay for offers that keep customers, whose engagement wanders. The rule makes offers to the most engaged."""
    levels, risk = int(rng.integers(8, 16)), rng.uniform(0.15, 0.3)
    costs, effects = (0, rng.uniform(0.1, 0.3), rng.uniform(0.5, 1)), (1, rng.uniform(0.6, 0.8), rng.uniform(0.3, 0.5))

    def step(level: int, offer: int) -> Outcomes:
        leaving, income = risk * np.exp(-2 * level / levels) * effects[offer], 1 + level / levels - costs[offer]
        yield leaving, 0, income
        for move, probability in zip(range(-2, 3), (0.1, 0.25, 0.35, 0.2, 0.1), strict=True):
            yield (1 - leaving) * probability, min(max(level + move, 1), levels), income

    return tabulate(range(levels + 1), 3, step, lambda level: int(level > 0.6 * levels), lapse=0.3, terminal=[0])


def two_queues(rng: np.random.Generator) -> Problem:
    """Serve one of two queues, of which one is dearer to keep waiting. The rule serves the longer."""
    room, arrivals, service = int(rng.integers(4, 7)), rng.uniform(0.2, 0.35, 2), rng.uniform(0.5, 0.8, 2)
    costs = (1, rng.uniform(2, 4))

    def step(lengths: tuple[int, int], served: int) -> Outcomes:
        rates = np.append(arrivals, service[served])
        for events in product((0, 1), repeat=3):
            after = np.add(lengths, events[:2]) - events[2] * (np.arange(2) == served)
            yield np.where(events, rates, 1 - rates).prod(), tuple(np.clip(after, 0, room)), -np.dot(costs, lengths)

    def rule(lengths: tuple[int, int]) -> list[float]:
        return [first := expit(1.5 * (lengths[0] - lengths[1])), 1 - first]

    return tabulate(product(range(room + 1), repeat=2), 2, step, rule, lapse=0.05)


def storage(rng: np.random.Generator) -> Problem:
    """Charge and discharge a battery as the price wanders. The rule trades only at the extreme prices."""
    capacity, prices, efficiency = int(rng.integers(4, 8)), int(rng.integers(5, 8)), rng.uniform(0.8, 0.95)
    pull = rng.uniform(0.3, 0.7)

    def step(state: tuple[int, int], action: int) -> Outcomes:
        (charge, price), bought = state, action - 1
        if 0 <= charge + bought <= capacity:
            weights = stats.norm.pdf(np.arange(prices), price + pull * ((prices - 1) / 2 - price), 1.3)
            for successor, probability in enumerate(weights / weights.sum()):
                yield probability, (charge + bought, successor), -bought * (2 + price) * efficiency ** (bought < 0)

    def rule(state: tuple[int, int]) -> int:
        return 2 if state[1] == 0 else 0 if state[1] == prices - 1 else 1

    return tabulate(product(range(capacity + 1), range(prices)), 3, step, rule, lapse=0.15)


TUNED_ON = {
    each.__name__.replace("_", " "): each
    for each in (
        inventory,
        replacement,
        queue,
        gambler,
        fishery,
        river_swim,
        cliff,
        car_rental,
        retention,
        two_queues,
        storage,
    )
}
