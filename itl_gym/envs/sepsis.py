"""ICU-Sepsis (Choudhary et al. 2024): an MDP estimated from intensive-care records."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from gymnasium.error import DependencyNotInstalled
from numpy.lib.npyio import NpzFile

from itl_gym.core import FiniteMDP, Policy
from itl_gym.core.foreign import sepsis_model


@cache
def build() -> FiniteMDP:
    """Return the model: 716 states, 25 treatments, discount 1, and a reward of 1 for survival."""
    with _arrays() as arrays:
        return FiniteMDP(*sepsis_model(arrays))


@cache
def behaviour() -> Policy:
    """Return the clinicians' policy."""
    with _arrays() as arrays:
        return build().task.policy(arrays["expert_policy"])


def _arrays() -> NpzFile:
    # Importing the package would load the retired `gym`, which prints a notice, so only its file is read.
    spec = find_spec("icu_sepsis")
    if spec is None or spec.origin is None:
        raise DependencyNotInstalled("ICU-Sepsis needs the `sepsis` extra: pip install '.[sepsis]'")
    return np.load(Path(spec.origin).parent / "envs" / "assets" / "dynamics.npz")
