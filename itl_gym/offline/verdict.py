"""What a log says of a policy beside current practice."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import ndtri

from itl_gym.offline.checks import Check
from itl_gym.offline.interval import Interval
from itl_gym.offline.sensitivity import Sensitivity

THIN = 10
"""A pair that was logged fewer times than this is thin."""


@dataclass(frozen=True)
class Verdict:
    """A policy beside current practice, in return per episode.

    Attributes:
        gain: It combines the next two, and then allows for what the checks found.
        posterior_gain, held_out_gain: The two lines of evidence, if the state holds all that matters.
        value, practice: What the policy and current practice are worth.
        logged_return: What the logged episodes earned. The model completes those that were cut off.
        checks: Of the assumptions. Those that failed come first, and the first names the likeliest cause.
        sensitivity: How strong an unrecorded cause would have to be to erase the gain, if there is one.
        swayed_by: A part of the history that predicts the logged actions, though not their outcomes.
        reason: Why the outcome is "cannot tell".
        is_fixed: Whether the policy was taken as fixed before the log was seen, and not as chosen from it.
        probability_better: By the posterior alone.
        thin_decisions: The share of the policy's decisions that fall on thin pairs.
        thin_gain: The share of the gain that goes if practice is kept wherever the policy uses a thin pair.
    """

    gain: Interval
    posterior_gain: Interval
    held_out_gain: Interval
    value: Interval
    practice: Interval
    logged_return: Interval
    checks: tuple[Check, ...]
    sensitivity: Sensitivity | None
    swayed_by: str | None
    reason: str | None
    is_fixed: bool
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

    @property
    def basis(self) -> str:
        """Whether the interval allows for the policy's having been chosen from the log, as a sentence."""
        if self.is_fixed:
            return (
                "The policy is taken as fixed before this log was seen; if it was tuned on it, the gain is overstated."
            )
        return "The interval allows for the policy's having been chosen from this same log."

    @property
    def unseen_causes(self) -> str:
        """What no check can rule out, as sentences."""
        hint = self.swayed_by and (
            f"The logged choices depend on {self.swayed_by}. If that is more than habit, those who chose saw something"
            " that the state leaves out, and the gain may be far off."
        )
        return " ".join(str(part) for part in (self.sensitivity, hint) if part)

    @property
    def failed(self) -> tuple[Check, ...]:
        return tuple(check for check in self.checks if not check.passed)

    @property
    def explanation(self) -> str:
        """The gain and what it rests on, without the headline and the checks."""
        thin = (
            f"{self.thin_decisions:z.0%} of its decisions, and {self.thin_gain:z.0%} of the gain, rest on actions"
            f" logged fewer than {THIN} times in their state."
        )
        parts = f"Its estimated gain is {self.gain}.", self.reason, self.basis, thin, self.unseen_causes
        return " ".join(str(part) for part in parts if part)

    def __str__(self) -> str:
        failed = (f"Failed check ({check.name}): {check}" for check in self.failed)
        return "\n".join([f"{self.headline} {self.explanation}", *failed])


def combined(modelled: Interval, measured: Interval, tested: Interval) -> Interval:
    """Return one interval from the posterior's and the held-out one, `measured`, which is `tested` once widened.

    The posterior flatters a policy that was chosen from its log, and the folds' policies had less data than the final
    one, so the estimate is their mean. Both rest on the same steps, so the interval is as wide as the wider, and wider
    still as they disagree. It excludes 0 only if both do.
    """
    mean, disagreement = (modelled.mean + measured.mean) / 2, (modelled.mean - measured.mean) / 2
    reaches = np.max([[each.mean - each.low, each.high - each.mean] for each in (modelled, measured)], axis=0)
    below, above = np.hypot(reaches, ndtri((1 + modelled.level) / 2) * disagreement).tolist()
    gain = Interval(mean, mean - below, mean + above, modelled.level)
    agree = min(modelled.low, tested.low) > 0 or max(modelled.high, tested.high) < 0
    return gain if agree else gain.spanning(0)


def undecided_because(
    gain: Interval, markov: Interval, modelled: Interval, held_out: Interval, worst: Check
) -> str | None:
    """Return why the outcome is "cannot tell", or None if it is not. `markov` is the gain before the checks."""
    if gain.low > 0 or gain.high < 0:
        return None
    if markov.low > 0 or markov.high < 0:
        looks = "better" if markov.low > 0 else "worse"
        return f"By the state alone the policy looks {looks}, but the {worst.name} check failed."
    if modelled.low > 0:
        return "The model expects a gain, but held-out episodes do not confirm it."
    if held_out.low > 0:
        return "Held-out episodes show a gain, but the posterior over models does not confirm it."
    if gain.low == 0 < gain.high:
        return "Only a model with a hidden context shows a gain, and that is not evidence enough."
    return "Any gain or loss is too small to show in this much data."
