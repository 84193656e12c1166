"""A log's steps, numbered for the tables of a context model."""

import numpy as np

from itl_gym.core.arrays import Array
from itl_gym.offline.context.tables import combined
from itl_gym.offline.panel import Panel


class Steps:
    """The distinct choices, outcomes and moves of a log.

    An outcome is a pair, a next state and a band of the reward. A move is what the next context may depend on: the
    action, the kind of outcome and the next state, or else the state in which a run of steps starts.

    Attributes:
        choice_of, outcome_of, move_into: The numbers for each step.
        choices: The pair of each choice.
        pairs, successors, rewards, bands, kinds, moves: For each outcome. Its kind says whether the next state was
            worth less than expected, about as much or more, and whether the state stayed or the episode ended.
        start_moves: `[S]`: the move that starts a run in each state.
    """

    def __init__(self, panel: Panel, values: Array) -> None:
        self.panel, self.values, task, states = panel, values, panel.task, panel.dataset.states
        surprises = panel.residuals(values[panel.successors])
        kinds = np.digitize(surprises, np.array([-0.25, 0.25]) * (surprises.std() or 1))
        kinds += 3 * (panel.successors == states) + 6 * panel.ended
        luck = panel.residuals(panel.rewards)
        # Equal widths keep rare extremes apart, and equal shares divide the common values finely.
        edges = np.append(np.quantile(luck, np.arange(1, 7) / 7), np.linspace(luck.min(), luck.max(), 7)[1:-1])
        bands = np.searchsorted(np.unique(edges), luck)

        self.choices, self.choice_of = np.unique(panel.pairs, return_inverse=True)
        self.outcome_of = combined(panel.pairs, panel.successors, bands)
        _, first, self.counts = np.unique(self.outcome_of, return_index=True, return_counts=True)
        self.pairs, self.successors, self.bands, self.kinds = (
            each[first] for each in (panel.pairs, panel.successors, bands, kinds)
        )
        self.rewards, self.lucky = np.bincount(self.outcome_of, panel.rewards) / self.counts, luck[first] > 0

        everywhere = np.arange(task.n_states)
        labels = (
            np.append(self.pairs % task.n_actions, np.full(task.n_states, task.n_actions)),
            np.append(self.kinds, np.full(task.n_states, 9)),
            np.append(self.successors, everywhere),
        )
        moves = combined(*labels)
        self.moves, self.start_moves = moves[: len(first)], moves[len(first) :]
        self.move_actions, self.move_kinds, self.move_states = (
            label[np.unique(moves, return_index=True)[1]] for label in labels
        )
        self.move_into = np.where(panel.follows, np.roll(self.moves[self.outcome_of], 1), self.start_moves[states])
