"""Finding the context that explains a log best, from several guesses at what it is."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from itl_gym.core.arrays import Array
from itl_gym.offline import checks, predictors
from itl_gym.offline.context.model import ContextModel
from itl_gym.offline.context.steps import Steps
from itl_gym.offline.dependence import indicators
from itl_gym.offline.panel import Panel, centred, earlier_sum

MOST_HIDDEN, MOST_OBSERVED = 4, 6
"""The most values that a context has."""
MARGIN = 3.0
"""How far a model's log likelihood, less its parameters, must exceed the Markov one's for the log to prefer it."""


class Search(NamedTuple):
    """The best model, whether the log prefers it to the Markov one, and whether it does so for the outcomes alone."""

    model: ContextModel
    is_preferred: bool
    sways_outcomes: bool


def best_context(steps: Steps, failed: Collection[str]) -> Search:
    """Return the best model by Akaike's criterion.

    Contexts that can be seen, such as the step, compete too if the check that looks for them has `failed`.
    """
    panel, baseline = steps.panel, markov(steps)

    def score(model: ContextModel) -> float:
        return model.log_likelihood - model.parameters - baseline.log_likelihood

    guesses = [guess for guess in _guesses(steps) if np.ptp(guess) > 0] or [np.arange(len(panel))]
    started = [ContextModel(steps, _levels(guess, 2)).improve(6) for guess in guesses]
    best = max(started, key=score)
    guess = guesses[started.index(best)]
    best.improve(20)
    for size in range(3, MOST_HIDDEN + 1):
        if score(best) < 0 or score(larger := ContextModel(steps, _levels(guess, size)).improve(30)) < score(best):
            break
        best = larger
    seen = [ContextModel(steps, _levels(each, MOST_OBSERVED), True).improve(5) for each in _visible(steps, failed)]
    best = max([best, *seen], key=score)
    is_preferred = score(best) > MARGIN
    return Search(best, is_preferred, is_preferred and best.outcome_score() > baseline.outcome_score() + MARGIN)


def column_context(steps: Steps, names: Sequence[str]) -> ContextModel:
    """Return the model whose context is the outcome that some unused columns predict."""
    columns = (steps.panel.columns[name] for name in names)
    groups = [_levels(cells, 12 if cells.dtype.kind == "f" else len(cells)) for cells in columns]
    return ContextModel(steps, _levels(_prognosis(steps, groups), MOST_OBSERVED), True).improve(5)


def markov(steps: Steps) -> ContextModel:
    """Return the model with one context, which is the logged frequencies."""
    return ContextModel(steps, np.zeros(len(steps.panel), int), True).improve(1)


def _guesses(steps: Steps) -> Iterator[Array]:
    """Yield scores whose high and low values may be different contexts."""
    panel = steps.panel
    luck, taken = _luck(steps), indicators(panel.dataset.actions)
    by_block = [_block_means(panel, centred(each, panel.dataset.states)) for each in taken]
    yield _block_means(panel, luck)
    yield max(by_block, key=np.var)
    # What earlier actions predict of the outcome, and the same for the last action alone.
    last = [np.nan_to_num(predictors.previous(panel, each)) for each in taken]
    for columns in (last + [predictors.lately(panel, each) for each in taken], last):
        design = np.column_stack(columns)
        yield design @ np.linalg.lstsq(np.apply_along_axis(panel.residuals, 0, design), luck)[0]
    uses = [earlier_sum(each, panel.same_episode, 0.95) for each in indicators(panel.dataset.actions, every=True)]
    yield max(uses, key=lambda use: abs(panel.residuals(use) @ luck) / (use.std() or 1))
    yield 1.0 * (panel.stages if panel.times is None else panel.times)
    yield predictors.time_in_state(panel)


def _block_means(panel: Panel, values: Array) -> Array:
    return (np.bincount(panel.blocks, values) / np.bincount(panel.blocks))[panel.blocks]


def _luck(steps: Steps) -> Array:
    """Return how much better each step went than is usual for its pair."""
    return steps.panel.residuals(steps.panel.rewards + steps.panel.discount * steps.values[steps.panel.successors])


def _prognosis(steps: Steps, groupings: Iterable[Array]) -> Array:
    """Return the luck that some groupings of the steps predict, as a sum of shrunk effects: a prognostic score."""
    luck, effects = _luck(steps), np.zeros(len(steps.panel))
    for groups in groupings:
        effects += (np.bincount(groups, luck - steps.panel.residuals(effects)) / (np.bincount(groups) + 5))[groups]
    return effects


def _visible(steps: Steps, failed: Collection[str]) -> Iterator[Array]:
    panel = steps.panel
    for name, times in ((checks.STEP, 1.0 * panel.stages), (checks.CALENDAR, panel.times)):
        if name in failed and times is not None:
            yield times
            yield _prognosis(steps, [_levels(times, min(100, 1 + len(panel) // 20))])
    if checks.HISTORY in failed:
        yield predictors.previous(panel, 1.0 * panel.dataset.actions)
        yield predictors.time_in_state(panel)


def _levels(scores: Array, size: int) -> Array:
    """Return numbers from 0 for up to `size` bands of about equal shares. NaN is a band of its own."""
    distinct, codes = np.unique(scores, return_inverse=True)
    if len(distinct) <= size:
        return codes
    bands = np.nan_to_num(np.floor(predictors.quantile_ranks(1.0 * scores) * size), nan=size)
    return np.unique(bands, return_inverse=True)[1]
