"""The ℓ1-penalised conditional logit, fitted by liblinear as a contest between pairs of options."""

import threading
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from itl_gym.core.arrays import Array, Seed, generator
from itl_gym.logistic.logit import Choices, Fit

MAX_CONTESTS = 500_000
"""Past this many, each chosen option meets a random sample of its rivals."""
MAX_CONTEST_ENTRIES = 20_000_000
MAX_PRECISE_ENTRIES = 200_000
MIN_RIVALS = 8
PENALTY_RATIO = 2.5
MAX_PENALTIES = 25
MAX_EM_STEPS = 10
TOLERANCE = 1e-4
NEGLIGIBLE, PRECISE_NEGLIGIBLE = 1e-3, 1e-4

# liblinear has one random stream per process, and warning filters are shared between threads too.
_LOCK = threading.Lock()


def l1_path(
    choices: Choices, penalties: Iterable[float] | None = None, *, precise: bool = False, seed: Seed = 0
) -> Iterator[Fit]:
    """Yield each penalty with the `[F]` weights that minimise pairwise log loss + penalty·‖weights‖₁.

    The loss is summed over samples and over the options not chosen, so a penalty is scikit-learn's `1 / C` on
    per-sample rows of chosen-minus-other features. By default the penalties fall from the least that makes
    every weight 0. A record that several options explain is shared among them by expectation-maximisation.

    liblinear's usual tolerance is enough to rank penalties, but it can exceed a small one and leave weights
    that should be 0. `precise` tightens it to match, unless the problem is too large to afford that.
    """
    rng, weights = generator(seed), np.zeros(choices.features.shape[1])
    differences, credit = _contests(choices, PRECISE_NEGLIGIBLE if precise else NEGLIGIBLE, rng)
    liblinear_seed, precise = int(rng.integers(2**31)), precise and differences.nnz <= MAX_PRECISE_ENTRIES

    def attributed(weights: Array) -> Array:
        return choices.counts[choices.recorded_as] * choices.as_recorded(choices.log_probabilities(weights))[1]

    counts = attributed(weights)
    largest = np.abs(credit @ counts @ differences).max(initial=0) / 2
    if penalties is None:
        penalties = _default_penalties(largest, differences)
    for penalty in penalties:
        if not penalty > 0:
            raise ValueError(f"a penalty must be above 0, not {penalty}")
        for _ in range(MAX_EM_STEPS):
            if penalty >= largest:
                weights = np.zeros_like(weights)
                break
            tolerance = min(TOLERANCE, 0.1 * penalty / largest) if precise else TOLERANCE
            weights = _liblinear(differences, credit @ counts, penalty, tolerance, liblinear_seed)
            previous, counts = counts, attributed(weights) if len(choices.hidden) else counts
            if np.abs(counts - previous).sum() <= 0.02 * np.sqrt(counts.sum()):  # far below the sampling noise
                break
        yield Fit(penalty, weights)


def _default_penalties(largest: float, differences: Any) -> Array:
    """Return penalties down to one so small that a single sample outweighs it 500 times."""
    least = 0.002 * np.abs(differences.data).max(initial=0) or 1.0
    penalties = max(largest, least) / PENALTY_RATIO ** np.arange(MAX_PENALTIES)
    return penalties[penalties >= least]


def _contests(choices: Choices, negligible: float, rng: np.random.Generator) -> tuple[Any, Any]:
    """Return the distinct winner-minus-loser rows, and a `[rows, options]` map from counts to their weights."""
    features = choices.features
    winners = np.flatnonzero(choices.counts[choices.recorded_as])
    affordable = min(MAX_CONTESTS, MAX_CONTEST_ENTRIES * len(choices.menus) // max(features.nnz, 1))
    winners, losers, weights = _rivals(choices, winners, max(affordable // max(len(winners), 1), MIN_RIVALS), rng)

    # Equal rows have equal random projections, and unequal ones almost surely do not.
    projections = features @ rng.standard_normal(features.shape[1])
    keys = projections[winners] - projections[losers]
    winners, losers, weights, keys = (part[keys != 0] for part in (winners, losers, weights, keys))
    _, first, rows = np.unique(keys, return_index=True, return_inverse=True)
    credit = sparse.csr_array((weights, (rows, winners)), shape=(len(first), len(choices.menus)))
    return _without_tails(features[winners[first]] - features[losers[first]], negligible), credit


def _without_tails(rows: Any, share: float) -> Any:
    """Drop the entries below `share` of the largest in both their row and column, as most of a Gaussian's are."""
    sizes = np.abs(rows.data)
    negligible = np.ones(len(sizes), bool)
    for lines in rows.tocoo().coords:
        largest = np.zeros(max(rows.shape))
        np.maximum.at(largest, lines, sizes)
        negligible &= sizes < share * largest[lines]
    rows.data[negligible] = 0
    rows.eliminate_zeros()
    return rows


def _rivals(choices: Choices, winners: Array, most: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Return winners, losers and weights from a systematic sample of each menu: all of it, if `most` suffice."""
    ends = np.cumsum(choices.sizes)
    menus = choices.menus[winners]
    lengths = np.bincount(choices.menus, choices.sizes)[menus]
    draws = np.minimum(lengths, most).astype(np.int64)
    owner = np.repeat(np.arange(len(winners)), draws)
    ranks = np.arange(len(owner)) - (np.cumsum(draws) - draws)[owner]
    strides = (lengths / draws)[owner]
    within = np.floor((ranks + rng.random(len(winners))[owner]) * strides)
    losers = np.searchsorted(ends, (ends - choices.sizes)[choices.starts[menus]][owner] + within, side="right")
    return winners[owner], losers, strides


def _liblinear(differences: Any, wins: Array, penalty: float, tolerance: float, seed: int) -> Array:
    from sklearn import config_context
    from sklearn.linear_model import LogisticRegression

    if len(wins) == 1:
        differences, wins = differences[[0, 0]], wins[[0, 0]] / 2
    # Every other row is mirrored: liblinear needs two classes, and scales its tolerance by the smaller one.
    signs = 1 - np.arange(len(wins)) % 2 * 2
    data = differences.data * np.repeat(signs, np.diff(differences.indptr))
    rows = sparse.csr_array((data, *sparse.safely_cast_index_arrays(differences)), shape=differences.shape)
    model = LogisticRegression(l1_ratio=1, solver="liblinear", fit_intercept=False, tol=tolerance, random_state=seed)
    # The warnings are of deprecations, or of unfinished fits, which held-out data judges like any other.
    with _LOCK, warnings.catch_warnings(action="ignore"), config_context(skip_parameter_validation=True):
        return model.fit(rows, signs, sample_weight=np.maximum(wins, 1e-12) / penalty).coef_[0]
