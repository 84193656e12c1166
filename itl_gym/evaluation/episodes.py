"""Running a policy for whole episodes in any environment: what recording and rollouts share."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import wrappers
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from itl_gym.core import FiniteMDP, Policy
from itl_gym.core.alias import Alias, dense_alias_table, draw
from itl_gym.core.arrays import shaped
from itl_gym.core.foreign import discrete_spaces
from itl_gym.envs import TabularEnv, TabularVectorEnv

Actor = Policy | Callable[[Any], Any]

STEP_CAP = 10_000
"""Where an environment has no time limit of its own, episodes are cut off here."""

TRANSPARENT = (wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, wrappers.TimeLimit)


class Step(NamedTuple):
    """One transition, in the order of a `Dataset`'s columns."""

    state: int
    action: int
    next_state: int
    reward: float
    episode: int
    terminated: bool
    truncated: bool


def time_limit(env: Any) -> int | None:
    """Return the number of steps after which an environment cuts episodes off, if it has one."""
    limits = []
    for layer in wrapper_layers(env):
        if isinstance(layer, wrappers.TimeLimit):
            limits.append(layer._max_episode_steps)
        elif isinstance(layer, TabularEnv | TabularVectorEnv) and layer.max_episode_steps:
            limits.append(layer.max_episode_steps)
        elif isinstance(layer, SyncVectorEnv) and all(inner := [time_limit(each) or 0 for each in layer.envs]):
            limits.append(max(inner))
    return min(limits, default=None)


def step_cap(env: Any, episodes: int, max_steps: int | None) -> int:
    """Return the most steps that an episode may take, after checking the request."""
    if episodes < 1 or (max_steps is not None and max_steps < 1):
        raise ValueError(f"episodes and max_steps must be at least 1, not {episodes} and {max_steps}")
    limit = time_limit(env)
    return min(limit or np.iinfo(np.int64).max, max_steps or limit or STEP_CAP)


def compiled_form(env: Any, policy: Actor) -> tuple[FiniteMDP, Alias] | None:
    """Return the model and the policy's table if simulating them is the same as stepping `env`."""
    *outer, inner = wrapper_layers(env)
    if (
        isinstance(policy, Policy)
        and type(inner) in (TabularEnv, TabularVectorEnv)
        and all(type(layer) in TRANSPARENT for layer in outer)
    ):
        return inner.mdp, dense_alias_table(inner.mdp.task.table(policy))
    return None


def play(env: Any, policy: Actor, episodes: int, cap: int, rng: np.random.Generator) -> Iterator[Step]:
    """Yield the steps of `episodes` episodes through Gymnasium's interface, numbered from 0."""
    shape, (first_state, first_action) = discrete_spaces(env)
    table = None
    if isinstance(policy, Policy):
        table = dense_alias_table(shaped(policy.probabilities, shape, "for this environment, the policy"))

    def act(state: int) -> int:
        if table is None:
            return int(policy(state + first_state)) - first_action
        return int(draw(table, state, rng.random()))

    if isinstance(env, VectorEnv):
        yield from _play_together(env, act, episodes, cap, rng)
        return
    for episode in range(episodes):
        state = int(env.reset(seed=None if episode else int(rng.integers(2**31)))[0]) - first_state
        for step in range(1, cap + 1):
            action = act(state)
            observation, reward, ended, cut_off, _ = env.step(action + first_action)
            successor = int(observation) - first_state
            yield Step(state, action, successor, reward, episode, ended, cut_off or (step == cap and not ended))
            if ended or cut_off:
                break
            state = successor


def _play_together(
    env: VectorEnv, act: Callable[[int], int], episodes: int, cap: int, rng: np.random.Generator
) -> Iterator[Step]:
    """Play in rounds of one episode per copy. Taking whichever finish first would favour short episodes."""
    _, (first_state, first_action) = discrete_spaces(env)
    # Before Gymnasium 1.3, vector environments of one class overwrite each other's metadata.
    mode = getattr(env.unwrapped, "autoreset_mode", env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
    for first in range(0, episodes, env.num_envs):
        observations, _ = env.reset(seed=int(rng.integers(2**31)))
        playing = first + np.arange(env.num_envs) < episodes
        resetting = np.zeros(env.num_envs, bool)
        for step in range(1, cap + 1):
            states = np.array(observations) - first_state
            actions = np.array([0 if idle else act(int(state)) for state, idle in zip(states, resetting, strict=True)])
            observations, rewards, ended, cut_off, info = env.step(actions + first_action)
            done = ended | cut_off
            for i in np.flatnonzero(playing):
                last = info["final_obs"][i] if done[i] and mode == AutoresetMode.SAME_STEP else observations[i]
                stopped = cut_off[i] or (step == cap and not ended[i])
                yield Step(states[i], actions[i], last - first_state, rewards[i], int(first + i), ended[i], stopped)
            playing &= ~done
            resetting = done & (mode == AutoresetMode.NEXT_STEP)
            if not playing.any():
                break
            if done.any() and mode == AutoresetMode.DISABLED:
                observations, _ = env.reset(options={"reset_mask": done})


def wrapper_layers(env: Any) -> list[Any]:
    layers = [env]
    while layers[-1] is not env.unwrapped:
        layers.append(layers[-1].env)
    return layers
