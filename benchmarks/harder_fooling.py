"""Further ways to fool a verdict, in the form of `fooling.py`."""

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


def flare_ups(rng: np.random.Generator) -> World:
    """A fault comes and goes unrecorded. A remedy that eases it is mostly used then, and so looks harmful."""
    pain, onset, recovery = rng.uniform(1.5, 4), rng.uniform(0.1, 0.3), rng.uniform(0.2, 0.5)
    taken = np.array([rng.uniform(0.02, 0.15), rng.uniform(0.7, 0.95)])
    transitions, rewards, behaviour = Machine(rng).with_extra(taken, rng.uniform(0.05, 0.2))
    rewards[1] -= pain * np.array([1, 1, 1, rng.uniform(0.4, 0.7)])
    moves = np.repeat([[[1 - onset, onset]], [[recovery, 1 - recovery]]], 4, axis=1)
    return with_context(transitions, rewards, behaviour, moves, np.eye(2)[0], rng, causes=("history",))


def tolerance(rng: np.random.Generator) -> World:
    """A costly boost pays less each time that it is used, and a rest restores it only slowly."""
    doses, bonus, recovery = int(rng.integers(5, 12)), rng.uniform(1.5, 3), rng.uniform(0.1, 0.3)
    used = np.arange(doses)
    transitions, rewards, behaviour = Machine(rng).with_extra(np.full(doses, rng.uniform(0.1, 0.25)), bonus / 2)
    rewards[..., 3] += bonus * (1 - used / used[-1])[:, None]
    rested = (1 - recovery) * np.eye(doses) + recovery * np.eye(doses)[np.maximum(used - 1, 0)]
    moves = np.stack([rested] * 3 + [np.eye(doses)[np.minimum(used + 1, used[-1])]], axis=1)
    return with_context(transitions, rewards, behaviour, moves, used == 0, rng, causes=("history", "unit"))


def sites(rng: np.random.Generator) -> World:
    """Units belong to many sites, named in an unused column. The better sites happen to like a useless action."""
    quality, machine = rng.normal(size=rng.integers(8, 25)), Machine(rng)
    liking = expit(rng.uniform(0.7, 1.5) * quality + rng.normal(0, 0.5, len(quality)))
    transitions, rewards, behaviour = machine.with_extra(liking, rng.uniform(0.1, 0.5))
    rewards += rng.uniform(0.3, 1) * quality[:, None, None]
    columns = {"site": np.repeat([f"site {number}" for number in range(len(quality))], machine.levels)}
    arrays = lasting(len(quality), 4), np.full(len(quality), 1 / len(quality))
    return with_context(
        transitions, rewards, behaviour, *arrays, rng, columns=columns, causes=("unused columns", "unit")
    )


FAMILIES = {
    each.__name__.replace("_", " "): each for each in (long_delay, faulty_gauge, seasons, flare_ups, tolerance, sites)
}
