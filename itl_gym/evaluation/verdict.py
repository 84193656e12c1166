"""What a policy would gain over current practice, judged from the log alone.

The gain is evaluated exactly in each model drawn from the posterior. Those are beliefs given all of the log, so
choosing the policy from the same log does not bias them, as it biases an evaluation in the fitted model.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from itl_gym.core import FiniteMDP, Policy
from itl_gym.core.arrays import Array
from itl_gym.evaluation.practice import Practice
from itl_gym.inference.draws import sampling_discount
from itl_gym.inference.posterior import Posterior
from itl_gym.inference.samplers.reweighted import Reweighted
from itl_gym.inference.samplers.run import Target
from itl_gym.planning import evaluate

THIN = 10
"""A pair that was logged fewer times than this is thin."""
MODELS = 200


class Interval(NamedTuple):
    """An estimate with its 90% interval."""

    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        digits = int(np.clip(2 - np.floor(np.log10(max(self.high - self.low, 1e-6))), 0, 6))
        return f"{self.mean:z,.{digits}f} (90% interval {self.low:z,.{digits}f} to {self.high:z,.{digits}f})"


@dataclass(frozen=True)
class Verdict:
    """A policy beside current practice, in the task's own units: return per episode, or reward per step.

    Attributes:
        probability_better: The lower of the probabilities with and without the model of the expert.
        thin_decisions: The share of the policy's decisions that fall on thin pairs.
        thin_gain: The share of the gain that goes if practice is kept wherever the policy uses a thin pair.
    """

    gain: Interval
    value: Interval
    practice: Interval
    probability_better: float
    thin_decisions: float
    thin_gain: float

    @property
    def outcome(self) -> Literal["better", "worse", "cannot tell"]:
        return "better" if self.gain.low > 0 else "worse" if self.gain.high < 0 else "cannot tell"

    @property
    def headline(self) -> str:
        if self.outcome == "cannot tell":
            return "Cannot tell whether the policy is better than current practice."
        return f"The policy is {self.outcome} than current practice."

    def __str__(self) -> str:
        return (
            f"{self.headline} Its estimated gain is {self.gain}. {self.thin_decisions:z.0%} of its decisions, and "
            f"{self.thin_gain:z.0%} of the gain, rest on actions logged fewer than {THIN} times in their state."
        )


def judge(policy: Policy, posterior: Posterior, *, seed: int = 0) -> Verdict:
    """Return the verdict on a policy, given the default agent's posterior for the same log.

    Each interval spans those with and without the assumption that the logged actions are an expert's, so a
    verdict of "better" rests on neither. Without it, the models are drawn afresh: none helped choose the policy.
    """
    rng = np.random.default_rng([seed, 1])  # the agent's own stream would redraw the very models that chose the policy
    sampler, unweighted = Reweighted(sceptical_share=0), posterior.unweighted
    plain = Posterior(unweighted, sampler.sample(Target(unweighted), min(MODELS, posterior.diagnostics.draws), rng))
    beliefs = [plain, posterior] if posterior.expertise > 0.5 else [plain]
    samples = [_values(policy, belief, rng) for belief in beliefs]
    noise = 1e-9 * max(np.abs(values).max() for values in samples)
    gains = [np.where(np.abs(ours - theirs) > noise, ours - theirs, 0) for ours, theirs in samples]
    value, practice = (_span([values[side] for values in samples]) for side in (0, 1))
    better = min(float(np.mean(gain > 0)) for gain in gains)
    return Verdict(_span(gains), value, practice, better, *_thinness(policy, posterior))


def _values(policy: Policy, posterior: Posterior, rng: np.random.Generator) -> Array:
    """Return `[2, models]`: the value of the policy, and of a draw of current practice."""
    practice, values = Practice(posterior.visits, posterior.task), []
    for draw in posterior.kept[:: -(-len(posterior.kept) // MODELS)]:
        model = posterior.model(draw)
        values.append((_value(model, policy), _value(model, practice.draw(rng))))
    return np.transpose(values)


def _value(model: FiniteMDP, policy: Policy) -> float:
    discount = None if model.task.criterion == "average" else sampling_discount(model.task)
    return evaluate(model, policy, discount=discount).value


def _span(samples: list[Array]) -> Interval:
    # These quantiles cover a fresh draw 90% of the time, however few the models.
    bounds = np.array([np.quantile(values, [0.05, 0.95], method="weibull") for values in samples])
    return Interval(float(np.mean([values.mean() for values in samples])), float(bounds.min()), float(bounds.max()))


def _thinness(policy: Policy, posterior: Posterior) -> tuple[float, float]:
    task, practice = posterior.task, Practice(posterior.visits, posterior.task).policy
    model, thin = FiniteMDP(task, posterior.mean), posterior.visits < THIN
    decisions = [_value(model.with_rewards(counted), policy) for counted in (thin, np.ones(task.shape))]
    on_thin = (policy.probabilities * thin).sum(axis=1, keepdims=True) > 0.5
    without = task.policy(np.where(on_thin, practice.probabilities, policy.probabilities))
    whole, rest, usual = (_value(model, each) for each in (policy, without, practice))
    share = (whole - rest) / (whole - usual) if abs(whole - usual) > 1e-9 * abs(usual) else 0.0
    return float(np.clip(decisions[0] / decisions[1], 0, 1)), float(np.clip(share, 0, 1))
