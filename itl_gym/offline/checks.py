"""Checks that a log's state holds all that matters. Each asks whether something else still predicts the outcomes."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import log_ndtr, ndtri, stdtrit

from itl_gym.core.arrays import Array
from itl_gym.offline import predictors
from itl_gym.offline.dependence import Dependence, Finding, indicators, strongest
from itl_gym.offline.following import Following
from itl_gym.offline.interval import Interval
from itl_gym.offline.panel import Panel, earlier_sum

FALSE_ALARMS = 0.05
"""How often any check fails on a log whose state does hold all that matters, at most."""
HISTORY, STEP, CALENDAR, UNIT, COLUMNS = "history", "step", "calendar", "unit", "unused columns"
LATER, RETURN, CONTEXT = "later effects", "logged return", "hidden context"
LOG_BAR = np.log(FALSE_ALARMS / 7)
"""The seven tests share the false alarms equally. The eighth check compares two models, by a stricter standard."""

_SUBJECTS = {
    HISTORY: "earlier actions, states or outcomes",
    STEP: "the step of the episode",
    CALENDAR: "the calendar",
    UNIT: "which unit or episode a step belongs to",
}
_REMEDIES = {
    HISTORY: "the state leaves out some of the history. Make a column of it, and add that with --state; if the state"
    " is a band, use finer ones",
    STEP: "there is a trend over time, or a set length. Give --horizon if episodes have one, or add a column of the"
    " phase or age with --state",
    CALENDAR: "there is a trend or a season. Add a column of the period with --state, or fit only the recent rows",
    UNIT: "units differ in a way that the state leaves out. Add a column that tells them apart, such as their type or"
    " site, with --state",
}


@dataclass(frozen=True)
class Check:
    """One check of the assumptions: its name, whether the log passed, and a sentence.

    Attributes:
        strength: Minus the log of its p-value. Of several that fail, the strongest names the likeliest cause.
    """

    name: str
    passed: bool
    sentence: str
    strength: float = field(default=0.0, repr=False)

    def __str__(self) -> str:
        return self.sentence


def outcomes_of(panel: Panel, values: Array) -> Array:
    """Return `[4, steps]`: the reward, the next state's value, and flags for staying put and for ending."""
    return np.array([panel.rewards, values[panel.successors], panel.successors == panel.dataset.states, panel.ended])


class StateChecks:
    """The tests of one log.

    Args:
        values: `[S + 1]`: those of current practice.
        expected: What a richer model than the state's expects of `outcomes_of` and of the `indicators` of the actions,
            so that only the rest is tested.
    """

    def __init__(self, panel: Panel, values: Array, expected: tuple[Array | float, Array | float] = (0, 0)) -> None:
        self._panel, self._values = panel, values
        self._outcomes = Dependence(outcomes_of(panel, values) - expected[0], panel.pairs)
        self._choices = Dependence(np.array(indicators(panel.dataset.actions)) - expected[1], panel.dataset.states)

    def of_the_past(self) -> list[Check]:
        """Return the checks against the history, the step, the calendar and the unit."""
        panel, outcomes = self._panel, self._outcomes
        tried = {
            STEP: predictors.clock(_SUBJECTS[STEP], 1.0 * panel.stages, outcomes),
            CALENDAR: [] if panel.times is None else predictors.clock("the time", panel.times, outcomes),
            UNIT: predictors.unit(panel, outcomes, self._choices),
        }
        others = (outcomes.test(each(panel)) for each in (predictors.delays, predictors.repetition))
        history = _check(HISTORY, strongest([strongest(self._history[0]), *others]))
        if history.passed and self.confounder:
            history = Check(HISTORY, False, self.confounder, -LOG_BAR)
        return [history, *(_check(name, outcomes.test(each)) for name, each in tried.items())]

    @property
    def swayed_by(self) -> str | None:
        """The part of the history that predicts the actions, if any does."""
        found = strongest(self._history[1])
        return found.predictor if found.log_p < LOG_BAR else None

    @cached_property
    def confounder(self) -> str | None:
        """A sentence, if some of the history predicts both the action and the outcome.

        An action tells much of what its chooser saw, which leaves little for the history to predict of the outcome.
        So once a predictor has clearly swayed the actions, weaker evidence on the outcomes is enough.
        """
        bar = LOG_BAR - np.log(len(self._history[1]))
        found = strongest(outcome for outcome, choice in zip(*self._history, strict=True) if choice.log_p < bar)
        if found.log_p >= np.log(FALSE_ALARMS):
            return None
        return (
            f"Both actions and outcomes depend on {found.predictor}, so those who chose saw something that the state"
            " leaves out. Record it, or a more exact state, and add that with --state."
        )

    @cached_property
    def _history(self) -> list[list[Finding]]:
        """What each part of the history says of the outcomes, and then of the actions."""
        tried = list(predictors.history(self._panel, self._outcomes, self._values))
        return [each.findings(tried) for each in (self._outcomes, self._choices)]

    def of_columns(self) -> tuple[Check, list[str]]:
        """Return the check against the unused columns, and those that predict both the action and the outcome."""
        panel, strengths = self._panel, {}
        for name, cells in panel.columns.items():
            log_p = self._outcomes.test(predictors.column(name, cells, self._outcomes)).log_p + np.log(
                len(panel.columns)
            )
            if log_p < LOG_BAR and not self._restates_the_outcome(cells):
                on_action = self._choices.test(predictors.column(name, cells, self._choices))
                if on_action.log_p < np.log(FALSE_ALARMS):
                    strengths[name] = -log_p
        if not (names := sorted(strengths, key=lambda name: -strengths[name])):
            return Check(COLUMNS, True, "No unused column predicts both the action and the outcome."), []
        listed = ", ".join(map(repr, names[:3])) + f" and {len(names) - 3} more" * (len(names) > 3)
        sentence = (
            f"The unused column{'s' * (len(names) > 1)} {listed} predict{'s' * (len(names) == 1)} both the action and"
            " the outcome. If a column is known before the decision, add it with --state. If it records the step's"
            " result, say so with --ignore."
        )
        return Check(COLUMNS, False, sentence, strengths[names[0]]), names

    def _restates_the_outcome(self, cells: Array) -> bool:
        """Whether a column is the reward or the next state over again, and so cannot have been known beforehand."""
        panel, codes = self._panel, np.unique(cells, return_inverse=True)[1]
        numbers, rewards = panel.residuals(np.nan_to_num(1.0 * cells)), panel.residuals(panel.rewards)
        if (numbers @ rewards) ** 2 > 0.99 * (numbers @ numbers) * (rewards @ rewards):
            return True
        ongoing = ~panel.ended
        distinct = np.unique(np.stack([codes, panel.successors])[:, ongoing], axis=1).shape[1]
        return 1 < distinct == len(np.unique(codes[ongoing])) == len(np.unique(panel.successors[ongoing]))


def later_effects(panel: Panel, weights: Array, ratios: Array, errors: Array, level: float) -> tuple[Check, Interval]:
    """Return the check that a policy's changes have no effects that the model misses, and the size of those found.

    `weights` say how many of the policy's decisions each step stands for, and `ratios` are its π / b. `errors` are
    temporal-difference errors, which under a right model cannot depend on earlier actions.
    """
    traces = ratios * earlier_sum(weights * (ratios - 1), panel.follows, panel.discount)
    finding = Dependence([errors], panel.pairs).test([("", traces)])
    terms = np.bincount(panel.blocks, traces * panel.residuals(errors))
    found = Interval.around(terms.sum(), ndtri((1 + level) / 2) * np.sqrt(len(terms)) * terms.std(), level)
    if finding.log_p >= LOG_BAR:
        return Check(LATER, True, "The policy's changes have no later effects that the model misses."), found
    way = "better" if found.mean > 0 else "worse"
    sentence = (
        f"After the actions that the policy favours, later steps go {way} than the model"
        f" expects, by about {abs(found.mean):.3g} in all. Add a column of earlier actions, or of what drove them, with"
        " --state."
    )
    return Check(LATER, False, sentence, -finding.log_p), found


def logged_return(panel: Panel, usual: Following, modelled: Interval) -> Interval:
    """Return the mean return of the logged episodes.

    Where recording stopped, the model's value completes an episode, and brings that share of the `modelled` interval.
    """
    data, firsts, level = panel.dataset, np.flatnonzero(~panel.same_episode), modelled.level
    errors = (usual.targets(panel) - usual.values[data.states]) * panel.discount**panel.stages
    starts, weights = usual.values[data.states[firsts]], data.step_weights[firsts] / data.step_weights[firsts].sum()
    returns = usual.value + starts - weights @ starts + np.add.reduceat(errors, firsts)
    if len(firsts) == 1:
        return Interval(float(returns[0]), -np.inf, np.inf, level)
    error = np.sqrt(weights**2 @ (returns - weights @ returns) ** 2 * len(firsts) / (len(firsts) - 1))
    completed = weights @ (~panel.ended * panel.discount ** (panel.stages + 1))[np.roll(firsts, -1) - 1]
    reaches = stdtrit(len(firsts) - 1, (1 + level) / 2) * error, completed * (modelled.high - modelled.low) / 2
    return Interval.around(weights @ returns, np.hypot(*reaches), level)


def return_check(logged: Interval, modelled: Interval) -> Check:
    """Return the check that the model's value of current practice is what the logged episodes earned."""
    error = np.hypot(logged.high - logged.low, modelled.high - modelled.low) / 2 / ndtri((1 + logged.level) / 2)
    log_p = float(log_ndtr(-abs(logged.mean - modelled.mean) / (error + 1e-6 * abs(logged.mean) + 1e-300)) + np.log(2))
    if log_p >= LOG_BAR:
        return Check(RETURN, True, "The model's value of current practice agrees with the log's own mean return.")
    sentence = (
        f"The model values current practice at {modelled.written(modelled.mean)}, but the logged episodes earned"
        f" {modelled.written(logged.mean)}. Early steps differ from late ones: give --horizon if episodes have a set"
        " length, or add a column of the phase or age with --state."
    )
    return Check(RETURN, False, sentence, -log_p)


def context_check(sways_outcomes: bool) -> Check:
    if not sways_outcomes:
        return Check(
            CONTEXT, True, "A model with a hidden context explains the outcomes no better than the state alone."
        )
    sentence = (
        "A model with a hidden context explains the outcomes better than the state alone, so the verdict"
        " allows for one. If you know what it is, add a column of it with --state."
    )
    return Check(CONTEXT, False, sentence)


def _check(name: str, finding: Finding) -> Check:
    if finding.log_p >= LOG_BAR:
        return Check(name, True, f"Given the state and the action, outcomes show no dependence on {_SUBJECTS[name]}.")
    return Check(name, False, f"Outcomes depend on {finding.predictor}, so {_REMEDIES[name]}.", -finding.log_p)
