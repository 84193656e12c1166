"""The one environment class."""

from array import array
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Discrete

from itl_gym.core import FiniteMDP, Policy, Task
from itl_gym.core.alias import draw
from itl_gym.core.arrays import Array
from itl_gym.envs.rendering import RENDERERS, checked_mode
from itl_gym.envs.simulator import advance, simulator


class TabularEnv(gym.Env):
    """Any model, true or learned, as an environment.

    Where the task forbids some actions, `info["action_mask"]` lists those allowed, and others raise.

    Attributes:
        mdp: The model.
        max_episode_steps: Episodes are cut off after this many steps.
        behaviour: The policy that is followed in practice, where the domain has one.
    """

    metadata = {"render_modes": list(RENDERERS), "render_fps": 8}  # noqa: RUF012

    def __init__(
        self,
        mdp: FiniteMDP,
        max_episode_steps: int | None = None,
        *,
        render_mode: str | None = None,
        behaviour: Policy | None = None,
    ) -> None:
        self.mdp, self.behaviour = mdp, behaviour
        self.max_episode_steps = checked_limit(max_episode_steps)
        self.render_mode = checked_mode(render_mode)
        self.observation_space, self.action_space = spaces(mdp.task)
        self._world = _plain(simulator(mdp))
        self._choices = _plain(mdp.task.active.ravel())
        self._masked = not mdp.task.allowed.all()
        self._state, self._steps = -1, 0

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[int, dict]:
        """Start an episode, in the observation `options["state"]` if that is given."""
        super().reset(seed=seed)
        offset = self.mdp.task.offsets[0]
        if options and "state" in options:
            if options["state"] not in self.observation_space:
                raise ValueError(f"{options['state']!r} is not in {self.observation_space}")
            self._state = int(options["state"]) - offset
        else:
            self._state = draw(self._world[0], 0, self.np_random.random())
        self._steps = 0
        return self._state + offset, self._info()

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict]:
        task, state = self.mdp.task, self._state
        choice = int(action) - task.offsets[1]
        if state < 0 or not 0 <= choice < task.n_actions or not self._choices[state * task.n_actions + choice]:
            raise refusal(task, state, choice)
        self._state, reward, ended = advance(self._world, state, choice, self.np_random.random())
        self._steps += 1
        cut_off = self._steps == self.max_episode_steps
        return self._state + task.offsets[0], reward, bool(ended), cut_off, self._info()

    def render(self) -> Any:
        return RENDERERS[self.render_mode](self.mdp, self._state) if self.render_mode else None

    def _info(self) -> dict[str, Array]:
        return {"action_mask": self.mdp.task.allowed[self._state].astype(np.int8)} if self._masked else {}


def spaces(task: Task) -> tuple[Discrete, Discrete]:
    """Return a task's observation and action spaces."""
    return Discrete(task.n_states, start=task.offsets[0]), Discrete(task.n_actions, start=task.offsets[1])


def checked_limit(max_episode_steps: int | None) -> int | None:
    if max_episode_steps is not None and max_episode_steps < 1:
        raise ValueError(f"max_episode_steps must be at least 1, not {max_episode_steps}")
    return max_episode_steps


def refusal(task: Task, state: int, action: int) -> Exception:
    """Return the reason why an action cannot be taken."""
    if state < 0 or task.terminal[state]:
        return gym.error.ResetNeeded("no episode is under way; call reset() first")
    if not 0 <= action < task.n_actions:
        return ValueError(f"action {action + task.offsets[1]} is not in {spaces(task)[1]}")
    return ValueError(f"forbidden action: {task.place(state * task.n_actions + action)}")


def _plain(tables: Any) -> Any:
    """Return tables as the standard library's arrays, which Python indexes several times faster."""
    if isinstance(tables, np.ndarray):
        return array("b" if tables.dtype == bool else tables.dtype.char, tables.tobytes())
    return tuple(map(_plain, tables)) if isinstance(tables, tuple) else tables
