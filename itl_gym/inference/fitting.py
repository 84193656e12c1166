"""From a log to a posterior: choosing the sampler that suits the model and what is known of the expert."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from itl_gym.core import Dataset, Task, Transitions
from itl_gym.core.arrays import Array
from itl_gym.inference.diagnostics import Mixing, mixing
from itl_gym.inference.habit import commoner_is_not_better, habit_fits_better
from itl_gym.inference.likelihood import Evidence, gap_scale, new_evidence
from itl_gym.inference.posterior import Diagnostics, Posterior
from itl_gym.inference.prior import PriorSetting, fit_prior
from itl_gym.inference.rewards import with_known_rewards
from itl_gym.inference.samplers.dense import DenseRows
from itl_gym.inference.samplers.draws import Draws, sampling_discount
from itl_gym.inference.samplers.driver import Chain, run_chains, warmed_up
from itl_gym.inference.samplers.excursions import SharedChain
from itl_gym.inference.samplers.joint import JointChain
from itl_gym.inference.samplers.local import LocalChain
from itl_gym.inference.samplers.rowwise import rowwise_draws
from itl_gym.inference.samplers.shared import SharedOutcomes
from itl_gym.inference.samplers.sparse import SparseRows

Space = DenseRows | SparseRows | SharedOutcomes

MAX_PAIRS = 1_000_000
MAX_Q_VALUES = 250_000_000
EXACT_WORK, ROWWISE_WORK = 1e7, 2e8
"""Up to this S·(entries + S²), the cost of a sweep, rows are written out: as a rule, and for Algorithm 1."""
CHAINS = 4


class Softening(NamedTuple):
    """Limits on the expert likelihood. Tighter ones give a wider posterior, which is easier to sample."""

    visits_per_state: float
    visits_per_part: float
    finest_temperature: float


SAMPLERS: dict[type, tuple[str, Callable[[Any, Evidence, np.random.Generator], Chain]]] = {
    DenseRows: ("joint", JointChain),
    SparseRows: ("local", LocalChain),
    SharedOutcomes: ("shared", SharedChain),
}
SOFTENINGS = {
    DenseRows: [Softening(np.inf, np.inf, 0.002)],
    SparseRows: [Softening(np.inf, np.inf, 0.03), Softening(20, np.inf, 0.05), Softening(3, np.inf, 0.2)],
    # Here every state presses on the same few numbers, and exact ties would pin them to a knife's edge.
    SharedOutcomes: [Softening(15, 40, 0.04), Softening(4, 10, 0.1), Softening(1, 2, 0.3)],
}
"""What each sampler tries in turn until its chains mix. After the exact sampler comes the local one."""


class Fitting:
    """A log with its prior, from which each kind of posterior can be drawn.

    Hard constraints seldom leave shared outcomes any room, so with `hard` each row has parameters of its own.
    """

    def __init__(
        self,
        dataset: Dataset,
        task: Task,
        prior: PriorSetting,
        draws: int | None,
        *,
        hard: bool = False,
        rowwise: bool = False,
    ) -> None:
        n_pairs = task.n_states * task.n_actions
        if n_pairs > MAX_PAIRS:
            raise ValueError(
                f"a posterior is limited to {MAX_PAIRS:,} state-action pairs, and this task has {n_pairs:,}"
            )
        if draws is not None and not 1 <= draws <= MAX_Q_VALUES // n_pairs:
            raise ValueError(f"draws must be from 1 to {MAX_Q_VALUES // n_pairs:,} for this task, not {draws:,}")
        self.task = task = with_known_rewards(dataset, task)
        self.counts = counts = dataset.counts(task)
        self.visits = counts.sum(axis=1).reshape(task.shape)
        self.space = _space(counts, task, prior, ROWWISE_WORK if rowwise else EXACT_WORK, may_share=not hard)
        self.usual_draws = 1000 if isinstance(self.space, DenseRows) else 4 * int(np.clip(1e6 // n_pairs, 16, 100))
        self.draws = draws or self.usual_draws
        self._mixture_is_sampled = isinstance(self.space, DenseRows) and prior == "learned"

    def from_transitions(self, rng: np.random.Generator, note: str | None = None) -> Posterior:
        """Return the posterior that ignores why the actions were chosen."""
        draws = self.space.independent(self.draws, rng)
        # With few rows, the mixture's weights are known less well from their fit than from this many draws.
        mean = _mean(draws) if self._mixture_is_sampled and len(draws.models) >= 400 else self.space.mean()
        return self._independent("independent", draws, mean, 0, note)

    def from_actions(self, given: tuple[float | None, ...], rng: np.random.Generator) -> Posterior:
        """Return the posterior under the expert likelihood, with ε, temperature and lapse learned unless given."""
        task = self.task
        if given[2] == 1 or not self.visits[task.allowed.sum(axis=1) > 1].any():
            return self.from_transitions(rng)
        pilot = self.space.independent(max(self.usual_draws // 5, 32), rng).q
        parts = self.space.shape[0] if isinstance(self.space, SharedOutcomes) else task.n_states
        in_doubt = given == (None, None, None)
        if in_doubt and commoner_is_not_better(pilot, self.visits, task, parts):
            return replace(self.from_transitions(rng), contradicted=True)
        scale = gap_scale(pilot, self.visits, task)
        del pilot
        for space, (per_state, per_part, finest) in self._attempts():
            visits = _capped(self.visits, per_state, per_part * parts)
            evidence = new_evidence(task, visits, given, scale, finest=finest)
            chains = _chains(space, evidence, rng)
            if in_doubt and all(habit_fits_better(evidence, chain.expert, task) for chain in chains):
                return replace(self.from_transitions(rng), contradicted=True)
            draws, quality = run_chains(chains, evidence, task, max(self.draws, self.usual_draws))
            if quality.adequate:
                return self._mixed(space, draws, quality, chains[0], float(visits.sum() / self.visits.sum()))
            del draws
        return self.from_transitions(rng, "the logged actions were left out, because the chains did not mix")

    def from_expert(
        self, policy: Array, epsilon: float | None, rng: np.random.Generator, *, rowwise: bool
    ) -> Posterior:
        """Return the posterior over models whose ε-balls are the actions that `policy` takes."""
        task = self.task
        scale = gap_scale(self.space.independent(16, rng).q, policy, task)
        evidence = new_evidence(task, policy > 0, (epsilon, 0, 0), scale, hard=True)
        if rowwise:
            if not isinstance(self.space, DenseRows):
                raise ValueError(f"{task.n_states:,} states are too many for the rowwise sampler; use the joint one")
            draws = rowwise_draws(self.space, evidence, policy, self.draws, rng)
            note = "Algorithm 1 draws the expert's rows without regard to the constraints"
            return self._independent("rowwise", draws, _mean(draws), 1, note)
        chains = _chains(self.space, evidence, rng)
        draws, quality = run_chains(chains, evidence, task, max(self.draws, self.usual_draws))
        if not quality.adequate:
            raise ValueError(
                f"the chains did not mix under these hard constraints (R-hat {quality.r_hat:.2f}, and "
                f"{quality.least_effective:.0f} effective draws at {task.place(quality.slowest)}); "
                "leave out the expert to learn the behaviour from the log"
            )
        return self._mixed(self.space, draws, quality, chains[0], 1)

    def _attempts(self) -> Iterator[tuple[Space, Softening]]:
        yield from product([self.space], SOFTENINGS[type(self.space)])
        if isinstance(self.space, DenseRows):
            yield from product([SparseRows(self.counts, self.task, self.space.prior)], SOFTENINGS[SparseRows])

    def _mixed(self, space: Space, draws: Draws, quality: Mixing, chain: Chain, weight: float) -> Posterior:
        softened = f"the logged actions were given {weight:.0%} of their weight, so that the chains would mix"
        notes = space.approximation, chain.approximation, softened if weight < 1 else None
        diagnostics = self._diagnostics(SAMPLERS[type(space)][0], CHAINS, quality, weight, notes)
        # Sparse draws list different successors, so their mean would be dense.
        mean = space.mean() if isinstance(space, SparseRows) else _mean(draws)
        return Posterior(self.task, draws.take(self.draws), mean, diagnostics, self.visits)

    def _independent(self, name: str, draws: Draws, mean: Transitions, weight: float, note: str | None) -> Posterior:
        quality = Mixing(1.0, self.draws, self.draws, 0, 0)
        if self._mixture_is_sampled and self.draws >= 100:
            quality = mixing(draws.q, self.task, 1)  # the prior's weights carry over from one draw to the next
        diagnostics = self._diagnostics(name, 1, quality, weight, (self.space.approximation, note))
        return Posterior(self.task, draws, mean, diagnostics, self.visits)

    def _diagnostics(self, name: str, chains: int, quality: Mixing, weight: float, notes: tuple) -> Diagnostics:
        least, median = min(quality.least_effective, self.draws), min(quality.median_effective, self.draws)
        discount, words = sampling_discount(self.task), tuple(filter(None, notes))
        return Diagnostics(name, self.draws, chains, quality.r_hat, least, median, discount, weight, words)


def _space(counts: Any, task: Task, prior: PriorSetting, work: float, *, may_share: bool) -> Space:
    # Shared outcomes have none that ends an episode outside a terminal state.
    if may_share and task.groups is not None and prior == "learned" and task.n_states not in counts.indices:
        return SharedOutcomes(counts, task)
    entries = counts.shape[0] * (task.n_states if task.successors is None else task.successors.shape[2])
    space = DenseRows if task.n_states * (entries + task.n_states**2) <= work else SparseRows
    return space(counts, task, fit_prior(counts, task, prior))


def _chains(space: Space, evidence: Evidence, rng: np.random.Generator) -> list[Chain]:
    new_chain = SAMPLERS[type(space)][1]
    return [warmed_up(new_chain(space, evidence, stream), evidence, space.task) for stream in rng.spawn(CHAINS)]


def _capped(visits: Array, per_state: float, in_all: float) -> Array:
    visits = visits * np.minimum(1, per_state / np.maximum(visits.sum(axis=1, keepdims=True), 1))
    return visits * min(1, in_all / visits.sum())


def _mean(draws: Draws) -> Transitions:
    """Return the mean of models that share a layout."""
    models = [transitions for transitions, _ in draws.models.values()]
    return replace(models[0], data=sum((model.data for model in models[1:]), models[0].data) / len(models))
