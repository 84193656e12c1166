"""From a log to a recommendation and a verdict. Fitting and evaluating share this, so that they agree."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from itl_gym.agents import ConstrainedPosterior
from itl_gym.core import Dataset, Task
from itl_gym.core.arrays import Array
from itl_gym.inference.behaviour.habit import Habit
from itl_gym.inference.priors.mixture import MixturePrior
from itl_gym.inference.protocols import Prior
from itl_gym.inference.unweighted import Unweighted
from itl_gym.offline.assumptions import Assumptions
from itl_gym.offline.bayesian import SAMPLER, actions_matter, drawn_values, prior_error, without_behaviour
from itl_gym.offline.checks import logged_return, return_check
from itl_gym.offline.following import Following
from itl_gym.offline.held_out import Fold, allowing_for_choice, held_out_gain, split
from itl_gym.offline.interval import LEVEL, Interval, check_level
from itl_gym.offline.panel import Panel
from itl_gym.offline.practice import Practice, departs
from itl_gym.offline.recommendation import NEGLIGIBLE, THRESHOLD, Recommendation, Standard
from itl_gym.offline.sensitivity import sensitivity, worst_losses
from itl_gym.offline.verdict import THIN, Verdict, combined, undecided_because

Proposer = Callable[[Dataset, Task], Array]
"""Fits an agent, and returns its policy's table."""

FEWEST_DRAWS, MOST_DRAWS = 80, 400
"""Of the whole log's posterior. A fold's has a quarter as many."""
FOLD_SAMPLER = replace(SAMPLER, evidence_draws=64, mean_draws=192)


class Evidence:
    """All that one log says about policies.

    Args:
        proposer: What proposes the changes, if not the default agent.
        threshold: The probability with which a change must beat current practice in its state.

    Attributes:
        agent: The default agent, fitted. Its posterior is one line of evidence for every verdict.
    """

    def __init__(
        self,
        panel: Panel,
        *,
        proposer: Proposer | None = None,
        prior: Prior | None = None,
        level: float = LEVEL,
        threshold: float = THRESHOLD,
        seed: int = 0,
    ) -> None:
        check_level(level)
        if not 0.5 <= threshold < 1:
            raise ValueError(f"the threshold must be at least 0.5 and below 1, not {threshold}")
        self._panel, self._proposer, self._prior, self._seed = panel, proposer, prior or MixturePrior(), seed
        self._draws = int(np.clip(2_000_000 // panel.task.active.size, FEWEST_DRAWS, MOST_DRAWS))
        self.agent = ConstrainedPosterior(sampler=SAMPLER, prior=self._prior, draws=self._draws, seed=seed)
        self.agent.fit(panel.dataset, panel.task)
        self.practice = Practice(panel.visits, panel.task)
        self._plain = without_behaviour(self.agent.posterior_, self._stream(1))
        self._usual = Following(self._plain.unweighted.mean_model(), self.practice.policy.probabilities)
        deviations = panel.residuals(self._usual.targets(panel)), panel.rewards - panel.rewards.mean()
        margin = NEGLIGIBLE * max(np.abs(each).mean() for each in deviations)
        self._standard = Standard(self._usual.table, margin, threshold, level)
        self._assumptions = Assumptions(panel, self._usual, level, self._stream(2))

    @cached_property
    def recommendation(self) -> Recommendation:
        """The proposed policy where the log supports it, and current practice elsewhere."""
        task, standard, posterior = self._panel.task, self._standard, self.agent.posterior_
        supported, advantage = self._supported
        table = self._assumptions.revised(supported, standard.threshold)
        withdrawn = departs(supported, standard.practice, task)
        status = standard.statuses(table, withdrawn, advantage, posterior, self._plain)
        return Recommendation(task.policy(table), self.practice.policy, status, advantage)

    def verdict(self, table: Array, *, is_fixed: bool) -> Verdict:
        """Return the verdict on a policy's table.

        Unless it `is_fixed`, it counts as chosen from this log wherever it is what the proposer's fit supports.
        """
        panel, usual, level = self._panel, self._usual, self._standard.level
        changed = departs(table, usual.table, panel.task)
        table = np.where(changed[:, None], table, usual.table)
        ours, (least, most) = Following(usual.model, table), panel.value_range

        values = drawn_values(self._plain, table, self.practice, self._stream(3))
        # Many thin rows, each drawn a little towards the prior, add up. The log's own steps correct the level.
        values += usual.value + usual.shortfall(panel) - np.median(values[1])
        values[0] += prior_error(self._plain, ours, usual)
        values = values.clip(least, most)
        gains = np.where(np.abs(values[0] - values[1]) > 1e-9 * np.abs(values).max(), values[0] - values[1], 0)
        value, practice, modelled = (Interval.of_draws(draws, level) for draws in (*values, gains))
        logged = logged_return(panel, usual, practice).clipped(least, most)
        agreement, later = return_check(logged, practice), self._assumptions.unexplained(ours)
        checks = (*self._assumptions.checks, later.check, agreement)
        checks = tuple(sorted(checks, key=lambda check: (check.passed, -check.strength)))

        gain = held_out = modelled
        losses = worst_losses(panel, ours, usual)
        reason: str | None = "It changes nothing."
        if changed.any():
            possible = least - practice.high, most - practice.low
            held_out = measured = held_out_gain(panel, usual.table, self._folds(table, is_fixed), level)
            if not is_fixed:
                held_out = allowing_for_choice(measured, actions_matter(self._plain, usual.table))
            markov = combined(modelled, measured.clipped(*possible), held_out)
            gain, held_out = self._assumptions.corrected(markov, table), held_out.clipped(*possible)
            doubt = max(map(abs, later.size)) + abs(logged.mean - practice.mean) * (not agreement.passed)
            if self._assumptions.confounded:
                doubt, gain = doubt + losses[-1], gain.spanning(0)
            gain = gain.spanning(gain.low - doubt, gain.high + doubt).clipped(*possible)
            gain = gain if markov.low > 0 else gain.spanning(min(gain.low, 0))  # a context cannot grant a "better"
            reason = undecided_because(gain, markov, modelled, held_out, checks[0])

        value = value.shifted(gain.mean - modelled.mean).spanning(*gain.shifted(practice.mean))
        return Verdict(
            gain,
            modelled,
            held_out,
            value.clipped(least, most),
            practice if checks[0].passed else practice.spanning(*logged),
            logged,
            checks,
            sensitivity(losses, gain) if gain.mean > 0 else None,
            self._assumptions.swayed_by,
            reason,
            is_fixed,
            float(np.mean(gains > 0)),
            *self._thinness(ours),
        )

    @cached_property
    def _supported(self) -> tuple[Array, Array]:
        return self._support(self.agent, self._panel.dataset)

    def _support(self, agent: ConstrainedPosterior, data: Dataset) -> tuple[Array, Array]:
        """Return the table that the Markov model of some steps supports, and the advantages."""
        posterior = agent.posterior_
        candidate = self._proposer(data, posterior.task) if self._proposer else agent.policy_.probabilities
        return self._standard.supported(posterior, candidate)

    def _folds(self, table: Array, is_fixed: bool) -> list[Fold]:
        # Weighing an expert is most of a fit's work, and is spared where the whole log rules one out.
        panel, folds, models = self._panel, [], None if self.agent.posterior_.expertise else [Habit()]
        for steps in split(panel, self._stream(4)):
            data = panel.dataset[~steps]
            if is_fixed:
                folds.append(Fold(steps, Unweighted.fit(data, panel.task, self._prior).mean_model(), table))
                continue
            agent = replace(self.agent, sampler=FOLD_SAMPLER, draws=self._draws // 4, behaviour_models=models)
            imposed = departs(table, self._supported[0], panel.task)[:, None]
            chosen = np.where(imposed, table, self._support(agent.fit(data, panel.task), data)[0])
            folds.append(Fold(steps, agent.posterior_.unweighted.mean_model(), chosen))
        return folds

    def _thinness(self, ours: Following) -> tuple[float, float]:
        usual = self._usual
        on_thin = (ours.table * (self._panel.visits < THIN)).sum(axis=1)
        rest = Following(usual.model, np.where(on_thin[:, None] > 0.5, usual.table, ours.table))
        whole = ours.value - usual.value
        share = (ours.value - rest.value) / whole if abs(whole) > 1e-9 * abs(usual.value) else 0.0
        return float(np.clip(ours.visits @ on_thin / ours.visits.sum(), 0, 1)), float(np.clip(share, 0, 1))

    def _stream(self, purpose: int) -> np.random.Generator:
        """Return random numbers for one purpose. The agent's own would redraw the very models that chose the policy."""
        return np.random.default_rng([self._seed, purpose])
