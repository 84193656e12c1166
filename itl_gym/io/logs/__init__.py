"""A table of past decisions as a dataset and a task, and a dataset as such a table."""

from itl_gym.io.logs.account import Account
from itl_gym.io.logs.log import Log, Unfinished
from itl_gym.io.logs.reader import dataset_frame, read_log
from itl_gym.io.policies import read_policy

__all__ = ["Account", "Log", "Unfinished", "dataset_frame", "read_log", "read_policy"]
