"""From a log to a posterior, given the four choices by name or as objects."""

import contextlib
from collections.abc import Sequence
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np

from itl_gym.core import Dataset, Task
from itl_gym.inference.behaviour.constraints import Constraints
from itl_gym.inference.decision import Cautious, MeanQ, Vote
from itl_gym.inference.posterior import Posterior
from itl_gym.inference.priors.mixture import MixturePrior
from itl_gym.inference.priors.symmetric import SymmetricPrior
from itl_gym.inference.priors.tied import TiedPrior
from itl_gym.inference.protocols import BehaviourModel, DecisionRule, Prior, Sampler
from itl_gym.inference.samplers.joint import Joint
from itl_gym.inference.samplers.repair import Repair
from itl_gym.inference.samplers.reweighted import Reweighted
from itl_gym.inference.samplers.rows import sweep_cost
from itl_gym.inference.samplers.rowwise import Rowwise
from itl_gym.inference.samplers.run import NotConvergedError, Sample, Target
from itl_gym.inference.unweighted import Unweighted

PriorChoice: TypeAlias = Literal["learned"] | float | Prior
SamplerChoice: TypeAlias = Literal["auto", "reweighted", "joint", "repair", "rowwise"] | Sampler
DecisionChoice: TypeAlias = Literal["cautious", "mean", "vote"] | DecisionRule

SAMPLERS: dict[str, Sampler] = {"reweighted": Reweighted(), "joint": Joint(), "repair": Repair(), "rowwise": Rowwise()}
DECISIONS: dict[str, DecisionRule] = {"cautious": Cautious(), "mean": MeanQ(), "vote": Vote()}
MAX_Q_VALUES = 250_000_000
EXACT_SWEEP_COST = 1.2e7
"""Up to this cost of a sweep, hard constraints go to the joint sampler unless another is named."""


def fit_posterior(
    dataset: Dataset,
    task: Task,
    rng: np.random.Generator,
    *,
    prior: PriorChoice = "learned",
    models: Sequence[BehaviourModel] = (),
    constraints: Constraints | None = None,
    sampler: SamplerChoice = "auto",
    draws: int | None = None,
) -> Posterior:
    """Return the posterior given a log, and either behaviour `models` that compete or hard `constraints`."""
    most = MAX_Q_VALUES // (task.n_states * task.n_actions)
    if draws is not None and not 1 <= draws <= most:
        raise ValueError(f"draws must be from 1 to {most:,} for this task, not {draws:,}")
    if len({model.name for model in models}) < len(models):
        raise ValueError("two behaviour models have the same name")
    chosen = _chosen("sampler", sampler, {"auto": _Automatic(), **SAMPLERS}, "sample")
    # Shared outcomes seldom leave hard constraints any room, and chains move one row at a time.
    may_tie = constraints is None and not isinstance(chosen, Joint)
    unweighted = Unweighted.fit(dataset, task, _prior(prior, dataset, task, may_tie))
    usual = int(np.clip(2e7 // unweighted.dynamics.entries, 64, 1000 if task.active.size <= 1000 else 400))
    sample = chosen.sample(Target(unweighted, tuple(models), constraints), draws or usual, rng)
    return Posterior(unweighted, sample, constraints)


def decision_rule(decision: DecisionChoice) -> DecisionRule:
    return _chosen("decision", decision, DECISIONS, "decide")


class _Automatic:
    """Reweighting or, under hard constraints, the joint sampler where it can converge and else repairs."""

    def sample(self, target: Target, draws: int, rng: np.random.Generator) -> Sample:
        if target.constraints is None:
            return Reweighted().sample(target, draws, rng)
        if sweep_cost(target.unweighted) <= EXACT_SWEEP_COST:
            with contextlib.suppress(NotConvergedError):
                return Joint().sample(target, draws, rng)
        return Repair().sample(target, draws, rng)


def _prior(prior: PriorChoice, dataset: Dataset, task: Task, may_tie: bool) -> Prior:
    if isinstance(prior, Real):
        return SymmetricPrior(float(prior))
    tied = may_tie and task.groups is not None and TiedPrior.suits(dataset.counts(task), task)
    return _chosen("prior", prior, {"learned": TiedPrior() if tied else MixturePrior()}, "fit", "a positive number, ")


def _chosen(kind: str, choice: Any, named: dict[str, Any], method: str, also: str = "") -> Any:
    """Return the object that a name stands for, or the one given."""
    found = named.get(choice) if isinstance(choice, str) else choice
    if not hasattr(found, method) or isinstance(found, type):
        names = ", ".join(map(repr, named))
        raise ValueError(f"the {kind} must be {names}, {also}or an object with a method `{method}`, not {choice!r}")
    return found
