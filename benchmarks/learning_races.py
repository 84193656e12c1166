"""The ℓ1 path and the samplers."""

import warnings

import gymnasium as gym
import numpy as np
from planning_races import numpy_batch
from racing import Entrant, Race
from sklearn.linear_model import LogisticRegression

import itl_gym
from itl_gym.agents import DirichletPosterior
from itl_gym.logistic.features import bumps, expected_features
from itl_gym.logistic.l1_path import l1_path
from itl_gym.logistic.logit import Choices


def races():
    yield _l1_race(1000, 2, 10)
    yield _l1_race(100_000, 20, 4)
    mdp, data = expert_log(7000)
    for draws in (1000, 10_000):
        agent = DirichletPosterior(prior=1.0, draws=draws, decision="vote")
        yield Race(
            f"A draw and solve at 16 × 6, in a fit of {draws:,}",
            2,
            Entrant(lambda _, agent=agent: agent.fit(data, mdp.task).posterior_.q, units=draws),
            {"batched NumPy": numpy_draws(mdp, data, draws)},
            lambda ours, theirs: np.allclose(ours.mean(axis=0), theirs.mean(axis=0), rtol=0.03),
        )


def expert_log(seed):
    """Return a random MDP, and 15 episodes of its ε = 4 expert."""
    env = gym.make("itl_gym/RandomMDP-v0", world_seed=seed)
    mdp = env.unwrapped.mdp
    return mdp, itl_gym.record(env, itl_gym.epsilon_expert(mdp, 4), episodes=15, seed=seed)


def numpy_draws(mdp, data, draws):
    """Return the entrant that draws models from Dirichlet(1 + counts) and solves them, in batched NumPy."""
    task, rng = mdp.task, np.random.default_rng(0)

    def run(_):
        shapes = np.ones((*task.shape, task.n_states))
        np.add.at(shapes, (data.states, data.actions, data.next_states), 1)
        models = rng.standard_gamma(shapes, (draws, *shapes.shape))
        models *= task.active[..., None] / models.sum(axis=3, keepdims=True)
        return numpy_batch(models, mdp.expected_rewards, task.discount)

    return Entrant(run, units=draws)


def _l1_race(samples, target, peers_share):
    """Fit a Boltzmann policy on the robot grid at 10 penalties, with a feature for each of the 441 states.

    The peer would take minutes on the large log, so it fits only the first `peers_share`, which are its quickest.
    """
    mdp = gym.make("itl_gym/RobotNavigation-v0").unwrapped.mdp
    task, policy = mdp.task, itl_gym.epsilon_expert(mdp, 0, temperature=1)
    data = itl_gym.sample_transitions(mdp, policy, size=samples, states="uniform", seed=0)
    features = expected_features(mdp, bumps(task.coordinates, task.coordinates))
    menus, penalties = np.arange(task.active.size) // task.n_actions, np.geomspace(1, 0.01, 10) * samples / 1000

    chosen, others = np.nonzero(np.arange(task.n_actions) != data.actions[:, None])
    firsts = data.states[chosen] * task.n_actions
    rows = features[firsts + data.actions[chosen]] - features[firsts + others]
    signs = 1 - np.arange(rows.shape[0]) % 2 * 2
    signed = rows.multiply(signs[:, None]).tocsr()
    signed.indices, signed.indptr = signed.indices.astype(np.int32), signed.indptr.astype(np.int32)

    def ours(_):
        return [fit.weights for fit in l1_path(Choices.of(features, menus, data.visits(task).ravel()), penalties)]

    def theirs(_):
        settings = {"l1_ratio": 1, "solver": "liblinear", "fit_intercept": False, "random_state": 0}
        with warnings.catch_warnings(action="ignore"):
            return [
                LogisticRegression(C=1 / each, **settings).fit(signed, signs).coef_[0]
                for each in penalties[:peers_share]
            ]

    def objectives(path):
        return np.logaddexp(0, -rows @ np.transpose(path)).sum(axis=0) + penalties[: len(path)] * np.abs(path).sum(
            axis=1
        )

    return Race(
        f"The ℓ1 path at {samples:,} samples",
        target,
        Entrant(ours),
        {f"liblinear, {peers_share} of 10 penalties": Entrant(theirs)},
        lambda first, second: np.allclose(objectives(first)[:peers_share], objectives(second), rtol=1e-3),
    )
