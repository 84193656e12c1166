"""Stepping, recording and saving. Both sides play FrozenLake 8×8, except where one of our worlds is named."""

import os
import tempfile
from itertools import count
from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
from racing import Entrant, Race

import itl_gym
from itl_gym.io.minari import to_minari

LAKE, OUR_LAKE = "FrozenLake8x8-v1", "OurFrozenLake8x8-v0"
MODEL = itl_gym.FiniteMDP.from_env(gym.make(LAKE))
POLICY = itl_gym.epsilon_expert(MODEL, 0, lapse=0.2)
gym.register(
    OUR_LAKE,
    lambda: itl_gym.envs.TabularEnv(MODEL),
    vector_entry_point=lambda **settings: itl_gym.envs.TabularVectorEnv(MODEL, **settings),
    max_episode_steps=gym.spec(LAKE).max_episode_steps,
)


def races():
    for job, name in (("FrozenLake", OUR_LAKE), ("the robot grid", "itl_gym/RobotNavigation-v0")):
        agree = _similar if name == OUR_LAKE else lambda ours, theirs: True
        yield Race(f"A step through gym.make, {job}", 2, _steps(name), {"Gymnasium": _steps(LAKE)}, agree)
        ours, theirs = _vector_steps(name, "vector_entry_point", 4000), _vector_steps(LAKE, "sync", 200)
        yield Race(f"A step of 256 through gym.make_vec, {job}", 100, ours, {"SyncVectorEnv": theirs}, agree)

    env, loop = gym.make(OUR_LAKE), {"a Python loop": Entrant(lambda _: _loop(1000), units=1000)}
    ours = Entrant(lambda _: itl_gym.rollout(env, POLICY, episodes=20_000, seed=0).mean, units=20_000)
    yield Race("An episode of rollout", 500, ours, loop, _similar)
    ours = Entrant(lambda _: itl_gym.record(env, POLICY, episodes=20_000, seed=0), units=20_000)
    yield Race("An episode of record", 100, ours, loop, lambda data, mean: _similar(data.rewards.sum() / 20_000, mean))

    with tempfile.TemporaryDirectory() as folder:
        os.environ["MINARI_DATASETS_PATH"] = folder
        data, path, versions = itl_gym.record(env, POLICY, episodes=1000, seed=0), Path(folder, "data.itl"), count()

        def own_format(_):
            itl_gym.save(data, path)
            return itl_gym.load(path).actions

        def through_minari(_):
            to_minari(data, name := f"lake/steps-v{next(versions)}", MODEL.task)
            return np.concatenate([episode.actions for episode in minari.load_dataset(name).iterate_episodes()])

        peers = {"Minari HDF5": Entrant(through_minari)}
        yield Race("Save and load 1,000 episodes", 50, Entrant(own_format), peers, np.array_equal)


def _similar(ours, theirs):
    return abs(ours - theirs) < 0.15 * theirs


def _steps(name, steps=50_000):
    """Step at random, and return the share of steps that end an episode."""
    env, actions = gym.make(name), np.random.default_rng(0).integers(4, size=steps).tolist()

    def run(_):
        endings = 0
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                endings += 1
                env.reset()
        return endings / steps

    return Entrant(run, lambda: env.reset(seed=0), steps)


def _vector_steps(name, mode, steps):
    envs, actions = gym.make_vec(name, 256, mode), np.random.default_rng(0).integers(4, size=(steps, 256))

    def run(_):
        return np.mean([envs.step(each)[2] for each in actions])

    return Entrant(run, lambda: envs.reset(seed=0), steps)


def _loop(episodes):
    """Return the mean return of the policy, keeping each step as a recorder would."""
    env, rng, steps = gym.make(LAKE), np.random.default_rng(0), []
    thresholds = POLICY.probabilities.cumsum(axis=1)
    for episode in range(episodes):
        state, done = env.reset(seed=None if episode else 0)[0], False
        while not done:
            action = int(thresholds[state].searchsorted(rng.random()))
            successor, reward, terminated, truncated, _ = env.step(action)
            steps.append((state, action, successor, reward))
            state, done = successor, terminated or truncated
    return sum(step[3] for step in steps) / episodes
