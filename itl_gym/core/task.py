"""What a learner may know about a problem: everything but its dynamics."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from itl_gym.core.arrays import Array, assign, distributions, frozen, indices, shaped
from itl_gym.core.policy import Policy
from itl_gym.core.rewards import Rewards

Criterion = Literal["discounted", "average"]


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Task:
    """A decision problem without its transition probabilities.

    Attributes:
        rewards: Given as `[S]`, `[S, A]` or `[S, A, S]`. None: estimate them from the dataset.
        discount: From 0 to 1. The average criterion ignores it.
        initial: `[S]` start distribution; uniform over non-terminal states by default.
        terminal: `[S]` mask, given as a mask or as state numbers. Entering such a state ends the episode.
        allowed: `[S, A]` mask of the actions that may be taken.
        state_labels, action_labels: Names for tables and messages.
        successors: `[S, A, K]`: the state that each of K outcomes leads to. Outcomes may share a state,
            as "stay" and a bounce off a wall do. S stands for ending the episode; if no pair lists it, any pair may end
            one. None: any state may follow.
        groups: `[S, A]`: pairs in one group share one distribution over the K outcomes.
        coordinates: `[S, D]` positions of the states.
        features: `[S, F]` descriptions of the states.
        offsets: The first observation and first action of the environment, for its policies.
    """

    n_states: int
    n_actions: int
    rewards: Rewards | None
    discount: float
    criterion: Criterion
    initial: Array
    terminal: Array
    allowed: Array
    state_labels: tuple[str, ...] | None
    action_labels: tuple[str, ...] | None
    successors: Array | None
    groups: Array | None
    coordinates: Array | None
    features: Array | None
    offsets: tuple[int, int]

    def __init__(
        self,
        n_states: int,
        n_actions: int,
        rewards: ArrayLike | Rewards | None = None,
        *,
        discount: float = 0.95,
        criterion: Criterion = "discounted",
        initial: ArrayLike | None = None,
        terminal: ArrayLike = (),
        allowed: ArrayLike | None = None,
        state_labels: Sequence[object] | None = None,
        action_labels: Sequence[object] | None = None,
        successors: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        coordinates: ArrayLike | None = None,
        features: ArrayLike | None = None,
        offsets: tuple[int, int] = (0, 0),
    ) -> None:
        if n_states < 1 or n_actions < 1:
            raise ValueError(f"a task needs a state and an action, not {n_states} and {n_actions}")
        if not 0 <= discount <= 1:
            raise ValueError(f"the discount must be from 0 to 1, not {discount}")
        if criterion not in ("discounted", "average"):
            raise ValueError(f"the criterion must be 'discounted' or 'average', not {criterion!r}")
        if groups is not None and successors is None:
            raise ValueError("groups share a distribution over outcomes, so they need successors too")
        shape = (int(n_states), int(n_actions))
        assign(
            self,
            n_states=shape[0],
            n_actions=shape[1],
            rewards=None if rewards is None else Rewards.of(rewards, shape),
            discount=float(discount),
            criterion=criterion,
            terminal=_mask(terminal, n_states),
            state_labels=_labels(state_labels, n_states, "state"),
            action_labels=_labels(action_labels, n_actions, "action"),
            successors=None if successors is None else _successors(successors, shape),
            groups=None if groups is None else shaped(indices(groups, "groups"), shape, "groups"),
            coordinates=_per_state(coordinates, n_states, "coordinates"),
            features=_per_state(features, n_states, "features"),
            offsets=(int(offsets[0]), int(offsets[1])),
        )
        assign(self, initial=self._start(initial), allowed=self._choices(allowed))

    def __repr__(self) -> str:
        criterion = "average reward" if self.criterion == "average" else f"discount {self.discount:g}"
        return f"Task({self.n_states} states, {self.n_actions} actions, {criterion})"

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_states, self.n_actions

    @cached_property
    def active(self) -> Array:
        """`[S, A]` mask of the pairs that have a next state: allowed, and not in a terminal state."""
        return frozen(self.allowed & ~self.terminal[:, None], bool)

    @cached_property
    def lists_endings(self) -> bool:
        """Whether `successors` says which pairs can end an episode outside a terminal state."""
        return self.successors is not None and bool((self.successors == self.n_states).any())

    def replace(self, **changes: Any) -> "Task":
        """Return a copy with some fields changed."""
        return dataclasses.replace(self, **changes)

    def policy(self, choice: ArrayLike) -> Policy:
        """Return the policy for one action per state, `[S]`, or for weights `[S, A]`.

        Forbidden actions lose their weight, and a state with none left is uniform over its allowed actions.
        """
        weights = np.asarray(choice)
        if weights.ndim == 1:
            weights = indices(weights, "the policy's actions", self.n_actions)[:, None] == np.arange(self.n_actions)
        weights = shaped(weights, self.shape, "the policy") * self.allowed
        if (bad := weights < 0).any():
            raise ValueError(f"the policy gives {self.place(int(bad.argmax()))} the weight {weights[bad][0]:g}")
        weights = np.where(weights.any(axis=1, keepdims=True), weights, self.allowed)
        return Policy(weights / weights.sum(axis=1, keepdims=True), self.offsets)

    def table(self, policy: Policy | ArrayLike) -> Array:
        """Return a policy's `[S, A]` probabilities, or raise if it does not fit this task."""
        table = (policy if isinstance(policy, Policy) else Policy(np.asarray(policy))).probabilities
        forbidden = (shaped(table, self.shape, "the policy") > 0) & ~self.allowed
        if forbidden.any():
            raise ValueError(f"the policy takes a forbidden action: {self.place(int(forbidden.argmax()))}")
        return table

    def state_name(self, state: int) -> str:
        return self.state_labels[state] if self.state_labels else str(state)

    def action_name(self, action: int) -> str:
        return self.action_labels[action] if self.action_labels else str(action)

    def place(self, pair: int) -> str:
        """Name the pair numbered `s·A + a` for a message."""
        state, action = divmod(int(pair), self.n_actions)
        return f"state {self.state_name(state)}, action {self.action_name(action)}"

    def _start(self, initial: ArrayLike | None) -> Array:
        if self.terminal.all():
            raise ValueError("every state is terminal")
        if initial is None:
            return frozen(~self.terminal / np.sum(~self.terminal))
        start = shaped(np.asarray(initial, dtype=float), (self.n_states,), "initial")
        if (ended := self.terminal & (start > 0)).any():
            raise ValueError(f"episodes cannot start in the terminal state {self.state_name(int(ended.argmax()))}")
        return distributions(start[None], lambda _: "the start distribution")[0]

    def _choices(self, allowed: ArrayLike | None) -> Array:
        mask = np.ones(self.shape, bool) if allowed is None else np.asarray(allowed, dtype=bool)
        mask = shaped(mask, self.shape, "allowed") | self.terminal[:, None]
        if (stuck := ~mask.any(axis=1)).any():
            raise ValueError(f"state {self.state_name(int(stuck.argmax()))} is not terminal but allows no action")
        return frozen(mask, bool)


def _mask(states: Any, n_states: int) -> Array:
    array = np.asarray(list(states) if isinstance(states, set | frozenset) else states)
    if array.dtype != bool:
        array = np.isin(np.arange(n_states), indices(array, "terminal", n_states))
    return shaped(frozen(array, bool), (n_states,), "terminal")


def _labels(labels: Sequence[object] | None, size: int, kind: str) -> tuple[str, ...] | None:
    if labels is None:
        return None
    names = tuple(map(str, labels))
    if len(names) != size or len(set(names)) != size:
        raise ValueError(f"{size} different {kind} labels are needed, not {len(set(names))} in a list of {len(names)}")
    return names


def _successors(successors: ArrayLike, shape: tuple[int, int]) -> Array:
    array = indices(successors, "successors", shape[0] + 1)
    if array.ndim != 3 or array.shape[:2] != shape or not array.size:
        raise ValueError(f"successors must have shape ({shape[0]}, {shape[1]}, outcomes), not {array.shape}")
    return array


def _per_state(values: ArrayLike | None, n_states: int, name: str) -> Array | None:
    if values is None:
        return None
    array = frozen(values)
    if array.ndim not in (1, 2) or len(array) != n_states or not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, with one row for each of {n_states} states")
    return array.reshape(n_states, -1)
