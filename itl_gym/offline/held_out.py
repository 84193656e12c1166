"""A policy's gain over current practice, measured on steps that did not help to choose it.

Each fold has a policy π and a model that were learned without it. In that model, let d be a policy's discounted
visits, V the value of the behaviour b, and W the value of π less V. With n(s) logged visits, the fold's steps add

    ( w − db(s) / n(s) ) · ( r + γV(s′) − V(s) )  +  w · γ( W(s′) − E W(s′) ),    w = dπ(s) / n(s) · π(a|s) / b(a|s)

The first term is right whatever V is, if the visits are right. The second corrects for errors in the visits.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, ndtri, stdtrit

from itl_gym.core import FiniteMDP
from itl_gym.core.arrays import Array
from itl_gym.offline.following import Following
from itl_gym.offline.interval import Interval
from itl_gym.offline.panel import Panel
from itl_gym.offline.practice import departs

FOLDS = 5
PARTLY_SHARED = 1.3


class Fold(NamedTuple):
    """A mask of the steps held out, and the model and the policy's table that the others gave."""

    steps: Array
    model: FiniteMDP
    table: Array


def split(panel: Panel, rng: np.random.Generator) -> list[Array]:
    """Return a mask of the steps in each fold. Blocks stay whole, and a log of one block has no folds."""
    folds = (rng.permutation(panel.blocks[-1] + 1) % FOLDS)[panel.blocks]
    return [folds == fold for fold in range(folds.max() + 1)] if folds.any() else []


def action_ratios(panel: Panel, table: Array, practice: Array) -> Array:
    """Return each step's π / b, with the logged propensities if there are any. It is 1 where practice is kept."""
    data = panel.dataset
    chosen_with = practice.ravel()[panel.pairs] if data.propensities is None else data.propensities
    return np.where(departs(table, practice, panel.task)[data.states], table.ravel()[panel.pairs] / chosen_with, 1)


def held_out_gain(panel: Panel, practice: Array, folds: Sequence[Fold], level: float) -> Interval:
    """Return the mean gain of the folds' policies."""
    if not folds:
        return Interval(0.0, -np.inf, np.inf, level)
    states, task = panel.dataset.states, panel.task
    terms, surprises, errors, own_weights = np.zeros((4, len(panel)))
    start_variance = uncovered = 0.0
    for fold in folds:
        usual, ours, held = Following(fold.model, practice), Following(fold.model, fold.table), fold.steps
        on_policy = ours.step_weights(panel) * action_ratios(panel, fold.table, practice)
        weights, lead = on_policy - usual.step_weights(panel), ours.values - usual.values
        errors[held] = (usual.targets(panel) - usual.values[states])[held]
        drift = panel.discount * (lead[panel.successors] - fold.model.transitions.expect(lead).ravel()[panel.pairs])
        terms[held] = (weights * errors + on_policy * drift)[held]
        # Dividing by the logged frequencies removes the chance in which actions were taken. Propensities do not.
        advantages = (usual.q - usual.values[:-1, None]) * departs(fold.table, practice, task)[:, None]
        foreseen = on_policy * advantages.ravel()[panel.pairs] * (panel.dataset.propensities is None)
        surprises[held], own_weights[held] = (terms - foreseen)[held], weights[held]
        start_variance += task.initial @ (lead[:-1] - task.initial @ lead[:-1]) ** 2 / len(folds)
        uncovered += ours.visits @ (np.maximum(fold.table - practice, 0) * (panel.visits == 0)).sum(axis=1) / len(folds)

    n_blocks, noise = panel.blocks[-1] + 1, panel.noise(errors)[panel.pairs]
    by_block = np.sum(np.bincount(panel.blocks, surprises - surprises.mean()) ** 2) * n_blocks / (n_blocks - 1)
    # This counts the rare losses that the favoured actions happened to miss.
    if_no_effect = own_weights**2 @ noise
    variance = max(by_block, if_no_effect) + start_variance / panel.dataset.n_episodes
    gain = Interval.around(terms.sum(), stdtrit(n_blocks - 1, (1 + level) / 2) * np.sqrt(variance), level)
    # An action that was never logged in its state may do as badly, or as well, as any step that was.
    return gain.spanning(gain.low + uncovered * errors.min(), gain.high + uncovered * errors.max())


def allowing_for_choice(gain: Interval, actions_matter: bool) -> Interval:
    """Return a held-out gain with the wider interval that is needed if each fold helped to choose the others' policies.

    If no action matters, the estimate over its standard error is at worst a χ² with one degree of freedom, less 1.
    Where some plainly do, the folds' policies partly agree, and the error grows by a factor between 1 and √2.
    """
    tail = (1 - gain.level) / 2
    factor = PARTLY_SHARED if actions_matter else max((chdtri(1, tail) - 1) / -ndtri(tail), np.sqrt(2))
    return gain.spanning(*(gain.mean + factor * (end - gain.mean) for end in (gain.low, gain.high)))
