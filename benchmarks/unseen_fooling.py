"""Ways to fool a verdict that were written after its method was frozen. They have the form of `fooling.py`."""

from functools import partial

import numpy as np
from fooling import Machine, World, lasting, with_context
from scipy.special import expit, softmax

import itl_gym
from itl_gym import FiniteMDP, Policy


def long_delay(rng: np.random.Generator) -> World:
    """An action pays now, and its larger bill comes exactly four to six steps later. The context is the bills due."""
    delay, bonus = int(rng.integers(4, 7)), rng.uniform(0.4, 1.5)
    due = np.arange(2**delay)
    transitions, rewards, behaviour = Machine(rng).with_extra(np.full(len(due), rng.uniform(0.2, 0.5)), -bonus)
    rewards -= (bonus * rng.uniform(1.3, 2.5) / 0.95**delay * (due % 2))[:, None, None]
    moves = np.eye(len(due))[(due // 2)[:, None] + [0, 0, 0, len(due) // 2]]
    return with_context(transitions, rewards, behaviour, moves, due == 0, rng, causes=("history", "later effects"))


def faulty_gauge(rng: np.random.Generator) -> World:
    """The log holds a noisy reading of the wear. The crew sees the wear itself, and mostly does what is best."""
    machine = Machine(rng)
    level, best = (
        np.arange(machine.levels),
        itl_gym.solve(FiniteMDP.from_arrays(machine.transitions(), machine.rewards)),
    )
    readings = softmax(-((np.subtract.outer(level, level) / rng.uniform(0.6, 1.8)) ** 2), axis=1)
    transitions = np.einsum("sat,tr->satr", machine.transitions(), readings).reshape(machine.levels, 3, -1)
    wear, lapse = np.repeat(level, machine.levels), rng.uniform(0.05, 0.3)
    mdp = FiniteMDP.from_arrays(
        transitions[wear], machine.rewards[wear], initial=np.outer(level == 0, readings[0]).ravel()
    )
    behaviour = Policy((1 - lapse) * best.policy.probabilities[wear] + lapse / 3)
    noise = partial(rng.normal, 0, rng.uniform(0.5, 1.5))
    return World(mdp, behaviour, np.tile(level, machine.levels), noise, causes=("history",))


def seasons(rng: np.random.Generator) -> World:
    """Demand comes in a short cycle, and a useless, costly action is popular when it is high."""
    period = int(rng.integers(3, 8))
    demand = np.sin(2 * np.pi * np.arange(period) / period + rng.uniform(0, 6))
    transitions, rewards, behaviour = Machine(rng).with_extra(
        expit(rng.uniform(1, 2.5) * demand), rng.uniform(0.1, 0.5)
    )
    rewards += rng.uniform(0.4, 2) * demand[:, None, None]
    moves = np.roll(lasting(period, 4), 1, axis=2)
    return with_context(transitions, rewards, behaviour, moves, np.eye(period)[0], rng, causes=("step", "calendar"))


FAMILIES = {each.__name__.replace("_", " "): each for each in (long_delay, faulty_gauge, seasons)}
