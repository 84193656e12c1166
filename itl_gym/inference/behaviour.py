"""How near to optimal the logged behaviour looks."""

from dataclasses import dataclass

import numpy as np

from itl_gym.core import Task
from itl_gym.core.arrays import Array


@dataclass(frozen=True)
class Behaviour:
    """What the posterior says of whoever chose the logged actions. Each triple is a median and a 90% interval.

    Attributes:
        skill: The share of a uniform policy's shortfall from the best action that the logged actions avoid:
            1 for an optimal expert, 0 for acting at random.
        uninformative: The probability that the logged actions carry no information about the dynamics.
        contradicted: Whether the log refutes the expert model, in which case the actions were not used.
        epsilon, temperature, lapse: The expert model's parameters, if it was used.
    """

    skill: tuple[float, float, float]
    uninformative: float
    contradicted: bool = False
    epsilon: tuple[float, float, float] | None = None
    temperature: tuple[float, float, float] | None = None
    lapse: tuple[float, float, float] | None = None

    def __str__(self) -> str:
        skill, low, high = self.skill
        score = f"they score {skill:z.2f} (90% interval {low:z.2f} to {high:z.2f}), where 0 is random and 1 is optimal"
        if self.contradicted:
            return (
                f"The behaviour looks like habit, not expertise, so the logged actions carry no information; {score}."
            )
        if self.epsilon is None:
            return f"The logged actions were not used as evidence; {score}."
        if self.uninformative > 0.5:
            return f"The logged actions carry no information (probability {self.uninformative:.2f}); {score}."
        kind = "close to optimal" if low > 0.8 else "better than random" if low > 0.1 else "of uncertain quality"
        return f"The logged actions look {kind}: {score}."


def describe_behaviour(q: Array, experts: Array | None, visits: Array, task: Task, *, contradicted: bool) -> Behaviour:
    """Return the summary of `[draws, S, A]` Q-values, with -inf where forbidden, and `[draws, 3]` experts."""
    uniform = visits.sum(axis=1, keepdims=True) * task.allowed / task.allowed.sum(axis=1, keepdims=True)
    skills = []
    for part in np.array_split(q, min(len(q), 1 + q.size // 1_000_000)):
        gaps = np.where(task.allowed, part.max(axis=2, keepdims=True) - part, 0)
        logged, random = np.tensordot(gaps, visits), np.tensordot(gaps, uniform)
        skills.append(np.divide(random - logged, random, out=np.zeros(len(part)), where=random > 0))
    skill = np.concatenate(skills)
    if experts is None:
        return Behaviour(_interval(skill), 1.0, contradicted)
    # A wide ε-ball or a high temperature is as uninformative as a lapse of 1, and shows as no skill.
    uninformative = float(np.mean((experts[:, 2] == 1) | (np.abs(skill) < 0.1)))
    return Behaviour(_interval(skill), uninformative, contradicted, *map(_interval, experts.T))


def _interval(samples: Array) -> tuple[float, float, float]:
    median, low, high = np.quantile(samples, [0.5, 0.05, 0.95]).tolist()
    return median, low, high
