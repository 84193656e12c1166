"""Single runs of the grid experiments of Xu et al. (2020, section 6.3). Each returns rows of a table."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any, Literal, TypeAlias

import numpy as np

from itl_gym.agents import ConstrainedPosterior, DirichletPosterior, L1Logistic
from itl_gym.core import FiniteMDP, Policy
from itl_gym.core.arrays import Array
from itl_gym.envs import disease, robot
from itl_gym.evaluation import metrics
from itl_gym.evaluation.recording import sample_transitions
from itl_gym.evaluation.regret import regret
from itl_gym.inference.greedy import greedy_policy
from itl_gym.planning import evaluate, solve

Row: TypeAlias = dict[str, Any]
Sampling: TypeAlias = Literal["stationary", "uniform"]

HORIZON = 1000
GRIDS = {"disease": disease.build, "robot": robot.build}
PAPER, UNREGULARISED, DEFAULT, CONSTRAINED = "ℓ1 (paper)", "unregularised", "ℓ1 (our default)", "constrained posterior"
LIBLINEAR, REFITTED, SHARED = "with liblinear", "with liblinear and a refit", "shared posterior mean"
AGENTS: dict[str, Callable[..., Any]] = {
    PAPER: partial(L1Logistic, "exact", bounce=False, refit=False),
    UNREGULARISED: partial(L1Logistic, "unregularised", bounce=False),
    DEFAULT: L1Logistic,
    CONSTRAINED: ConstrainedPosterior,
    LIBLINEAR: partial(L1Logistic, bounce=False, refit=False),
    REFITTED: partial(L1Logistic, bounce=False),
    SHARED: partial(DirichletPosterior, draws=1),
}


@cache
def world(grid: str) -> tuple[FiniteMDP, Policy]:
    """Return a grid and its optimal policy."""
    mdp = GRIDS[grid]()
    return mdp, solve(mdp).policy


def reference_rows(grid: str) -> list[Row]:
    """Return the scores of the policies that need no data."""
    mdp, expert = world(grid)
    policies = {"optimal": expert, "greedy": greedy_policy(mdp), "uniform": mdp.task.policy(mdp.task.allowed)}
    return [{"grid": grid, "method": name} | _scores(mdp, policy) for name, policy in policies.items()]


def grid_run(
    grid: str, sampling: Sampling, samples: int, run: int, methods: Iterable[str], seed: np.random.SeedSequence
) -> dict[str, list[Row]]:
    """Fit the methods to one dataset. Returns their scores, and the regret bounds of the logistic ones."""
    mdp, expert = world(grid)
    stationary = metrics.occupancy(mdp, expert)
    sampled = stationary if sampling == "stationary" else expert.probabilities / mdp.task.n_states
    tables: dict[str, list[Row]] = {"runs": [], "bounds": []}
    for method, agent in _fitted(grid, sampling, samples, methods, seed).items():
        key = {"grid": grid, "sampling": sampling, "samples": samples, "run": run, "method": method}
        divergence = metrics.transition_kl(mdp, agent.model_, sampled)
        tables["runs"].append(key | _scores(mdp, agent.policy_) | {"transition_kl": divergence})
        if isinstance(agent, L1Logistic):
            tables["bounds"] += [key | row for row in _bounds(mdp, expert, stationary, agent)]
    return tables


def bounce_run(samples: int, run: int, seed: np.random.SeedSequence) -> dict[str, list[Row]]:
    """Return the robot's transition KL divergence after each change that leads from the paper's estimator to ours."""
    mdp, expert = world("robot")
    weights = metrics.occupancy(mdp, expert)
    agents = _fitted("robot", "stationary", samples, (PAPER, LIBLINEAR, REFITTED, DEFAULT, SHARED), seed)
    key = {"samples": samples, "run": run}
    rows = [
        {"method": name, "transition_kl": metrics.transition_kl(mdp, agents[name].model_, weights)} for name in agents
    ]
    return {"bounce": [key | row for row in rows]}


def _fitted(
    grid: str, sampling: Sampling, samples: int, methods: Iterable[str], seed: np.random.SeedSequence
) -> dict[str, Any]:
    mdp, expert = world(grid)
    data_seed, agent_seed = seed.spawn(2)
    data = sample_transitions(mdp, expert, size=samples, states=sampling, seed=data_seed)
    return {method: AGENTS[method](seed=agent_seed).fit(data, mdp.task) for method in methods}


def _scores(mdp: FiniteMDP, policy: Policy) -> Row:
    return {
        "reward": evaluate(mdp, policy, horizon=HORIZON).value / HORIZON,
        "gain": metrics.average_reward(mdp, policy),
        "score": metrics.normalised_score(mdp, policy, horizon=HORIZON),
    }


def _bounds(mdp: FiniteMDP, expert: Policy, weights: Array, agent: L1Logistic) -> list[Row]:
    found = regret(mdp, expert, agent.model_, agent.policy_)
    # By Lemma 4.1 and Corollary 4.2, these equal the two divergences.
    policy_gap = metrics.policy_log_loss(agent.policy_, weights) - metrics.policy_log_loss(expert, weights)
    model_gap = metrics.transition_log_loss(mdp, agent.model_, weights) - metrics.transition_log_loss(mdp, mdp, weights)
    shared = {
        "regret": found.value,
        "policy_kl": found.policy_kl,
        "policy_loss_gap": policy_gap,
        "transition_kl": found.transition_kl,
        "transition_loss_gap": model_gap,
    }
    return [
        shared | {"condition": name, "kappa": bound.condition_number, "bound": bound.value, "verdict": bound.verdict}
        for name, bound in found.bounds.items()
    ]
