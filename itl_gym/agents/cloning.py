"""Behaviour cloning."""

from dataclasses import dataclass
from typing import Self

from itl_gym.agents.base import Agent
from itl_gym.core import Dataset, Task


@dataclass
class BehaviourCloning(Agent):
    """Do as the log does, and act uniformly in states that it never visits.

    Args:
        most_frequent: Take only the most frequent action (sharing ties), instead of the frequencies.
    """

    most_frequent: bool = False

    def fit(self, dataset: Dataset, task: Task) -> Self:
        visits = dataset.visits(task)
        self.policy_ = task.policy(visits == visits.max(axis=1, keepdims=True) if self.most_frequent else visits)
        return self
