"""A policy's return, estimated by running it."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from itl_gym.core.alias import Alias, draw
from itl_gym.core.arrays import Array, Seed, generator
from itl_gym.core.compiled import kernel, uint64
from itl_gym.envs.simulator import Simulator, advance, simulator
from itl_gym.evaluation.episodes import Actor, compiled_form, play, step_cap, time_limit

_LANES = 32
"""Episodes simulated side by side, so that the processor need not wait for each step's look-ups."""


@dataclass(frozen=True, eq=False)
class Rollout:
    """Each episode's return, their mean, and Student's 95% interval for it.

    `capped` counts the episodes that ran for the most steps allowed without ending.
    """

    returns: Array
    mean: float
    low: float
    high: float
    capped: int

    def __repr__(self) -> str:
        interval = f"95% interval {self.low:.6g} to {self.high:.6g}"
        return f"Rollout(mean {self.mean:.6g}, {interval}, {len(self.returns):,} episodes)"


def rollout(
    env: Any, policy: Actor, *, episodes: int, seed: Seed, discount: float = 1.0, max_steps: int | None = None
) -> Rollout:
    """Return the discounted returns of `episodes` episodes in any environment with `Discrete` spaces.

    `policy` is a `Policy` or any function of an observation. Episodes are cut off at the environment's time
    limit or `max_steps`; with neither, at 10,000 steps, with a warning.
    """
    if not 0 <= discount <= 1:
        raise ValueError(f"the discount must be from 0 to 1, not {discount}")
    rng, cap = generator(seed), step_cap(env, episodes, max_steps)
    returns = np.zeros(episodes)
    if compiled := compiled_form(env, policy):
        lanes = np.zeros((4, _LANES), np.int64), np.zeros((4, _LANES))
        capped = _simulate(simulator(compiled[0]), compiled[1], cap, float(discount), returns, *lanes, rng)
    else:
        lengths, capped = [0] * episodes, 0
        for step in play(env, policy, episodes, cap, rng):
            returns[step.episode] += discount ** lengths[step.episode] * step.reward
            lengths[step.episode] += 1
            capped += lengths[step.episode] == cap and not step.terminated
    if capped and max_steps is None and time_limit(env) is None:
        warnings.warn(
            f"{capped} of {episodes} episodes did not end and were stopped at the cap of {cap:,} steps; "
            "set max_steps to choose another",
            stacklevel=2,
        )
    return Rollout(returns, *mean_interval(returns), int(capped))


def mean_interval(samples: Array, confidence: float = 0.95) -> tuple[float, float, float]:
    """Return the mean of independent samples and Student's interval for it, which is unbounded for one."""
    size, mean = len(samples), float(np.mean(samples))
    reach = stdtrit(size - 1, (1 + confidence) / 2) * np.std(samples, ddof=1) / size**0.5 if size > 1 else np.inf
    return mean, float(mean - reach), float(mean + reach)


@kernel
def _simulate(
    world: Simulator,
    policy: Alias,
    cap: int,
    discount: float,
    returns: Array,
    counters: Array,
    sums: Array,
    rng: np.random.Generator,
) -> int:
    """Fill `returns`, and return how many episodes reached the cap. Every episode begun is finished."""
    episodes, states, steps, actions = counters[0], counters[1], counters[2], counters[3]
    totals, weights, for_action, for_successor = sums[0], sums[1], sums[2], sums[3]
    lanes, begun, capped = _LANES, 0, 0
    while lanes:
        for lane in range(lanes - 1, -1, -1):
            if steps[lane] == 0 and begun < len(returns):
                episodes[lane], states[lane] = begun, draw(world.starts, 0, rng.random())
                totals[lane], weights[lane] = 0.0, 1.0
                begun += 1
            elif steps[lane] == 0:  # nothing left to begin: the last lane takes this one's place
                lanes -= 1
                episodes[lane], states[lane], steps[lane] = episodes[lanes], states[lanes], steps[lanes]
                totals[lane], weights[lane] = totals[lanes], weights[lanes]
            for_action[lane], for_successor[lane] = rng.random(), rng.random()
        for lane in range(uint64(lanes)):
            actions[lane] = draw(policy, states[lane], for_action[lane])
        for lane in range(uint64(lanes)):
            states[lane], reward, ended = advance(world, states[lane], actions[lane], for_successor[lane])
            totals[lane] += weights[lane] * reward
            weights[lane] *= discount
            steps[lane] += 1
            if ended or steps[lane] == cap:
                returns[episodes[lane]], steps[lane] = totals[lane], 0
                capped += not ended
    return capped
