"""Rewards, defined for every next state so that they reveal nothing about the dynamics."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from itl_gym.core.arrays import Array, assign, frozen, shaped
from itl_gym.core.transitions import Transitions


@dataclass(frozen=True, eq=False)
class Rewards:
    """The reward of a step: `pair[s, a] + arrival[s'] + table[s, a, s']`.

    Attributes:
        pair: `[S, A]`.
        arrival: `[S + 1]`; the last entry is for ending in the hidden sink.
        table: `[S, A, S]`, only for rewards that are not a sum of the two above.
        errors: `[S, A]` standard errors of `pair`, where it was estimated from a log.
    """

    pair: Array
    arrival: Array
    table: Array | None = None
    errors: Array | None = None

    def __post_init__(self) -> None:
        n_states, n_actions = shape = np.shape(self.pair)
        shapes = {
            "pair": shape,
            "arrival": (n_states + 1,),
            "table": (n_states, n_actions, n_states),
            "errors": shape,
        }
        for name, wanted in shapes.items():
            if (part := getattr(self, name)) is not None:
                assign(self, **{name: _finite(shaped(frozen(part), wanted, f"rewards.{name}"))})

    @classmethod
    def of(cls, values: "ArrayLike | Rewards", shape: tuple[int, int]) -> "Rewards":
        """Return rewards from an array `[S]` (by the state acted in), `[S, A]` or `[S, A, S]`."""
        if isinstance(values, Rewards):
            shaped(values.pair, shape, "rewards")
            return values
        n_states = shape[0]
        array = np.asarray(values, dtype=float)
        if array.shape not in ((n_states,), shape, (*shape, n_states)):
            raise ValueError(f"rewards must have shape {shape[:1]}, {shape} or {(*shape, n_states)}, not {array.shape}")
        _finite(array)
        no_arrival = np.zeros(n_states + 1)
        if array.ndim < 3:
            return cls(np.broadcast_to(array.reshape(n_states, -1), shape), no_arrival)
        pair, arrival = array[:, :, 0], array[0, 0] - array[0, 0, 0]
        if all(np.array_equal(array[s], pair[s, :, None] + arrival) for s in range(n_states)):
            return cls(pair, np.append(arrival, 0))
        return cls(np.zeros(shape), no_arrival, array)

    def on_arrival(self, pairs: Array, successors: Array) -> Array:
        """Return the part of the reward that depends on the successor, for pairs numbered `s·A + a`."""
        rewards = self.arrival[successors]
        if self.table is None:
            return rewards
        n_states = len(self.pair)
        listed = self.table.reshape(-1, n_states)[pairs, np.minimum(successors, n_states - 1)]
        return rewards + np.where(successors < n_states, listed, 0)

    def expected(self, transitions: Transitions) -> Array:
        """Return `[S, A]`: the mean reward of each pair under `transitions`."""
        rewards = self.pair + (transitions.expect(self.arrival) if self.arrival.any() else 0)
        if self.table is not None:
            rewards += np.einsum("sat,sat->sa", transitions.to_dense(), self.table)
        return rewards

    def to_dense(self) -> Array:
        """Return `[S, A, S]`."""
        return self.pair[:, :, None] + self.arrival[:-1] + (0 if self.table is None else self.table)


def _finite(values: Array) -> Array:
    if not np.isfinite(values).all():
        at = tuple(np.argwhere(~np.isfinite(values))[0])
        place = ", ".join(f"{axis} {i}" for axis, i in zip(("state", "action", "next state"), at, strict=False))
        raise ValueError(f"the reward of {place} is {values[at]}")
    return values
