"""A user's own policy, from a saved file or a table in the labels of a task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from itl_gym.core import Policy, Task
from itl_gym.core.arrays import Array
from itl_gym.io.cells import numbers
from itl_gym.io.header import Request
from itl_gym.io.keyed import read_keyed
from itl_gym.io.saved import is_saved, load_policy
from itl_gym.io.tables import Source
from itl_gym.io.wording import labels_of, listing, quoted

ROUNDING = 0.011
"""How far from 1 a state's probabilities may sum, so that three times 0.33 passes."""


@dataclass(frozen=True, eq=False)
class PartialPolicy:
    """A policy that may leave some states out.

    Attributes:
        name: What messages call its source.
        weights: `[S, A]`; all 0 in the states left out.
        unknown: The states that it names and the task lacks.
        origin: `fit`'s note of how it was chosen, if it has one.
    """

    name: str
    task: Task
    weights: Array
    unknown: list[str]
    origin: str | None = None

    @property
    def left_out(self) -> list[str]:
        names = labels_of(self.task)[0]
        return [names[state] for state in np.flatnonzero(~self.weights.any(axis=1) & ~self.task.terminal)]

    def completed(self, default: Policy | ArrayLike | None) -> Policy:
        """Return the whole policy, with the rows of `default` in the states left out."""
        if default is None and self.left_out:
            raise ValueError(f"{self.name} has no action for state {listing(self.left_out, 3)}")
        given = self.weights.any(axis=1) | self.task.terminal
        return self.task.policy(
            np.where(given[:, None], self.weights, 0 if default is None else self.task.table(default))
        )


def read_policy(
    source: Source,
    task: Task,
    *,
    default: Policy | ArrayLike | None = None,
    state: str | Sequence[str] = "state",
    action: str | Sequence[str] = "action",
    skip_unknown: bool = False,
    encoding: str | None = None,
    decimal: str | None = None,
) -> Policy:
    """Return a saved policy, or that in a table of `state`, `action` and, unless deterministic, `probability`.

    Args:
        default: `[S, A]` probabilities for the states that the table leaves out.
        state, action: The log's names for these columns, which the table may use too.
        skip_unknown: Skip states that the task lacks even if others are left out, as a misspelling would be.
    """
    partial = read_partial_policy(source, task, state=state, action=action, encoding=encoding, decimal=decimal)
    if partial.left_out and partial.unknown and not skip_unknown:
        raise ValueError(
            f"{partial.name} has no action for state {listing(partial.left_out, 3)}, and names"
            f" {listing(partial.unknown, 3)}, which the log lacks"
        )
    return partial.completed(default)


def read_partial_policy(
    source: Source | Policy | Mapping,
    task: Task,
    *,
    state: str | Sequence[str] = "state",
    action: str | Sequence[str] = "action",
    encoding: str | None = None,
    decimal: str | None = None,
    owner: str = "the log",
    staged: Task | None = None,
) -> PartialPolicy:
    """Return what a source says of a task's states. A policy without labels must be in the task's numbering.

    `staged` is the same task with states labelled `state|stage`. A source that tells stages apart is read for that.
    """
    name, origin = "the policy" if isinstance(source, Policy) else "the policy table", None
    if isinstance(source, Mapping):
        source = pd.DataFrame(source.items(), columns=["state", "action"])
    if is_saved(source):
        name, (policy, labels, origin) = str(source), load_policy(source)
        source = policy if labels is None else _as_table(policy, *labels)
        if staged and labels and (set(labels[0]) - set(labels_of(task)[0])) & set(labels_of(staged)[0]):
            task = staged
    if isinstance(source, Policy):
        task = staged if staged and source.probabilities.shape == staged.shape else task
        try:
            return PartialPolicy(name, task, task.table(source), [], origin)
        except ValueError as error:
            raise ValueError(f"{name} does not fit {owner}: {error}") from error

    request = Request(optional=["probability", "origin"], encoding=encoding, decimal=decimal)
    columns = {
        key: [names] if isinstance(names, str) else names for key, names in (("state", state), ("action", action))
    }
    keyed = read_keyed(source, task, request, name, columns, keys_first=True, owner=owner, staged=staged)
    task = keyed.task
    keyed.require("state", "action")
    table, states, actions = keyed.table, keyed.keys["state"], keyed.keys["action"]
    if "origin" in table:
        origin = str(table.frame["origin"].iloc[0])
    chances = np.ones(len(table))
    if "probability" in table:
        chances = numbers(table, "probability")
        table.check("probability", ~((chances >= 0) & (chances <= 1 + ROUNDING)), "is not from 0 to 1")
    keyed.check_single(chances, "probabilities")

    matters = (states >= 0) & ~task.terminal[states]
    taken = matters & (chances > 0)
    column = "action" if "action" in table else columns["action"][0]
    table.check(column, taken & (actions < 0), f"is not an action in {owner}")
    table.check(column, taken & ~task.allowed[states, actions], "is not allowed in that state")
    weights = np.zeros(task.shape)
    weights[states[taken], actions[taken]] = chances[taken]

    listed = np.isin(np.arange(task.n_states), states[matters])
    if (wrong := listed & (np.abs(weights.sum(axis=1) - 1) > ROUNDING)).any():
        name, total = quoted(labels_of(task)[0][wrong.argmax()]), weights[wrong.argmax()].sum()
        if "probability" not in table:
            raise ValueError(f"{table.name} has {total:g} actions for state {name}, but no column 'probability'")
        raise ValueError(f"the probabilities of state {name} in {table.name} sum to {total:g}, not 1")
    return PartialPolicy(table.name, task, weights, keyed.unknown["state"], origin)


def _as_table(policy: Policy, state_labels: list[str], action_labels: list[str]) -> pd.DataFrame:
    states, actions = np.nonzero(policy.probabilities)
    return pd.DataFrame(
        {
            "state": pd.Index(state_labels)[states],
            "action": pd.Index(action_labels)[actions],
            "probability": policy.probabilities[states, actions],
        }
    )
