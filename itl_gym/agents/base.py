"""What agents have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, Self

from numpy.typing import ArrayLike

from itl_gym.core import Dataset, FiniteMDP, Policy, Rewards, Task
from itl_gym.core.arrays import Array
from itl_gym.inference.frequencies import smoothed_model
from itl_gym.inference.priors.rewards import with_known_rewards


@dataclass
class Agent:
    """A dataclass of settings that scikit-learn's `clone` and parameter searches can work with."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the settings by name. `deep` is scikit-learn's, and changes nothing here."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **settings: Any) -> Self:
        """Change some settings, and return the agent."""
        if unknown := settings.keys() - self.get_params().keys():
            raise ValueError(f"{type(self).__name__} has no setting {min(unknown)!r}")
        vars(self).update(settings)
        return self


class CountingAgent(Agent, ABC):
    """An agent whose model is the logged frequencies, and whose policy follows from that model and the counts."""

    def fit(self, dataset: Dataset, task: Task) -> Self:
        """Learn `model_` and `policy_` from a log, and return the agent."""
        task = with_known_rewards(dataset, task)
        counts = dataset.counts(task)
        self._visits = counts.sum(axis=1).reshape(task.shape)
        self.model_ = smoothed_model(counts, task, getattr(self, "smoothing", 0.0))
        self.policy_ = self._policy(self.model_, self._visits)
        return self

    def plan(self, rewards: ArrayLike | Rewards) -> Policy:
        """Return the policy that the same method gives for other rewards."""
        return self._policy(self.model_.with_rewards(rewards), self._visits)

    @abstractmethod
    def _policy(self, model: FiniteMDP, visits: Array) -> Policy: ...


def check_not_negative(**settings: float | None) -> None:
    """Raise if a setting that is given is not a finite number, 0 or more."""
    for name, value in settings.items():
        if value is not None and not 0 <= value < float("inf"):
            raise ValueError(f"{name} must be 0 or more, not {value}")
