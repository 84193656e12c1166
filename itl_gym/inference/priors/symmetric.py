"""The prior of Benac et al.: the same Dirichlet for every row."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from itl_gym.core import Task
from itl_gym.inference.priors.bases import HeldOut, uniform
from itl_gym.inference.priors.rows import DirichletRows


@dataclass(frozen=True)
class SymmetricPrior:
    """Add `alpha` imaginary steps to every feasible successor of every pair."""

    alpha: float = 1.0

    def fit(self, counts: Any, task: Task) -> DirichletRows:
        if not 0 < self.alpha < np.inf:
            raise ValueError(f"the prior must be 'learned' or a positive number, not {self.alpha!r}")
        base = HeldOut(uniform(counts, task), counts)
        widths = np.diff(base.table.indptr)[base.groups]
        return DirichletRows(counts, task, [base], self.alpha * widths[None])
