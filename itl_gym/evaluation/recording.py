"""Datasets made by following a policy."""

from itertools import islice
from typing import Any, Literal

import numpy as np

from itl_gym.core import Dataset, FiniteMDP, Policy
from itl_gym.core.alias import Alias, dense_alias_table, draw, draw_each
from itl_gym.core.arrays import Array, Seed, generator
from itl_gym.core.compiled import kernel
from itl_gym.envs.simulator import Simulator, advance, advance_each, simulator
from itl_gym.evaluation.episodes import Actor, compiled_form, play, step_cap
from itl_gym.planning import stationary_distribution

MAX_TRANSITIONS = 100_000_000
_COLUMNS = (np.int64, np.int64, np.int64, float, np.int64, bool, bool)


def record(env: Any, policy: Actor, *, episodes: int, seed: Seed, max_steps: int | None = None) -> Dataset:
    """Return the transitions of `episodes` episodes in any environment with `Discrete` spaces.

    `policy` is a `Policy` or any function of an observation. Episodes are cut off at the environment's time
    limit or `max_steps`; with neither, at 10,000 steps. The dataset holds a `Policy`'s propensities.
    """
    rng, cap = generator(seed), step_cap(env, episodes, max_steps)
    _check_size(episodes, episodes)
    if compiled := compiled_form(env, policy):
        columns = _simulate(simulator(compiled[0]), compiled[1], episodes, cap, rng)
    else:
        played = islice(play(env, policy, episodes, cap, rng), MAX_TRANSITIONS + 1)
        steps = np.fromiter(played, [("", kind) for kind in _COLUMNS])
        _check_size(len(steps), episodes)
        steps = steps[np.argsort(steps["f4"], kind="stable")]
        columns = [steps[f"f{i}"] for i in range(len(_COLUMNS))]
    states, actions, successors, rewards, numbers, ended, cut_off = columns
    return Dataset.from_arrays(
        states,
        actions,
        successors,
        rewards=rewards,
        episodes=numbers,
        terminated=ended,
        truncated=cut_off,
        propensities=policy.probabilities[states, actions] if isinstance(policy, Policy) else None,
    )


def sample_transitions(
    mdp: FiniteMDP,
    policy: Policy,
    *,
    size: int,
    states: Literal["stationary", "uniform"] = "stationary",
    seed: Seed,
) -> Dataset:
    """Return `size` independent steps, each an episode of its own (Xu et al., section 3).

    They start from the policy's stationary distribution, or uniformly from the non-terminal states.
    """
    if states not in ("stationary", "uniform"):
        raise ValueError(f"states must be 'stationary' or 'uniform', not {states!r}")
    if not 0 <= size <= MAX_TRANSITIONS:
        raise ValueError(f"the size must be from 0 to {MAX_TRANSITIONS:,}, not {size:,}")
    rng, task = generator(seed), mdp.task
    weights = stationary_distribution(mdp, policy) if states == "stationary" else ~task.terminal
    starts = rng.choice(task.n_states, size, p=weights / weights.sum())
    actions, successors, rewards, ended = (
        np.empty_like(starts),
        starts.copy(),
        np.empty(size),
        np.empty(size, bool),
    )
    draw_each(dense_alias_table(task.table(policy)), starts, rng.random(size), actions)
    advance_each(simulator(mdp), successors, actions, rng.random(size), rewards, ended)
    return Dataset.from_arrays(
        starts,
        actions,
        successors,
        rewards=rewards,
        episodes=np.arange(size),
        terminated=ended,
        truncated=~ended,
        propensities=policy.probabilities[starts, actions],
    )


def _check_size(transitions: int, episodes: int) -> None:
    if transitions > MAX_TRANSITIONS:
        raise ValueError(f"{episodes:,} episodes would pass the limit of {MAX_TRANSITIONS:,} transitions")


def _simulate(world: Simulator, policy: Alias, episodes: int, cap: int, rng: np.random.Generator) -> list[Array]:
    """Return a dataset's columns, filled in blocks because the episodes' lengths are not known ahead."""
    blocks: list[list[Array]] = []
    position, total = np.zeros(3, np.int64), 0
    while position[0] < episodes:
        block = tuple(np.empty(min((episodes - position[0]) * min(cap, 1000), 2**20), kind) for kind in _COLUMNS)
        filled = _fill(world, policy, episodes, cap, position, block, rng)
        blocks.append([column[:filled] for column in block])
        total += filled
        _check_size(total, episodes)
    return blocks[0] if len(blocks) == 1 else [np.concatenate(parts) for parts in zip(*blocks, strict=True)]


@kernel
def _fill(
    world: Simulator,
    policy: Alias,
    episodes: int,
    cap: int,
    position: Array,
    block: tuple,
    rng: np.random.Generator,
) -> int:
    """Fill a block from `position`, which holds the episode, step and state. Returns the rows filled."""
    states, actions, successors, rewards, numbers, ended, cut_off = block
    episode, step, state = position[0], position[1], position[2]
    row = 0
    while row < len(states) and episode < episodes:
        if step == 0:
            state = draw(world.starts, 0, rng.random())
        states[row], actions[row], numbers[row] = state, draw(policy, state, rng.random()), episode
        state, rewards[row], ended[row] = advance(world, state, actions[row], rng.random())
        step += 1
        successors[row], cut_off[row] = state, step == cap
        if ended[row] or cut_off[row]:
            episode, step = episode + 1, 0
        row += 1
    position[0], position[1], position[2] = episode, step, state
    return row
