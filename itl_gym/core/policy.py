"""A stationary policy."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from itl_gym.core.arrays import Array, Seed, assign, distributions, generator


@dataclass(frozen=True, eq=False)
class Policy:
    """A table of action probabilities that can be called on an observation.

    Attributes:
        probabilities: `[S, A]`; each row sums to 1.
        offsets: The first observation and first action of an environment whose spaces do not start at 0.
        seed: Seeds the actions that calls draw. `rollout` and `record` use their own seed instead.
    """

    probabilities: Array
    offsets: tuple[int, int] = (0, 0)
    seed: Seed = None

    def __post_init__(self) -> None:
        table = np.asarray(self.probabilities)
        if table.dtype.kind not in "biuf":
            raise ValueError("a policy is a table of numbers; itl_gym.io.logs.read_policy reads one with labels")
        if table.ndim != 2 or not table.size:
            raise ValueError(
                f"a policy is a [states, actions] table, not an array of shape {table.shape}; "
                "task.policy(actions) makes one from an action for each state"
            )
        assign(self, probabilities=distributions(table.astype(float), "the policy in state {}".format))

    def __call__(self, observation: int) -> int:
        """Draw an action, in the environment's own numbering."""
        state = int(observation) - self.offsets[0]
        if not 0 <= state < len(self.probabilities):
            raise ValueError(f"observation {observation} is not one of the policy's {len(self.probabilities)} states")
        return int(self._rng.choice(self.probabilities.shape[1], p=self.probabilities[state])) + self.offsets[1]

    @cached_property
    def _rng(self) -> np.random.Generator:
        return generator(self.seed)
