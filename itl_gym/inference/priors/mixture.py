"""The learned prior: each row is Dirichlet around a mixture of bases.

    row(s, a) ~ Dirichlet( m(s, a) · Σₖ αₖ(s, a) · baseₖ(s, a) ),    1/αₖ = 1/strengthₖ(a) + 1/stepsₖ(s, a)

A base lends at most as many steps as it has. Its strength for each action is shrunk towards a common one. The
multiplier m is drawn for each row from a grid, so that some rows can be nearly deterministic and others flat.
Strengths and the grid's weights maximise the likelihood of each row given the others (Minka's fixed point).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import digamma, expit, gammaln

from itl_gym.core import Task
from itl_gym.core.arrays import Array, entry_rows
from itl_gym.inference.priors import bases, moves
from itl_gym.inference.priors.bases import BaseMaker, HeldOut
from itl_gym.inference.priors.rows import DirichletRows, Multipliers

BASES: tuple[BaseMaker, ...] = (
    bases.overall,
    bases.same_state,
    bases.relative_risk,
    bases.same_action,
    bases.endings,
    bases.staying,
    bases.predecessors,
    moves.same_move,
    moves.nearby_moves,
    moves.nearby_destinations,
)


class _Estimate(NamedTuple):
    """`[bases, A]` strengths, the shapes of their gamma posteriors, the multipliers' weights, and the log score."""

    strengths: Array
    shapes: Array
    weights: Array
    score: float


@dataclass(frozen=True)
class MixturePrior:
    """The default prior. A base counts as far as it predicts rows that were left out of it.

    Args:
        bases: Functions that make a `Base`. The uniform one is always there.
        multipliers, multiplier_prior: The grid of multipliers, and how many rows have each before any data.
        uniform_strength, base_strength: The median strength, in steps, of the uniform base and of each other one,
            before any data.
        action_ties: Prior strength, in borrowed steps, that ties an action's strengths to the common ones.
        iterations: Of the fixed point.
        max_entries: The strengths are fitted to a random share of the rows, with about this many distinct steps.
    """

    bases: Sequence[BaseMaker] = BASES
    multipliers: tuple[float, ...] = (1 / 64, 1 / 16, 1 / 4, 1, 4, 16, 64)
    multiplier_prior: tuple[float, ...] = (0.18, 0.35, 0.53, 0.88, 0.53, 0.35, 0.18)
    uniform_strength: float = 2.0
    base_strength: float = 0.3
    action_ties: float = 1.0
    iterations: int = 25
    max_entries: int = 10_000

    def fit(self, counts: Any, task: Task) -> DirichletRows:
        made = (make(counts, task) for make in (bases.uniform, *self.bases))
        held_out = [HeldOut(base, counts) for base in made if base is not None]
        seen = np.flatnonzero(np.diff(counts.indptr))
        sample = seen[np.random.default_rng(0).random(len(seen)) * counts.nnz < self.max_entries]
        rows = _Rows(counts, held_out, sample, task.n_actions, np.array(self.multipliers))
        related, unrelated = self._estimate(rows, len(held_out)), self._estimate(rows, 1)

        # The hypotheses that rows are related, and that they are not, are averaged by the Bayesian information
        # criterion. Scores of rows left out count each coincidence between two rows twice.
        extra = len(held_out) - 1
        relatedness = expit((related.score - unrelated.score - extra * np.log1p(len(sample) / max(extra, 1))) / 2)
        strengths = relatedness * related.strengths
        strengths[0] += (1 - relatedness) * unrelated.strengths[0]
        shapes = related.shapes / np.append(1, np.full(task.n_actions, relatedness + 1e-6))
        weights = relatedness * related.weights + (1 - relatedness) * unrelated.weights

        pseudo_counts = _blended(np.tile(strengths, task.n_states), np.array([base.steps for base in held_out]))
        likelihoods = np.ones((counts.shape[0], len(weights)))
        rows = _Rows(counts, held_out, seen, task.n_actions, rows.multipliers)
        scores = rows.log_likelihoods(*rows.parameters(pseudo_counts[:, seen]))
        likelihoods[seen] = np.exp(scores - scores.max(axis=0)).T
        multipliers = Multipliers(rows.multipliers, weights, likelihoods)
        return DirichletRows(
            counts, task, held_out, pseudo_counts, multipliers, shapes, float(relatedness) * (extra > 0)
        )

    def _estimate(self, rows: "_Rows", n_bases: int) -> _Estimate:
        """Return the estimate for the first few bases. The uniform base alone is the same for every action."""
        medians = np.array([self.uniform_strength, *[self.base_strength] * (n_bases - 1)])
        common, ratios = medians.copy(), np.ones((n_bases, rows.by_action.shape[1]))
        steps, probabilities, grid = rows.steps[:n_bases], rows.probabilities[:n_bases], rows.multipliers[:, None]
        lengths, previous = np.ones(1), np.zeros(1)
        weights = prior = np.array(self.multiplier_prior)
        for _ in range(self.iterations):
            strengths = (common[:, None] * ratios)[:, rows.actions]
            pseudo_counts = _blended(strengths, steps)
            entries, totals = rows.parameters(pseudo_counts)
            scores = rows.log_likelihoods(entries, totals) + np.log(weights / weights.sum())[:, None]
            shares = np.exp(scores - (highest := scores.max(axis=0)))
            score = np.sum(highest + np.log(shares.sum(axis=0)))
            shares /= shares.sum(axis=0)
            weights = prior + shares.sum(axis=1)

            # How many steps each base lent, and how many it would be expected to lend at its present strength.
            rises = (shares[:, rows.owners] * grid * (digamma(entries + rows.counts) - digamma(entries))).sum(axis=0)
            falls = (shares * grid * (digamma(totals + rows.visits) - digamma(totals))).sum(axis=0)
            slopes = pseudo_counts**2 / strengths
            lent = (slopes * rows.summed(probabilities * rises)) @ rows.by_action
            expected = (slopes * falls) @ rows.by_action
            # Strengths and ratios have heavy-tailed (beta prime) priors.
            step = (lent.sum(axis=1) + 0.5) / (expected.sum(axis=1) + common / (common + medians))
            pull = 2 * self.action_ties * ratios / (1 + ratios)
            steps_by_action = (lent + self.action_ties) / (expected * step[:, None] + pull) if n_bases > 1 else ratios
            changes = np.log(np.column_stack([step, steps_by_action]))
            # The fixed point creeps, so a step is lengthened for as long as it keeps its direction.
            lengths, previous = np.where(changes * previous > 0, np.minimum(1.4 * lengths, 12), 1.0), changes
            factors = np.exp(np.clip(lengths * changes, -1.5, 1.5))
            common, ratios = np.clip(common * factors[:, 0], 1e-4, 1e5), ratios * factors[:, 1:]
        shapes = np.column_stack([lent.sum(axis=1) + 0.5, lent + self.action_ties])
        return _Estimate(common[:, None] * ratios, shapes, weights, float(score))


class _Rows:
    """Some rows that were seen, with what each base says of their steps."""

    def __init__(self, counts: Any, held_out: list[HeldOut], pairs: Array, n_actions: int, multipliers: Array) -> None:
        chosen = counts[pairs]
        self.owners, self.counts, self.visits = entry_rows(chosen), chosen.data, chosen.sum(axis=1)
        self._starts, self.actions, self.multipliers = chosen.indptr[:-1], pairs % n_actions, multipliers
        self.by_action = sparse.eye_array(n_actions, format="csr")[self.actions]
        self.steps = np.array([base.steps[pairs] for base in held_out])
        owners = pairs[self.owners]
        self.probabilities = np.array(
            [base.probabilities(owners, base.positions(owners, chosen.indices), self.counts) for base in held_out]
        )

    def summed(self, values: Array) -> Array:
        """Return the sum of `[..., entries]` over each row."""
        return np.add.reduceat(values, self._starts, axis=-1) if values.size else values

    def parameters(self, pseudo_counts: Array) -> tuple[Array, Array]:
        """Return the Dirichlet parameter of each entry and their total in each row, under each multiplier."""
        entries = (pseudo_counts[:, self.owners] * self.probabilities[: len(pseudo_counts)]).sum(axis=0)
        return np.outer(self.multipliers, entries), np.outer(self.multipliers, pseudo_counts.sum(axis=0))

    def log_likelihoods(self, entries: Array, totals: Array) -> Array:
        """Return `[multipliers, rows]`: the Dirichlet-multinomial log likelihood of each row's sequence of steps."""
        rises = self.summed(gammaln(entries + self.counts) - gammaln(entries))
        return rises + gammaln(totals) - gammaln(totals + self.visits)


def _blended(strengths: Array, steps: Array) -> Array:
    """Return the concentration around a base that is itself known from only so many steps."""
    with np.errstate(divide="ignore"):
        return 1 / (1 / strengths + 1 / steps)
