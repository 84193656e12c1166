"""Many small models at once."""

import numpy as np
from numpy.typing import ArrayLike

from itl_gym.core import Transitions
from itl_gym.core.arrays import Array
from itl_gym.core.compiled import kernel
from itl_gym.planning.bellman import Model, Plan, kernel_model, new_plan
from itl_gym.planning.elimination import Band, new_band, policy_iteration


def solve_batch(
    transitions: ArrayLike, rewards: ArrayLike, *, discount: float, allowed: ArrayLike | None = None
) -> Array:
    """Return the optimal Q-values `[N, S, A]` of N dense models; -inf for forbidden actions.

    Args:
        transitions: `[N, S, A, S]`. Rows are trusted to be distributions. To end episodes in a state, make
            it absorbing with no reward.
        rewards: `[S, A]` or `[N, S, A]`.
        discount: Below 1.
        allowed: `[S, A]` mask.
    """
    dense = np.require(transitions, float, ["C", "W"])
    if dense.ndim != 4 or dense.shape[1] != dense.shape[3] or not dense.size:
        raise ValueError(f"transitions must have shape [N, S, A, S], not {dense.shape}")
    if not 0 <= discount < 1:
        raise ValueError(f"a batch needs a discount from 0 to below 1, not {discount}")
    n_models, n_states, n_actions, _ = dense.shape
    mask = np.broadcast_to(np.asarray(True if allowed is None else allowed, bool), (n_states, n_actions))
    if (stuck := ~mask.any(axis=1)).any():
        raise ValueError(f"state {stuck.argmax()} allows no action")
    if np.shape(rewards) not in (mask.shape, dense.shape[:3]):
        raise ValueError(f"rewards must have shape {mask.shape} or {dense.shape[:3]}, not {np.shape(rewards)}")
    q = np.array(np.broadcast_to(rewards, dense.shape[:3]), float, order="C")
    layout = Transitions.from_sparse(np.ones((n_states * n_actions, n_states)), n_states, n_actions)
    model = kernel_model(layout, q[0], mask, discount)
    solve_each(model, dense.reshape(n_models, -1), q, new_plan(model), new_band(n_states, n_states - 1))
    if allowed is not None:
        q[:, ~mask] = -np.inf
    return q


@kernel
def solve_each(layout: Model, data: Array, q: Array, plan: Plan, band: Band) -> None:
    """Solve models that share a layout, given their `data` by row. `q` holds rewards, then Q-values."""
    n_states, n_actions = layout.allowed.shape
    for i in range(len(data)):
        model = Model(layout.indptr, layout.indices, data[i], q[i], layout.allowed, layout.discount)
        policy_iteration(model, plan, band)
        for state in range(n_states):
            for action in range(n_actions):
                q[i, state, action] = plan.q[state, action]
