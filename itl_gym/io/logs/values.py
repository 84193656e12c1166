"""The dataset and the task that a log's steps amount to."""

from collections.abc import Iterable

import numpy as np

from itl_gym.core import Dataset, Task
from itl_gym.core.arrays import Array
from itl_gym.io.cells import Table
from itl_gym.io.endings import evident_terminals, start_distribution
from itl_gym.io.labels import Parts, joined, look_alikes, look_up, natural_order, renumber, value
from itl_gym.io.limits import check_shape
from itl_gym.io.logs.log import Unfinished
from itl_gym.io.logs.rows import Rows
from itl_gym.io.logs.steps import Steps
from itl_gym.io.logs.weights import repeated, scaled
from itl_gym.io.wording import listing, nearest, plain, quoted


def named_terminals(labels: Iterable[object], rows: Rows, table: Table) -> Array:
    """Return a mask over the log's state labels. A label of several columns is a tuple, or joined by `|`."""
    given = labels if isinstance(labels, Iterable) and not isinstance(labels, str) else [labels]
    names = [joined(label if isinstance(label, tuple | list) else [label]) for label in given]
    known = [joined(label) for label in rows.state_labels]
    positions = look_up(names, known)
    if (positions < 0).any():
        name = names[positions.argmin()]
        if plain(name) in map(plain, table.unused):
            raise ValueError(f"{quoted(name)} is a column, not a state; if it flags endings, name it as `terminated`")
        raise ValueError(
            f"the terminal state {quoted(name)} is not in {table.name}; the nearest are"
            f" {listing(nearest(name, known[:10_000]))}"
        )
    return np.isin(np.arange(len(known)), positions)


def values_of(
    rows: Rows, steps: Steps, named: Array, discount: float, table: Table
) -> tuple[Dataset, Task, Array, Unfinished | None]:
    """Return the dataset, the task, the row behind each transition, and the steps that lack a next state.

    States and actions are numbered in the natural order of labels.
    """
    n_labels = len(rows.state_labels)
    actions = np.zeros(len(rows.states), np.int32) if rows.actions is None else rows.actions
    shown = np.concatenate(
        [rows.states[steps.live], steps.next_states[steps.live], np.flatnonzero(named)], dtype=np.int32
    )
    kept_states, state_labels = _in_order(shown, rows.state_labels)
    kept_actions, action_labels = _in_order(actions[steps.acts], rows.action_labels)
    n_states = len(state_labels)
    check_shape(table.name, n_states, len(action_labels))
    states, actions = (
        renumber(rows.states, kept_states, n_labels),
        renumber(actions, kept_actions, len(rows.action_labels)),
    )
    used, episodes, rest, their_episodes = _picked(rows, steps, table)
    weights = None if rows.weights is None or rows.weighting == "tally" else rows.weights[used]
    dataset = Dataset.from_arrays(
        states[used],
        actions[used],
        renumber(steps.next_states[used], kept_states, n_labels),
        rewards=None if steps.rewards is None else steps.rewards[used],
        episodes=episodes,
        terminated=steps.terminated[used],
        truncated=steps.truncated[used],
        propensities=None if rows.propensities is None else rows.propensities[used],
        weights=scaled(weights, table) if weights is not None and rows.weighting else weights,
    )
    unfinished = None
    if steps.rewards is not None and len(rest):
        unfinished = Unfinished(states[rest], actions[rest], steps.rewards[rest], their_episodes, steps.stages[rest])
    evident = evident_terminals(dataset, n_states) & ~named[kept_states]
    terminal = evident | named[kept_states]
    starts = steps.live & (states >= 0) & ~terminal[states]
    shares = None if rows.weights is None else np.nan_to_num(rows.weights[starts], nan=1)
    coordinates = np.array([[value(part) for part in label] for label in state_labels])
    task = Task(
        n_states,
        len(action_labels),
        discount=discount,
        initial=start_distribution(states[starts], steps.episodes[starts], n_states, shares),
        terminal=terminal,
        state_labels=[joined(label) for label in state_labels],
        action_labels=[joined(label) for label in action_labels],
        coordinates=None if np.isnan(coordinates).any() else coordinates,
    )
    table.notes.extend(_notes(dataset, task, evident))
    for kind, labels in (("states", task.state_labels), ("actions", task.action_labels)):
        if alike := look_alikes(labels or ()):
            note = f"Labels are kept as typed, so {quoted(alike[0])} and {quoted(alike[1])} are different {kind}."
            table.notes.append(note)
            table.cautions.append(f"{note} If they are the same, spell them alike.")
    return dataset, task, used, unfinished


def _picked(rows: Rows, steps: Steps, table: Table) -> tuple[Array, Array, Array, Array]:
    """Return the row and the episode of each transition, and then those of each unfinished step."""
    picked = np.flatnonzero(steps.used | steps.unfinished).astype(np.int32)
    episodes = steps.episodes[picked]
    if rows.weights is not None and rows.weighting == "tally":
        picked, episodes = repeated(picked, episodes.astype(int), rows.weights[picked], table)
    episodes, used = np.cumsum(np.diff(episodes, prepend=-1) != 0, dtype=np.int32) - 1, steps.used[picked]
    is_empty = np.bincount(episodes[used], minlength=episodes[-1] + 1) == 0
    episodes = np.argsort(is_empty, kind="stable").argsort().astype(np.int32)[episodes]
    return picked[used], episodes[used], picked[~used], episodes[~used]


def _in_order(codes: Array, labels: list[Parts]) -> tuple[list[int], list[Parts]]:
    """Return the codes that occur, in the natural order of their labels, and those labels."""
    present = np.flatnonzero(np.bincount(codes + 1)[1:])
    kept = [int(present[i]) for i in natural_order([labels[code] for code in present])]
    return kept, [labels[code] for code in kept]


def _notes(dataset: Dataset, task: Task, evident: Array) -> Iterable[str]:
    def states(mask: Array) -> str:
        return listing([task.state_name(int(state)) for state in np.flatnonzero(mask)])

    if evident.any():
        yield f"Taken as terminal, since every step into them is flagged as an ending: {states(evident)}."
    if not dataset.terminated.any():
        yield "No flag or terminal state marks an ending, so every episode counts as cut off."
    if (unseen := (np.bincount(dataset.states, minlength=task.n_states) == 0) & ~task.terminal).any():
        yield f"No step leaves the state {states(unseen)}. If episodes end there, name it as terminal."
    if len(untried := np.flatnonzero(np.bincount(dataset.actions, minlength=task.n_actions) == 0)):
        yield f"Only dropped rows take the action {listing([task.action_name(int(a)) for a in untried])}."
