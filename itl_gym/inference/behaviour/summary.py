"""Who seems to have chosen the logged actions, and how near to optimal those look."""

from dataclasses import dataclass, field

import numpy as np

from itl_gym.core import Task
from itl_gym.core.arrays import Array
from itl_gym.inference.behaviour.expert import Expert
from itl_gym.inference.behaviour.weighing import Weighing

Triple = tuple[float, float, float]


@dataclass(frozen=True)
class Behaviour:
    """What the posterior says of whoever chose the logged actions. Each triple is a median and a 90% interval.

    Attributes:
        skill: The share of a uniform policy's shortfall from the best action that the logged actions avoid:
            1 for an optimal expert, 0 for acting at random.
        uninformative: The probability that the logged actions carry no information about the dynamics.
        probabilities: The posterior probability of each behaviour model, by name.
        untested: Whether the log shows only one action in every state, and so cannot tell expertise from habit.
        epsilon, temperature, lapse: The expert model's parameters, if the actions were an expert's.
    """

    skill: Triple
    uninformative: float
    probabilities: dict[str, float] = field(default_factory=dict)
    untested: bool = False
    epsilon: Triple | None = None
    temperature: Triple | None = None
    lapse: Triple | None = None

    def __str__(self) -> str:
        skill, low, high = self.skill
        score = f"they score {skill:z.2f} (90% interval {low:z.2f} to {high:z.2f}), where 0 is random and 1 is optimal"
        if self.untested:
            return (
                "Only one action was ever taken in each state, so the log cannot tell expertise from habit. Whatever "
                "is said of the other actions rests on assumptions alone."
            )
        if self.uninformative == 1 and not self.probabilities:
            return f"The logged actions were not used as evidence; {score}."
        if self.uninformative > 0.5:
            likeliest = max(self.probabilities, key=self.probabilities.__getitem__)
            return (
                f"The logged actions carry no information about the dynamics (probability {self.uninformative:.2f}), "
                f'and the likeliest behaviour model is "{likeliest}"; {score}.'
            )
        kind = "close to optimal" if low > 0.8 else "better than random" if low > 0.1 else "of uncertain quality"
        return f"The logged actions look {kind}: {score}."


def describe_behaviour(q: Array, weighing: Weighing | None, visits: Array, task: Task) -> Behaviour:
    """Return the summary of `[draws, S, A]` Q-values, -inf where forbidden. No `weighing` means a known expert."""
    uniform = visits.sum(axis=1, keepdims=True) * task.allowed / task.allowed.sum(axis=1, keepdims=True)
    skills = []
    for part in np.array_split(q, min(len(q), 1 + q.size // 1_000_000)):
        gaps = np.where(task.allowed, part.max(axis=2, keepdims=True) - part, 0)
        logged, random = np.tensordot(gaps, visits), np.tensordot(gaps, uniform)
        skills.append(np.divide(random - logged, random, out=np.zeros(len(part)), where=random > 0))
    skill = _interval(np.concatenate(skills))
    if weighing is None:
        return Behaviour(skill, 0.0)
    untested = bool(len(weighing.choices.states)) and bool((np.count_nonzero(visits, axis=1) <= 1).all())
    experts = [each for each in weighing.hypotheses if isinstance(each.model, Expert)]
    settings, weights = np.array([each.setting[:3] for each in experts]), [each.probability for each in experts]
    parameters = (_interval(column, weights) for column in settings.T)
    return Behaviour(skill, 1 - weighing.informative, weighing.probabilities, untested, *parameters)


def _interval(samples: Array, weights: list[float] | None = None) -> Triple:
    median, low, high = np.quantile(samples, [0.5, 0.05, 0.95], weights=weights, method="inverted_cdf").tolist()
    return median, low, high
