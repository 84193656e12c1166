"""Whether a log's state holds all that matters, and what to do about the advice and the gain where it does not."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from itl_gym.core.arrays import Array
from itl_gym.offline.checks import Check, StateChecks, context_check, later_effects, outcomes_of
from itl_gym.offline.context.correction import Correction
from itl_gym.offline.context.search import best_context, column_context
from itl_gym.offline.context.steps import Steps
from itl_gym.offline.dependence import indicators
from itl_gym.offline.following import Following
from itl_gym.offline.held_out import action_ratios
from itl_gym.offline.interval import Interval
from itl_gym.offline.panel import Panel
from itl_gym.offline.practice import departs

MAX_STEPS = 60_000
"""A longer log is checked on a random sample of this size."""


class Unexplained(NamedTuple):
    """The check of a policy's later effects, and their size if the checks leave them in doubt; else 0."""

    check: Check
    size: Interval


class Assumptions:
    """The checks of one log, and the models with a context that they call for.

    Attributes:
        context: The model with a hidden context, if the log prefers it or a check has failed.
        columns: The model whose context is the unused columns that failed their check. Those may be causes or results,
            so it can widen an interval or withdraw a change, and no more.
        confounded: Whether those who chose saw something that no context accounts for. Then the log
            cannot say what another policy would do.
        swayed_by: A part of the history that predicts the actions, though not the outcomes.
    """

    def __init__(self, panel: Panel, usual: Following, level: float, rng: np.random.Generator) -> None:
        self._level = level
        self._panel, self._usual = panel.sample(MAX_STEPS, rng), usual
        tests, steps = StateChecks(self._panel, usual.values), Steps(self._panel, usual.values)
        past, (of_columns, names) = tests.of_the_past(), tests.of_columns()
        failed = [check.name for check in past if not check.passed]
        model, is_preferred, sways_outcomes = best_context(steps, failed)
        self.context = Correction(model, rng) if is_preferred or failed else None
        self.columns = Correction(column_context(steps, names), rng) if names else None
        self._outcomes_differ = sways_outcomes or bool(failed)
        self._is_in_doubt = self.confounded = False
        if self.context:
            choices = np.array(indicators(self._panel.dataset.actions))
            expected = self.context.expected(outcomes_of(self._panel, usual.values), choices)
            again = StateChecks(self._panel, usual.values, expected)
            # A context that lasts, or that follows the clock, can be allowed for. One that comes and goes is harder,
            # since a new policy makes histories that the log hardly shows.
            is_fleeting = past[0].strength >= max(check.strength for check in (*past, of_columns)) > 0
            self._is_in_doubt = is_fleeting or not all(check.passed for check in again.of_the_past())
            if tests.confounder and (is_fleeting or again.swayed_by):
                self.confounded, past[0] = True, replace(past[0], sentence=tests.confounder)
        self.swayed_by = None if tests.confounder else tests.swayed_by
        self.checks = (*past, of_columns, context_check(sways_outcomes))

    def revised(self, table: Array, threshold: float) -> Array:
        """Return the table to recommend, given the one that the Markov model supports."""
        if self.confounded:
            return self._usual.table
        changes = self._changes(table)
        if self.context:
            changes = (self.context.best if self._outcomes_differ else self.context.upheld)(changes, threshold)
        if self.columns:
            changes = self.columns.upheld(changes, threshold)
        table = np.where(changes.any(axis=1, keepdims=True), changes, self._usual.table)
        ours = Following(self._usual.model, table)
        if (later := self.unexplained(ours).size.low) < 0:
            gain = ours.value - self._usual.value + (self.context.shift(changes) if self.context else 0)
            return table if gain + later > 0 else self._usual.table
        return table

    def corrected(self, gain: Interval, table: Array) -> Interval:
        """Return a policy's gain in the models with a context, given that in the Markov model."""
        changes = self._changes(table)
        result = self.context.applied(gain, changes) if self.context else gain
        if self.columns:
            other = self.columns.applied(gain, changes)
            result = Interval((result.mean + other.mean) / 2, result.low, result.high, gain.level).spanning(*other)
        return result

    def unexplained(self, ours: Following) -> Unexplained:
        panel = self._panel
        ratios = action_ratios(panel, ours.table, self._usual.table)
        errors = self.context.step_errors if self.context else self._usual.targets(panel)
        check, later = later_effects(panel, ours.step_weights(panel), ratios, errors, self._level)
        return Unexplained(check, later if self._is_in_doubt or not check.passed else Interval(0, 0, 0, self._level))

    def _changes(self, table: Array) -> Array:
        return table * departs(table, self._usual.table, self._panel.task)[:, None]
