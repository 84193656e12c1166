"""Many episodes of one model, stepped together."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from itl_gym.core import FiniteMDP, Policy
from itl_gym.core.alias import draw, draw_each
from itl_gym.core.arrays import Array
from itl_gym.core.compiled import kernel
from itl_gym.envs.rendering import RENDERERS, checked_mode
from itl_gym.envs.simulator import Simulator, advance, simulator
from itl_gym.envs.tabular import TabularEnv, checked_limit, refusal, spaces

_FINISHED = -1


class TabularVectorEnv(VectorEnv):
    """`num_envs` copies of a `TabularEnv`. The step after an episode's last ignores its action and resets."""

    metadata = {**TabularEnv.metadata, "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(
        self,
        mdp: FiniteMDP,
        num_envs: int,
        max_episode_steps: int | None = None,
        *,
        render_mode: str | None = None,
        behaviour: Policy | None = None,
    ) -> None:
        if num_envs < 1:
            raise ValueError(f"num_envs must be at least 1, not {num_envs}")
        self.mdp, self.num_envs, self.behaviour = mdp, num_envs, behaviour
        self.max_episode_steps = checked_limit(max_episode_steps)
        self.render_mode = checked_mode(render_mode)
        self.single_observation_space, self.single_action_space = spaces(mdp.task)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._world = simulator(mdp)
        self._masks = None if mdp.task.allowed.all() else mdp.task.allowed.astype(np.int8)
        self._states, self._steps = np.full(num_envs, -1), np.zeros(num_envs, np.int64)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Array, dict]:
        """Start new episodes: in every copy, or where `options["reset_mask"]` is true."""
        super().reset(seed=seed)
        starts = np.zeros(self.num_envs, np.int64)
        draw_each(self._world.starts, starts, self.np_random.random(self.num_envs), starts)
        chosen = (options or {}).get("reset_mask", slice(None))
        self._states[chosen], self._steps[chosen] = starts[chosen], 0
        return self._states + self.mdp.task.offsets[0], self._info()

    def step(self, actions: Any) -> tuple[Array, Array, Array, Array, dict]:
        task, size = self.mdp.task, self.num_envs
        choices = np.asarray(actions, np.int64) - task.offsets[1]
        if choices.shape != (size,):
            raise ValueError(f"{size} actions are needed, not an array of shape {choices.shape}")
        rewards, ended, cut_off = self.np_random.random(size), np.empty(size, bool), np.empty(size, bool)
        limit = self.max_episode_steps or 0
        refused = _step(self._world, limit, self._states, self._steps, choices, rewards, ended, cut_off)
        if refused >= 0:
            raise refusal(task, self._states[refused], choices[refused])
        return self._states + task.offsets[0], rewards, ended, cut_off, self._info()

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        return tuple(RENDERERS[self.render_mode](self.mdp, state) for state in self._states)

    def _info(self) -> dict[str, Array]:
        if self._masks is None:
            return {}
        return {"action_mask": self._masks[self._states], "_action_mask": np.ones(self.num_envs, bool)}


@kernel
def _step(
    world: Simulator,
    limit: int,
    states: Array,
    steps: Array,
    actions: Array,
    rewards: Array,
    ended: Array,
    cut_off: Array,
) -> int:
    """Step every copy, or none and return the first whose action is refused. `rewards` enters as uniforms."""
    rows = world.successors.indptr
    for i in range(len(states)):
        pair = states[i] * world.n_actions + actions[i]
        if steps[i] != _FINISHED and (
            states[i] < 0 or not 0 <= actions[i] < world.n_actions or rows[pair] == rows[pair + 1]
        ):
            return i
    for i in range(len(states)):
        if steps[i] == _FINISHED:
            states[i] = draw(world.starts, 0, rewards[i])
            rewards[i], ended[i], cut_off[i], steps[i] = 0.0, False, False, 0
        else:
            states[i], rewards[i], ended[i] = advance(world, states[i], actions[i], rewards[i])
            cut_off[i] = steps[i] + 1 == limit
            steps[i] = _FINISHED if ended[i] or cut_off[i] else steps[i] + 1
    return -1
