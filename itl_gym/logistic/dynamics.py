"""Next states as the options of a conditional logit (Xu et al. 2020, equation 1)."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from itl_gym.core import Task, Transitions
from itl_gym.core.arrays import Array
from itl_gym.inference.frequencies import normalised, possible_successors
from itl_gym.logistic.features import (
    crossed,
    given_features,
    in_steps,
    in_unit_range,
    indicators,
    move_features,
    state_geometry,
)
from itl_gym.logistic.logit import Choices, check_size

NEIGHBOURS = 9
COMMON_SUCCESSORS = 3

Assemble: TypeAlias = Callable[[Array], Transitions]


def transition_choices(
    counts: Any, task: Task, features: Any = None, *, bounce: bool = True
) -> tuple[Choices, Assemble]:
    """Return the logged steps as choices, and a function from the options' probabilities to the transitions.

    `features` are a user's own, `[S, A, K, N]`, over the task's K outcomes or else over all S states. Without
    `bounce`, a step that several outcomes explain counts as the one that most often stays put.
    """
    check_size(pairs=task.active.size)
    if (task.successors is None or task.lists_endings) and features is None:
        return _open_choices(counts, task)
    n_outcomes = task.n_states if task.successors is None else task.successors.shape[2]
    check_size(options=task.active.size * n_outcomes)
    pairs = np.flatnonzero(task.active)
    everywhere = np.broadcast_to(np.arange(task.n_states), (*task.shape, task.n_states))
    landings = (everywhere if task.successors is None else task.successors)[task.active]
    records = _records(landings, pairs // task.n_actions)

    menus = examples = np.arange(len(pairs))
    if features is not None:
        table = given_features(features, (*task.shape, n_outcomes), "transition_features")
        table = table[(pairs[:, None] * n_outcomes + np.arange(n_outcomes)).ravel()]
    elif task.groups is None:
        table = _pair_features(task, landings, records)
    else:  # pairs of one group that bounce alike share a menu, so the fit does not grow with the grid
        groups = np.unique(task.groups[task.active], return_inverse=True)[1]
        _, examples, menus = np.unique(np.c_[groups, records], axis=0, return_index=True, return_inverse=True)
        table = _outcome_features(task, landings, groups, examples)
    if possible_successors(counts, task)[-1]:
        table = _with_sink(table, pairs[examples], n_outcomes, task.n_actions)
        landings = np.c_[landings, np.full(len(pairs), task.n_states)]
        records = np.c_[records, np.full(len(pairs), n_outcomes)]

    width = landings.shape[1]
    options, rows = menus[:, None] * width + np.arange(width), np.repeat(pairs, width)
    seen = counts[rows, landings.ravel()] * (records == np.arange(width)).ravel()
    choices = Choices.of(
        table,
        np.repeat(np.arange(len(examples)), width),
        np.bincount(options.ravel(), seen),
        recorded_as=(options[examples, :1] + records[examples]).ravel() if bounce else None,
    )

    def assemble(chances: Array) -> Transitions:
        matrix = sparse.coo_array((chances[options].ravel(), (rows, landings.ravel())), shape=counts.shape)
        return Transitions.from_sparse(matrix, *task.shape)

    return choices, assemble


def _records(landings: Array, states: Array) -> Array:
    """Return `[pairs, K]`: of the outcomes that land where each one does, the one that most often stays put."""
    order = np.argsort(-(landings == states[:, None]).sum(axis=0), kind="stable")
    keys = np.arange(len(landings))[:, None] * (landings.max() + 1) + landings
    distinct, first = np.unique(keys[:, order], return_index=True)
    return order[first % len(order)][np.searchsorted(distinct, keys)]


def _outcome_features(task: Task, landings: Array, groups: Array, pairs: Array) -> Any:
    """Return features by group and outcome: ψ of section 6.2 if each outcome is one step on a grid, else indicators."""
    width = landings.shape[1]
    kinds = (groups[pairs, None] * width + np.arange(width)).ravel()
    if task.coordinates is not None:
        places = in_steps(task.coordinates)
        steps = (places[landings] - places[np.nonzero(task.active)[0], None]).round(6)
        moving, outcomes = np.nonzero(steps.any(axis=2))
        moves = np.zeros((groups.max() + 1, *steps.shape[1:]))
        moves[groups[moving], outcomes] = steps[moving, outcomes]  # so a bounce keeps the move that it tried
        flat = moves.reshape(-1, moves.shape[2])
        distinct = len(np.unique(np.c_[np.arange(len(flat)) // width, flat], axis=0)) == len(flat)
        if distinct and np.abs(flat).max() <= 1 and (moves[groups[moving], outcomes] == steps[moving, outcomes]).all():
            return crossed(kinds // width, move_features(flat), kinds)
    return indicators(kinds)


def _pair_features(task: Task, landings: Array, records: Array) -> Any:
    """Return features for declared outcomes without groups: shared by action, by state, and each pair's own."""
    (states, actions), width = np.nonzero(task.active), landings.shape[1]
    shared = _outcome_features(task, landings, actions, np.arange(len(actions)))
    own = (np.arange(len(states))[:, None] * width + records).ravel()
    states, actions, ends = np.repeat(states, width), np.repeat(actions, width), landings.ravel()
    blocks = [shared, indicators(states * task.n_states + ends), indicators(own)]
    if task.features is not None:
        blocks += [crossed(actions, sparse.csr_array(in_unit_range(task.features)), ends)]
    return sparse.hstack(blocks, format="csr")


def _with_sink(table: Any, pairs: Array, width: int, n_actions: int) -> Any:
    """Return the features with one more option after each menu's `width`: ending the episode."""
    sink = sparse.hstack([indicators(pairs % n_actions), indicators(pairs)])
    order = np.c_[np.arange(table.shape[0]).reshape(-1, width), table.shape[0] + np.arange(len(pairs))]
    return sparse.block_diag([table, sink], format="csr")[order.ravel()]


def _open_choices(counts: Any, task: Task) -> tuple[Choices, Assemble]:
    """Return the choices where any state may follow.

    A pair's menu lists the successors that have features: those seen from its state, its neighbours, and the
    commonest overall. The others all score 0, so one option stands for them and the model stays sparse.
    """
    possible, width = possible_successors(counts, task), task.n_states + 1
    logged, arrivals = counts.tocoo(), counts.sum(axis=0)
    common = np.argsort(-arrivals, kind="stable")[: min(COMMON_SUCCESSORS, np.count_nonzero(arrivals))]
    origins, points = np.arange(task.n_states)[:, None], state_geometry(task)
    nearby = origins if points is None else KDTree(points).query(points, range(1, min(NEIGHBOURS, len(points)) + 1))[1]
    seen, near = logged.row.astype(np.int64) // task.n_actions * width + logged.col, (origins * width + nearby).ravel()
    links = np.unique(np.concatenate([seen, near, (origins * width + common).ravel()]))
    unlisted = possible.sum() - np.bincount(links // width)
    others = np.flatnonzero(unlisted)  # their option is the extra column, `width`
    cells = np.r_[links // width, others], np.r_[links % width, np.full(len(others), width)]
    lists = sparse.csr_array((np.ones(len(cells[0]), bool), cells), shape=(task.n_states, width + 1))
    check_size(options=np.diff(lists.indptr) @ task.active.sum(axis=1))

    pairs = np.flatnonzero(task.active)
    menus, ends = lists[pairs // task.n_actions].nonzero()
    rows, listed = pairs[menus], ends < width
    states, actions = np.divmod(rows, task.n_actions)
    keys = np.where(listed, states * width + ends, -1)
    observed = counts[rows, ends * listed] * listed
    blocks = [
        indicators(actions, ends == states),
        indicators(ends, np.isin(ends, common)),
        indicators(actions * width + ends, np.isin(ends, common)),
        indicators(keys, np.isin(keys, seen)),
        indicators(np.arange(len(rows)), observed > 0),
    ]
    if points is not None:
        close = np.isin(keys, near)
        blocks += [_neighbour_features(task, states, actions, ends, close), indicators(actions, close)]
    sizes = np.where(listed, 1, unlisted[states])

    def assemble(chances: Array) -> Transitions:
        # The chance of an unlisted successor goes to all through one base, so no listed one can have less.
        floor = np.bincount(rows, np.where(listed, 0, chances / sizes), counts.shape[0])
        extra = np.where(listed, np.maximum(chances - floor[rows], 0), floor[rows] * possible.sum())
        matrix = normalised(sparse.csr_array((extra, (rows, ends)), shape=(counts.shape[0], width + 1)))
        return Transitions.from_parts(matrix[:, :-1], matrix[:, -1:], possible[None] / possible.sum())

    return Choices.of(sparse.hstack(blocks, format="csr"), menus, observed, sizes=sizes), assemble


def _neighbour_features(task: Task, states: Array, actions: Array, ends: Array, close: Array) -> Any:
    """Return, by action and for the options in the mask `close`, the step's ψ and its change in the features."""
    (origins, targets), rows = np.unique(np.c_[states, ends][close].T, axis=1, return_inverse=True)
    blocks = []
    if task.coordinates is not None:
        places = in_steps(task.coordinates)
        blocks += [move_features(places[targets] - places[origins])]
    if task.features is not None:
        described = sparse.csr_array(in_unit_range(task.features))
        changes = described[targets] - described[origins]
        blocks += [changes, abs(changes)]
    table = crossed(actions[close], sparse.hstack(blocks, format="csr"), rows)
    return indicators(np.arange(len(close)), close) @ table
