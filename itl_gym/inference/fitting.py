"""From a log to a posterior: choosing the sampler that suits the model and what is known of the expert."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from itl_gym.core import Dataset, Task, Transitions
from itl_gym.core.arrays import Array
from itl_gym.inference.behaviour import REFUTED, expert_log_odds
from itl_gym.inference.diagnostics import Mixing
from itl_gym.inference.likelihood import Evidence, new_evidence
from itl_gym.inference.posterior import Diagnostics, Posterior
from itl_gym.inference.prior import PriorSetting, fit_prior
from itl_gym.inference.rewards import with_known_rewards
from itl_gym.inference.samplers.dense import DenseRows
from itl_gym.inference.samplers.draws import Draws, sampling_discount
from itl_gym.inference.samplers.driver import Chain, run_chains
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
SOFTENINGS = ((np.inf, np.inf, 0.002), (20, np.inf, 0.03), (3, np.inf, 0.1))
"""Tried in turn until the chains mix: the most that one state's logged actions count for, the most that they do on
average for each state or group, and the lowest temperature. Each gives a wider posterior that is easier to sample."""
SHARED_SOFTENINGS = ((15, 40, 0.04), (4, 10, 0.1), (1, 2, 0.3))
"""With shared outcomes every state presses on the same few numbers, and exact ties pin them to a knife's edge."""
_CHAINS: dict[type, tuple[str, Callable[[Any, Evidence, np.random.Generator], Chain]]] = {
    DenseRows: ("joint", JointChain),
    SparseRows: ("local", LocalChain),
    SharedOutcomes: ("shared", SharedChain),
}


class Fitting:
    """A log with its prior, from which each kind of posterior can be drawn."""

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
        counts = dataset.counts(task)
        self.visits = counts.sum(axis=1).reshape(task.shape)
        self.space = _space(counts, task, prior, ROWWISE_WORK if rowwise else EXACT_WORK, tabular=hard)
        self.usual_draws = 1000 if isinstance(self.space, DenseRows) else int(np.clip(4e6 // n_pairs, 64, 400)) // 4 * 4
        self.draws = draws or self.usual_draws

    def from_transitions(self, rng: np.random.Generator, *notes: str) -> Posterior:
        """Return the posterior that ignores why the actions were chosen."""
        return self._independent("independent", self.space.independent(self.draws, rng), self.space.mean(), 0, notes)

    def from_actions(self, given: tuple[float | None, ...], rng: np.random.Generator) -> Posterior:
        """Return the posterior under the expert likelihood, with ε, temperature and lapse learned unless given."""
        pilot = self.space.independent(max(self.usual_draws // 5, 32), rng).q
        scale = _gap_scale(pilot, self.visits, self.task)
        shared = isinstance(self.space, SharedOutcomes)
        parts = self.space.shape[0] if isinstance(self.space, SharedOutcomes) else self.task.n_states
        if given == (None, None, None) and expert_log_odds(pilot, self.visits, self.task, parts) < REFUTED:
            return replace(self.from_transitions(rng), contradicted=True)
        if given[2] == 1 or not self.visits[self.task.allowed.sum(axis=1) > 1].any():
            return self.from_transitions(rng)
        for per_state, per_part, finest in SHARED_SOFTENINGS if shared else SOFTENINGS:
            visits = _capped(self.visits, per_state, per_part * parts)
            posterior, quality = self._joint(new_evidence(self.task, visits, given, scale, finest=finest), rng)
            if quality.adequate:
                return posterior
            del posterior
        return self.from_transitions(rng, "the logged actions were left out, because the chains did not mix")

    def from_expert(
        self, policy: Array, epsilon: float | None, rng: np.random.Generator, *, rowwise: bool
    ) -> Posterior:
        """Return the posterior over models whose ε-balls are the actions that `policy` takes."""
        if rowwise and not isinstance(self.space, DenseRows):
            raise ValueError(f"{self.task.n_states:,} states are too many for the rowwise sampler; use the joint one")
        scale = _gap_scale(self.space.independent(32, rng).q, policy, self.task)
        evidence = new_evidence(self.task, policy > 0, (epsilon, 0, 0), scale, hard=True)
        if not rowwise:
            posterior, quality = self._joint(evidence, rng)
            if not quality.adequate:
                raise ValueError(
                    f"the chains did not mix under these hard constraints (R-hat {quality.r_hat:.2f}, slowest at "
                    f"{self.task.place(quality.slowest)}); leave out the expert to learn the behaviour from the log"
                )
            return posterior
        assert isinstance(self.space, DenseRows)
        draws = rowwise_draws(self.space, evidence, policy, self.draws, rng)
        note = "Algorithm 1 draws the expert's rows without regard to the constraints"
        return self._independent("rowwise", draws, _mean(draws), 1, (note,))

    def _joint(self, evidence: Evidence, rng: np.random.Generator) -> tuple[Posterior, Mixing]:
        name, new_chain = _CHAINS[type(self.space)]
        chains = [new_chain(self.space, evidence, stream) for stream in rng.spawn(CHAINS)]
        draws, quality = run_chains(chains, evidence, self.task, max(self.draws, self.usual_draws))
        weight = 1.0 if evidence.hard else float(evidence.visits.sum() / self.visits.sum())
        notes = [self.space.approximation, chains[0].approximation]
        notes += [f"the logged actions were given {weight:.0%} of their weight, so that the chains would mix"] * (
            weight < 1
        )
        sizes = (min(size, self.draws) for size in (quality.least_effective, quality.median_effective))
        discount = sampling_discount(self.task)
        diagnostics = Diagnostics(name, self.draws, CHAINS, quality.r_hat, *sizes, discount, weight, _words(notes))
        mean = self.space.mean() if name == "local" else _mean(draws)
        return Posterior(self.task, draws.take(self.draws), mean, diagnostics, self.visits), quality

    def _independent(self, name: str, draws: Draws, mean: Transitions, weight: float, notes: tuple) -> Posterior:
        size, words = self.draws, _words([self.space.approximation, *notes])
        diagnostics = Diagnostics(name, size, 1, 1.0, size, size, sampling_discount(self.task), weight, words)
        return Posterior(self.task, draws, mean, diagnostics, self.visits)


def _space(counts: Any, task: Task, prior: PriorSetting, work: float, tabular: bool) -> Space:
    # Shared outcomes have none that ends an episode outside a terminal state.
    if task.groups is not None and prior == "learned" and not tabular and task.n_states not in counts.indices:
        return SharedOutcomes(counts, task)
    entries = counts.shape[0] * (task.n_states if task.successors is None else task.successors.shape[2])
    space = DenseRows if task.n_states * (entries + task.n_states**2) <= work else SparseRows
    return space(counts, task, fit_prior(counts, task, prior))


def _capped(visits: Array, per_state: float, in_all: float) -> Array:
    visits = visits * np.minimum(1, per_state / np.maximum(visits.sum(axis=1, keepdims=True), 1))
    return visits * min(1, in_all / visits.sum())


def _gap_scale(q: Array, visits: Array, task: Task) -> float:
    """Return the typical shortfall of an action from the best, in the states that have evidence."""
    states = (visits * task.active).any(axis=1)
    values, allowed = q[:32, states], task.allowed[states]
    gaps = (values.max(axis=2, where=allowed, initial=-np.inf, keepdims=True) - values)[:, allowed]
    gaps = gaps[gaps > 1e-9 * np.abs(values).max(initial=0)]
    return float(np.median(gaps)) if gaps.size else 1.0


def _mean(draws: Draws) -> Transitions:
    """Return the mean of models that share a layout."""
    models = [transitions for transitions, _ in draws.models.values()]
    return replace(models[0], data=sum(model.data for model in models) / len(models))


def _words(notes: list) -> tuple[str, ...]:
    return tuple(filter(None, notes))
