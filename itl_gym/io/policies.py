"""A user's own policy, from a table in the labels of a task."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from itl_gym.core import Policy, Task
from itl_gym.io.cells import numbers
from itl_gym.io.formats import Source
from itl_gym.io.keyed import read_keyed
from itl_gym.io.table import Request
from itl_gym.io.wording import listing, quoted

ROUNDING = 0.011
"""How far from 1 a state's probabilities may sum, so that three times 0.33 passes."""


def read_policy(
    source: Source,
    task: Task,
    *,
    default: Policy | ArrayLike | None = None,
    state: str | Sequence[str] = "state",
    action: str = "action",
    skip_unknown: bool = False,
    encoding: str | None = None,
    decimal: str | None = None,
) -> Policy:
    """Return the policy in a table of `state`, `action` and, unless it is deterministic, `probability`.

    Args:
        default: `[S, A]` probabilities for the states that the table leaves out.
        state, action: The log's names for these columns, which the table may use too.
        skip_unknown: Skip states that the task lacks even if others are left out, as a misspelling would be.
    """
    request = Request(optional=["probability"], numeric=["probability"], encoding=encoding, decimal=decimal)
    columns = {"state": [state] if isinstance(state, str) else state, "action": [action]}
    keyed = read_keyed(source, task, request, "the policy table", columns)
    keyed.require("state", "action")
    table, states, actions = keyed.table, keyed.keys["state"], keyed.keys["action"]
    chances = np.ones(len(table))
    if "probability" in table:
        chances = numbers(table, "probability")
        table.check("probability", ~((chances >= 0) & (chances <= 1 + ROUNDING)), "is not from 0 to 1")
    keyed.check_single(chances, "probabilities")

    matters = (states >= 0) & ~task.terminal[states]
    taken = matters & (chances > 0)
    column = action if action in table else "action"
    table.check(column, taken & (actions < 0), "is not an action in the log")
    table.check(column, taken & ~task.allowed[states, actions], "is not allowed in that state")
    weights = np.zeros(task.shape)
    weights[states[taken], actions[taken]] = chances[taken]

    listed = np.isin(np.arange(task.n_states), states[matters])
    if (wrong := listed & (np.abs(weights.sum(axis=1) - 1) > ROUNDING)).any():
        name, total = quoted(task.state_name(int(wrong.argmax()))), weights[wrong.argmax()].sum()
        if "probability" not in table:
            raise ValueError(f"{table.name} has {total:g} actions for state {name}, but no column 'probability'")
        raise ValueError(f"the probabilities of state {name} in {table.name} sum to {total:g}, not 1")
    if (left_out := ~listed & ~task.terminal).any():
        names = listing([task.state_name(int(s)) for s in np.flatnonzero(left_out)], 3)
        problem = f"{table.name} has no action for state {names}"
        if keyed.unknown["state"] and not skip_unknown:
            raise ValueError(f"{problem}, and names {listing(keyed.unknown['state'], 3)}, which the log lacks")
        if default is None:
            raise ValueError(problem)
        weights[left_out] = task.table(default)[left_out]
    return task.policy(weights)
