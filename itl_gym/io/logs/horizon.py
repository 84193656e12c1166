"""Signs that a log's episodes have a set length."""

import numpy as np

from itl_gym.io.logs.last_rows import CHANCE
from itl_gym.io.logs.rows import Rows
from itl_gym.io.logs.steps import Steps

FEWEST = 10
"""Episodes that must reach the last stage before anything is concluded from them."""


def evident_horizon(rows: Rows, steps: Steps) -> int | None:
    """Return the length at which the log's own flags end every episode, if its states do not explain that.

    Either the last stage has states of its own, or all its steps end, though its states seldom end an episode earlier.
    """
    last = steps.stages[steps.acts].max(initial=0)
    final, earlier = steps.acts & (steps.stages == last), steps.used & (steps.stages < last)
    if not steps.terminated[final & steps.used].all():
        return None
    if last == 0:
        return 1 if steps.terminated[final].all() else None
    if np.sum(final & steps.used) < FEWEST:
        return None
    size = len(rows.state_labels)
    visits, endings = (np.bincount(rows.states[each], minlength=size) for each in (earlier, earlier & steps.terminated))
    states = rows.states[final & (rows.states >= 0)]
    by_chance = np.log((endings[states] + 1) / (visits[states] + 1)).sum()
    is_set = not visits[states].any() or (steps.terminated[final].all() and by_chance < np.log(CHANCE))
    return int(last) + 1 if is_set else None


def equal_length(steps: Steps) -> int | None:
    """Return how many steps the episodes have, if there are many, all as long and none marked as ending."""
    lengths = np.bincount(steps.episodes[steps.acts])
    lengths = lengths[lengths > 0]
    is_equal = len(lengths) >= FEWEST and np.ptp(lengths) == 0 and lengths[0] > 1
    return int(lengths[0]) if is_equal and not steps.terminated.any() else None
