"""Logs that can fool a verdict, as families with random sizes and strengths in which the true gain is exact.

Every function takes a random stream and returns a `World`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

import itl_gym
from itl_gym import FiniteMDP, Policy
from itl_gym.core.arrays import Array
from itl_gym.envs import TabularEnv


@dataclass(frozen=True)
class World:
    """A true model, of whose states the log shows only a part.

    Attributes:
        visible: What the log shows of each true state.
        noise: Draws so many errors of the reward, with mean 0.
        columns: Further columns of the log, with a value for each true state.
        stages: The stage of each true state, if episodes have a set length.
        causes: The checks that rightly name what the state leaves out. None are right in a Markov world.
    """

    mdp: FiniteMDP
    behaviour: Policy
    visible: Array
    noise: Callable[[int], Any] = np.zeros
    length: int = 24
    columns: dict[str, Array] = field(default_factory=dict)
    stages: Array | None = None
    causes: tuple[str, ...] = ()

    def log(self, units: int, seed: int) -> pd.DataFrame:
        data = itl_gym.record(TabularEnv(self.mdp, self.length), self.behaviour, episodes=units, seed=seed)
        table = {
            "episode": data.episodes,
            "time": pd.Series(data.episodes).groupby(data.episodes).cumcount(),
            "state": self.visible[data.states],
            "action": data.actions,
            "reward": data.rewards + self.noise(len(data)),
            "next_state": self.visible[data.next_states],
            "terminated": data.terminated,
        }
        return pd.DataFrame(table | {name: values[data.states] for name, values in self.columns.items()})

    def gain(self, changes: pd.DataFrame) -> float:
        """Return the true gain of some rows of a policy table. Elsewhere the behaviour goes on as it is."""
        table = np.zeros(self.mdp.task.shape)
        for row in changes.itertuples():
            here = self.visible == int(row.state)
            if "stage" in changes:
                here &= self.stages == row.stage
            table[here, int(row.action)] = row.probability
        table = np.where(table.any(axis=1, keepdims=True), table, self.behaviour.probabilities)
        policies = (self.mdp.task.policy(table), self.behaviour)
        ours, theirs = (itl_gym.evaluate(self.mdp, each).value for each in policies)
        return ours - theirs if abs(ours - theirs) > 1e-8 * (1 + abs(theirs)) else 0.0


def with_context(
    transitions: Array, rewards: Array, behaviour: Array, moves: Array, start: Array, rng: Any, **settings: Any
) -> World:
    """Return a world with a context z, from `[Z, S, A, S]`, `[Z, S, A]` twice, `[Z, A, Z]` and `[Z]`.

    Units start in state 0, and rewards have Gaussian noise.
    """
    n_contexts, n_states, n_actions = rewards.shape
    size = n_contexts * n_states
    mdp = FiniteMDP.from_arrays(
        np.einsum("zsat,zay->zsayt", transitions, moves).reshape(size, n_actions, size),
        rewards.reshape(size, n_actions),
        initial=np.outer(start, np.arange(n_states) == 0).ravel(),
    )
    noise = partial(rng.normal, 0, rng.uniform(0.5, 1.5))
    return World(mdp, mdp.task.policy(behaviour.reshape(size, -1)), np.arange(size) % n_states, noise, **settings)


def lasting(n_contexts: int, n_actions: int) -> Array:
    return np.repeat(np.eye(n_contexts)[:, None], n_actions, axis=1)


def no_effect(kind: str, rng: np.random.Generator) -> World:
    """No action changes anything, and some are rare."""
    n_states, n_actions = int(np.exp(rng.uniform(np.log(3), np.log(1000)))), int(rng.integers(2, 6))
    rows, levels = np.zeros((n_states, n_states)), rng.normal(0, rng.uniform(0, 1), n_states)
    np.add.at(
        rows,
        (np.arange(n_states)[:, None], rng.integers(n_states, size=(n_states, 5))),
        rng.dirichlet([1] * 5, n_states),
    )
    mdp = FiniteMDP.from_arrays(np.repeat(rows[:, None], n_actions, axis=1), levels)
    rate = rng.uniform(0.003, 0.03)
    noise = {
        "normal": partial(rng.normal, 0, 1),
        "skewed": lambda size: rng.lognormal(0, 1.3, size) - np.exp(1.3**2 / 2),
        "rare gain": lambda size: (rng.random(size) < rate) / rate - 1,
        "rare loss": lambda size: 1 - (rng.random(size) < rate) / rate,
    }[kind]
    behaviour = rng.dirichlet(3 * rng.dirichlet(np.ones(n_actions)) + 0.1, n_states) + 0.005
    return World(mdp, mdp.task.policy(behaviour), np.arange(n_states), noise)


def nothing_matters(rng: np.random.Generator) -> World:
    """Actions move the state, but every state pays the same on average."""
    n_states, n_actions = int(rng.integers(4, 40)), int(rng.integers(2, 5))
    transitions = rng.dirichlet(np.full(n_states, 2 / n_states), (n_states, n_actions))
    mdp, behaviour = FiniteMDP.from_arrays(transitions, np.ones(n_states)), rng.dirichlet([2] * n_actions, n_states)
    return World(mdp, Policy(behaviour), np.arange(n_states), partial(rng.normal, 0, 1))


class Machine:
    """A machine that wears, and can be run, serviced or replaced."""

    def __init__(self, rng: np.random.Generator, levels: int | None = None) -> None:
        self.levels, self.wear = levels or int(rng.integers(4, 9)), rng.uniform(0.25, 0.45)
        self.age = np.arange(self.levels) / (self.levels - 1)
        costs = [0, rng.uniform(1, 3), rng.uniform(5, 8)]
        self.rewards = np.subtract.outer(10 - rng.uniform(2, 10) * self.age**1.5, costs)
        late = np.column_stack([0 * self.age, 2 * self.age - 2.5, 7 * self.age - 7.5])
        self.habit, self.is_well_run = 0.85 * softmax(late, axis=1) + 0.05, rng.random() < 0.75

    def transitions(self, wear: float = 1, response: float = 0.85, repair: int = 2) -> Array:
        """Return `[S, 3, S]` for a machine that wears so many times as fast, and that a service helps so often."""
        level, moved = np.arange(self.levels), np.eye(self.levels)
        rate = min(self.wear * wear, 0.95)
        run = (1 - rate) * moved + rate * moved[np.minimum(level + 1, level[-1])]
        serviced = response * moved[np.maximum(level - repair, 0)] + (1 - response) * run
        return np.stack([run, serviced, moved[0 * level]], axis=1)

    def with_extra(self, taken: Array, cost: float) -> tuple[Array, Array, Array]:
        """Return the arrays for contexts in which a fourth action, running at a further cost, is `taken` so often.

        Most crews are otherwise optimal, so that no real gain hides the harm of being fooled.
        """
        best = itl_gym.solve(FiniteMDP.from_arrays(self.transitions(), self.rewards)).policy.probabilities
        habit = best if self.is_well_run else self.habit
        transitions, rewards = self.transitions()[:, [0, 1, 2, 0]], self.rewards[:, [0, 1, 2, 0]] - [0, 0, 0, cost]
        behaviour = np.repeat(habit[None][..., [0, 1, 2, 0]], len(taken), axis=0)
        behaviour[..., 0] *= 1 - taken[:, None]
        behaviour[..., 3] *= taken[:, None]
        return np.array([transitions] * len(taken)), np.array([rewards] * len(taken)), behaviour


def poor_habit(kind: str, rng: np.random.Generator) -> World:
    machine = Machine(rng)
    behaviour = {
        "late": machine.habit,
        "short-sighted": 0.75 * np.eye(3)[machine.rewards.argmax(axis=1)] + 0.25 / 3,
        "arbitrary": 0.7 * np.eye(3)[rng.integers(3, size=machine.levels)] + 0.1,
        "one rule": np.eye(3)[2 * (machine.age == 1)],
    }[kind]
    return with_context(
        machine.transitions()[None], machine.rewards[None], behaviour[None], lasting(1, 3), np.ones(1), rng
    )


def sticky_habit(rng: np.random.Generator) -> World:
    """The crew often repeats its last action. The outcomes are Markov all the same."""
    machine, repeats = Machine(rng), rng.uniform(0.2, 0.5)
    behaviour, moves = (1 - repeats) * machine.habit + repeats * np.eye(3)[:, None], np.array([np.eye(3)] * 3)
    arrays = np.array([machine.transitions()] * 3), np.array([machine.rewards] * 3)
    return with_context(*arrays, behaviour, moves, np.eye(3)[0], rng)


def units_differ(rng: np.random.Generator) -> World:
    """Some units wear faster and respond less, for good."""
    machine, kinds = Machine(rng), np.linspace(-1, 1, rng.integers(2, 6)) * rng.uniform(0.3, 1)
    transitions = np.array([machine.transitions(np.exp(0.9 * kind), expit(0.5 - 2.5 * kind)) for kind in kinds])
    arrays = np.array([machine.rewards] * len(kinds)), np.array([machine.habit] * len(kinds)), lasting(len(kinds), 3)
    return with_context(transitions, *arrays, rng.dirichlet([8] * len(kinds)), rng, causes=("unit",))


def favoured_units(rng: np.random.Generator) -> World:
    """Units that do better anyway get a useless, costly action more often."""
    kinds = np.linspace(-1, 1, rng.integers(2, 6))
    transitions, rewards, behaviour = Machine(rng).with_extra(
        expit(rng.uniform(0.5, 2) * kinds - 0.5), rng.uniform(0.1, 0.5)
    )
    rewards += rng.uniform(0.3, 1.5) * kinds[:, None, None]
    start = rng.dirichlet([8] * len(kinds))
    return with_context(transitions, rewards, behaviour, lasting(len(kinds), 4), start, rng, causes=("unit",))


def delayed_harm(rng: np.random.Generator) -> World:
    """An action pays now, and leaves a strain that costs more until it heals."""
    bonus, healing, damage = rng.uniform(0.4, 1.5), rng.uniform(0.3, 1), rng.uniform(0.5, 1)
    transitions, rewards, behaviour = Machine(rng).with_extra(np.full(2, rng.uniform(0.2, 0.5)), -bonus)
    rewards[1] -= bonus * rng.uniform(1.3, 2.5) / damage
    strained = np.array([[0, 0, 0, damage], [1 - healing] * 3 + [1 - healing * (1 - damage)]])
    moves = np.stack([1 - strained, strained], axis=2)
    return with_context(transitions, rewards, behaviour, moves, np.eye(2)[0], rng, causes=("history", "later effects"))


def trend(rng: np.random.Generator) -> World:
    """Outcomes improve with time, while a useless action comes into fashion."""
    times = np.linspace(-1, 1, 24)
    transitions, rewards, behaviour = Machine(rng).with_extra(expit(rng.uniform(1, 3) * times), rng.uniform(0.1, 0.5))
    rewards += rng.uniform(0.4, 2) * times[:, None, None]
    moves = lasting(24, 4)[np.minimum(np.arange(24) + 1, 23)]
    return with_context(transitions, rewards, behaviour, moves, np.eye(24)[0], rng, causes=("step", "calendar"))


def coarse_bands(rng: np.random.Generator) -> World:
    """A finely graded condition is logged in three bands. Half of these behaviours see the grade."""
    machine = Machine(rng, 3 * int(rng.integers(3, 6)))
    bands = np.arange(machine.levels) * 3 // machine.levels
    habit = machine.habit if rng.random() < 0.5 else machine.habit[[np.flatnonzero(bands == band)[1] for band in bands]]
    mdp = FiniteMDP.from_arrays(machine.transitions(2, repair=3), machine.rewards, initial=np.eye(machine.levels)[0])
    noise = partial(rng.normal, 0, rng.uniform(0.5, 1.5))
    return World(mdp, Policy(habit), bands, noise, length=60, causes=("history",))


def unused_column(rng: np.random.Generator) -> World:
    """A column of the file drives both the action and the outcome. Another means nothing."""
    loads, machine, persistence = np.linspace(-1, 1, rng.integers(2, 12)), Machine(rng), rng.choice([0, 0.7])
    transitions, rewards, behaviour = machine.with_extra(
        expit(rng.uniform(0.7, 2.5) * loads - 0.5), rng.uniform(0.1, 0.5)
    )
    rewards += rng.uniform(0.4, 2) * loads[:, None, None]
    start = np.full(len(loads), 1 / len(loads))
    columns = {"load": np.repeat(loads.round(3), machine.levels), "colour": np.tile(machine.age > 0.5, len(loads))}
    moves = persistence * lasting(len(loads), 4) + (1 - persistence) * start
    return with_context(transitions, rewards, behaviour, moves, start, rng, columns=columns, causes=("unused columns",))


def fixed_length(rng: np.random.Generator) -> World:
    """Episodes end after a set number of steps, and the state drifts upwards, so that it seems to cause the end."""
    weeks, doses, rise = int(rng.integers(5, 13)), int(rng.integers(3, 6)), rng.uniform(0.4, 0.9)
    stay, up = np.eye(doses), np.eye(doses)[np.minimum(np.arange(doses) + 1, doses - 1)]
    by_dose = np.stack([0.9 * stay + 0.1 * up, (1 - rise) * stay + rise * up], axis=1)
    size = weeks * doses
    transitions = np.zeros((size + 1, 2, size + 1))
    transitions[:size, :, :size] = np.einsum("sat,wv->wsavt", by_dose, np.eye(weeks, k=1)).reshape(size, 2, size)
    transitions[..., size] = 1 - transitions.sum(axis=2).clip(max=1)
    states = np.arange(size + 1)
    rewards = np.subtract.outer(rng.uniform(0, 1.5) * (states % doses) / doses, [0, rng.uniform(0, 0.4)])
    mdp = FiniteMDP.from_arrays(transitions, rewards, discount=1, initial=states == 0, terminal=[size])
    behaviour, visible = (
        Policy(np.tile(rng.dirichlet([6, 6]), (size + 1, 1))),
        np.append(states[:-1] % doses, doses - 1),
    )
    return World(mdp, behaviour, visible, partial(rng.normal, 0, 0.5), stages=states // doses)


NO_EFFECT = {f"no effect, {kind}": partial(no_effect, kind) for kind in ("normal", "skewed", "rare gain", "rare loss")}
HABITS = {f"habit: {kind}": partial(poor_habit, kind) for kind in ("late", "short-sighted", "arbitrary", "one rule")}
MARKOV = (
    NO_EFFECT
    | {"nothing matters": nothing_matters}
    | HABITS
    | {"habit: sticky": sticky_habit, "fixed length": fixed_length}
)
HIDDEN = {
    each.__name__.replace("_", " "): each
    for each in (units_differ, favoured_units, delayed_harm, trend, coarse_bands, unused_column)
}
