"""A prior and a behaviour model, added from outside the package."""

import inspect

import numpy as np
import pytest
from scipy import sparse
from scipy.special import log_softmax

import itl_gym
from itl_gym import FiniteMDP
from itl_gym.agents import ConstrainedPosterior, DirichletPosterior
from itl_gym.envs import garnet
from itl_gym.evaluation.metrics import normalised_score, transition_error
from itl_gym.inference import BASES, Base, Expert, Habit, MixturePrior

SIZE = 30
STATES = np.arange(SIZE)
# On a ring, action a multiplies the state's number by a + 2.
TRUTH = np.eye(SIZE)[STATES[:, None] * [2, 3, 4] % SIZE]
RING = FiniteMDP.from_arrays(0.9 * TRUTH + 0.1 / SIZE, np.random.default_rng(0).random(SIZE))


class Multiplying:
    """The prior that rows may multiply the state's number by given factors, if the log bears that out."""

    def __init__(self, factors):
        self.factors = factors

    def base(self, counts, task):
        landings = (np.arange(task.n_states)[:, None] * self.factors % task.n_states).ravel()
        table = sparse.csr_array((np.ones(len(landings)), (np.arange(len(landings)), landings)), counts.shape)
        return Base(table, exact=True)

    def fit(self, counts, task):
        return MixturePrior(bases=(*BASES, self.base)).fit(counts, task)


class Saboteur:
    """The behaviour model of someone who prefers the worst actions."""

    name = "saboteur"
    uses_values = True

    def grid(self, choices):
        return choices.scale * np.array([0.03, 0.3, 3]), np.full(3, 1 / 3)

    def log_likelihood(self, temperatures, q, choices):
        scores = np.where(choices.allowed[:, None], -q, -1e100) / temperatures[:, None, None, None]
        return np.einsum("tsda,sa->tsd", log_softmax(scores, axis=3), choices.counts)


@pytest.mark.parametrize("added", [Multiplying, Saboteur])
def test_each_takes_under_forty_lines(added):
    assert len(inspect.getsourcelines(added)[0]) < 40


def test_a_new_prior_counts_only_where_it_predicts():
    errors, regrets = np.zeros(3), np.zeros(3)
    for seed in range(6):
        behaviour = RING.task.policy(RING.task.allowed)
        data = itl_gym.sample_transitions(RING, behaviour, size=60, states="uniform", seed=seed)
        for position, prior in enumerate(["learned", Multiplying([2, 3, 4]), Multiplying([7, 11, 13])]):
            agent = DirichletPosterior(prior).fit(data, RING.task)
            errors[position] += transition_error(RING, agent.model_)
            regrets[position] += 1 - normalised_score(RING, agent.policy_)
    usual, right, wrong = errors
    assert right < 0.3 * usual
    assert wrong == pytest.approx(usual, rel=0.05)
    assert regrets[1] < 0.5 * regrets[0]


def test_a_new_behaviour_model_wins_on_its_own_logs_and_informs_the_policy():
    mdp = garnet.build(size=30, actions=2, goal=False)
    worst = mdp.task.policy(itl_gym.solve(mdp).q.argmin(axis=1))
    data = itl_gym.sample_transitions(mdp, worst, size=300, states="uniform", seed=0)
    agent = ConstrainedPosterior(behaviour_models=[Expert(), Habit(), Saboteur()]).fit(data, mdp.task)
    assert agent.posterior_.behaviour.probabilities["saboteur"] > 0.95
    assert normalised_score(mdp, agent.policy_) > normalised_score(
        mdp, ConstrainedPosterior().fit(data, mdp.task).policy_
    )
