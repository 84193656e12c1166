"""The default sampler: independent draws given the transitions, resampled by the behaviour state by state."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import ndtr

from itl_gym.core.arrays import Array
from itl_gym.inference.behaviour.particles import resampled
from itl_gym.inference.behaviour.weighing import Weighing, weigh
from itl_gym.inference.draws import Draws
from itl_gym.inference.pool import Pool
from itl_gym.inference.samplers.run import Diagnostics, Sample, Target, run
from itl_gym.inference.unweighted import Unweighted


@dataclass(frozen=True)
class Reweighted:
    """Importance resampling, as in `behaviour.weighing`. It has no chain, so it cannot fail to converge.

    A learned prior's errors are not independent: if it flatters one action that the log avoids, it likely flatters
    many, and the optimal values add all that up. No log can rule this out. So in a share of the draws, every action but
    a state's commonest is drawn from the same end of its posterior.

    Args:
        rounds: Of weighing the behaviour models, each at a new V.
        evidence_draws, mean_draws: The draws for those rounds, and for the posterior mean.
        sceptical_share: That share.
        related_shifts, unrelated_shifts: The range of standard deviations by which those draws are lowered, where rows
            borrow from one another and where they do not.
    """

    rounds: int = 3
    evidence_draws: int = 256
    mean_draws: int = 768
    sceptical_share: float = 0.4
    related_shifts: tuple[float, float] = (-3.0, 6.0)
    unrelated_shifts: tuple[float, float] = (-0.3, 1.5)

    def sample(self, target: Target, draws: int, rng: np.random.Generator) -> Sample:
        if target.constraints is not None:
            raise ValueError("reweighting cannot meet hard constraints; use the joint, repair or rowwise sampler")
        weighing = self.weigh(target, rng)
        notes = []
        if weighing.hypotheses:
            notes.append("the logged actions are weighed with V held at its posterior mean")
        if (share := self._sceptical(target.unweighted)) * draws >= 1:
            notes.append(
                f"{share:.0%} of the draws allow for the prior's being wrong about all the rarer actions at once"
            )
        name, weight = "reweighted" if target.models else "independent", weighing.informative
        diagnostics = Diagnostics.without_chains(name, target.unweighted, draws, weight, notes, weighing.effective)
        later = partial(self._draws, target, weighing, draws, int(rng.integers(2**63)))
        return Sample(weighing.mean, weighing.pair_reward, diagnostics, later, weighing)

    def weigh(self, target: Target, rng: np.random.Generator) -> Weighing:
        return weigh(target.unweighted, target.models, self.rounds, (self.evidence_draws, self.mean_draws), rng)

    def _sceptical(self, unweighted: Unweighted) -> float:
        return self.sceptical_share * unweighted.dynamics.learned

    def _draws(self, target: Target, weighing: Weighing, draws: int, seed: int) -> Draws:
        rng = np.random.Generator(np.random.SFC64(seed))
        return run(target, [partial(self._pool, target.unweighted, weighing, rng)], draws)

    def _pool(self, unweighted: Unweighted, weighing: Weighing, rng: np.random.Generator, size: int) -> Pool:
        task, sceptical = unweighted.task, self._sceptical(unweighted)
        # Each draw is sceptical, or of one hypothesis, or left as it is. Strata keep the shares nearly exact.
        quantiles = rng.permutation(size) / size + rng.random() / size
        edges = sceptical + (1 - sceptical) * np.cumsum([0, *(each.probability for each in weighing.hypotheses)])
        kinds = np.searchsorted(edges, quantiles, side="right") - 1
        if (kinds == len(weighing.hypotheses)).all():
            return unweighted.draw(size, rng)

        candidates = max(size, min(self.evidence_draws, unweighted.largest_pool))
        pool, places = unweighted.draw(candidates, rng), np.arange(size) * candidates // size
        q = weighing.q_values(unweighted, pool, np.arange(task.n_states))
        sources = np.tile(places[:, None], (task.n_states, 1, task.n_actions))
        particles = weighing.particles(unweighted, q[weighing.choices.states], rng)
        for kind, hypothesis in enumerate(weighing.hypotheses):
            if len(chosen := np.flatnonzero(kinds == kind)):
                kept = resampled(particles.weighed(hypothesis.log_likelihood(particles.q, weighing.choices)), rng)
                sources[np.ix_(particles.states, chosen)] = np.take_along_axis(
                    particles.sources, kept[:, places[chosen], None], axis=1
                )
        if len(chosen := np.flatnonzero(kinds < 0)):
            related = unweighted.dynamics.relatedness
            lowest, highest = np.multiply(related, self.related_shifts) + np.multiply(
                1 - related, self.unrelated_shifts
            )
            shifts = lowest + (highest - lowest) * quantiles[chosen] / sceptical
            sources[:, chosen] = _lowered(q, sources[:, chosen], shifts, unweighted.visits, rng)
        return pool.recombined(sources)


def _lowered(q: Array, sources: Array, shifts: Array, visits: Array, rng: np.random.Generator) -> Array:
    """Return `[S, shifts, A]` draws whose Q-values are so many standard deviations low, bar the commonest."""
    ranks = ndtr(rng.standard_normal(sources.shape) - shifts[:, None]) * (q.shape[1] - 1e-9)
    commonest = (np.arange(visits.shape[1]) == visits.argmax(axis=1, keepdims=True)) & (visits > 0)
    return np.where(commonest[:, None], sources, np.take_along_axis(q.argsort(axis=1), ranks.astype(int), axis=1))
