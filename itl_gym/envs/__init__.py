"""Any finite MDP as a Gymnasium environment, and one small builder per domain."""

from itl_gym.envs.tabular import TabularEnv
from itl_gym.envs.vector import TabularVectorEnv

__all__ = ["TabularEnv", "TabularVectorEnv"]
