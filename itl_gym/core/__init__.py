"""Frozen, validated values: what every other package passes around."""

from itl_gym.core.dataset import Dataset
from itl_gym.core.mdp import FiniteMDP
from itl_gym.core.policy import Policy
from itl_gym.core.rewards import Rewards
from itl_gym.core.task import Task
from itl_gym.core.transitions import Transitions

__all__ = ["Dataset", "FiniteMDP", "Policy", "Rewards", "Task", "Transitions"]
