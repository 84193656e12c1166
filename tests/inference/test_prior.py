import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import itl_gym
from itl_gym import Dataset, FiniteMDP, Task
from itl_gym.agents import MLE, ConstrainedPosterior, DirichletPosterior
from itl_gym.envs import garnet
from itl_gym.inference import fitting
from itl_gym.inference.pooling import learned_poolings, log_marginals
from itl_gym.inference.prior import fit_prior
from itl_gym.inference.samplers.variates import gamma


def random_log(seed, n_states=6, n_actions=2, size=30):
    rng = np.random.default_rng(seed)
    task = Task(n_states, n_actions, rng.random((n_states, n_actions)), terminal=[n_states - 1])
    columns = rng.integers([n_states - 1, n_actions, n_states], size=(size, 3)).T
    return Dataset.from_arrays(*columns, terminated=rng.random(size) < 0.1 * (seed % 2)), task


def test_marginal_likelihood_is_the_dirichlet_multinomial():
    counts, base = np.array([3.0, 0, 2]), np.array([0.2, 0.5, 0.3])
    ours = log_marginals(np.zeros(2, int), counts[[0, 2]], np.array([5.0]), base[[0, 2]], np.array([4.0]))
    orderings = 10
    assert np.exp(ours[0]) * orderings == pytest.approx(stats.dirichlet_multinomial(4 * base, 5).pmf(counts))


@pytest.mark.parametrize("shape", [0.02, 0.5, 1.0, 7.0])
def test_gamma_variates(shape):
    rng = np.random.default_rng(0)
    assert stats.kstest([gamma(shape, rng) for _ in range(5000)], stats.gamma(shape).cdf).pvalue > 0.01


@given(st.integers(0, 1000))
def test_every_base_is_a_distribution(seed):
    data, task = random_log(seed)
    counts = data.counts(task)
    rows, columns = np.indices(counts.shape).reshape(2, -1)
    for pooling in learned_poolings(counts, task).values():
        base = pooling.base(rows, columns, counts.toarray().ravel(), counts.sum(axis=1)).reshape(counts.shape)
        assert base.min() >= 0 and np.allclose(base.sum(axis=1), 1), pooling.name


def test_the_sparse_mean_model_is_the_mean_of_the_draws(monkeypatch):
    monkeypatch.setattr(fitting, "EXACT_WORK", 0)
    agent = DirichletPosterior(draws=1500).fit(*random_log(1))
    assert (
        np.abs(np.mean([m.to_dense() for m in agent.posterior_.models()], axis=0) - agent.model_.to_dense()).mean()
        < 0.01
    )


def test_sparse_draws_match_the_dirichlet_in_mean_and_variance(monkeypatch):
    monkeypatch.setattr(fitting, "EXACT_WORK", 0)
    agent = DirichletPosterior(prior=1.5, draws=3000).fit(
        Dataset.from_arrays([0, 0], [0, 0], [1, 1]), Task(8, 1, np.arange(8))
    )
    rows, truth = (
        np.array([m.to_dense()[0, 0] for m in agent.posterior_.models()]),
        stats.dirichlet(1.5 + 2 * np.eye(8)[1]),
    )
    assert rows.mean(axis=0) == pytest.approx(truth.mean(), abs=0.01)
    assert rows.var(axis=0) == pytest.approx(truth.var(), rel=0.15)


def test_a_flat_prior_gives_the_add_one_estimate():
    data, task = random_log(0)
    assert np.allclose(
        DirichletPosterior(1.0, 1).fit(data, task).model_.to_dense(), MLE().fit(data, task).model_.to_dense()
    )


@pytest.mark.parametrize("agent", [DirichletPosterior, ConstrainedPosterior])
def test_tiny_concentrations_give_valid_draws(agent):
    posterior = agent(prior=1e-6, draws=100).fit(*random_log(0, size=4)).posterior_
    assert np.isfinite(posterior.q).all()
    assert np.allclose([model.to_dense().sum(axis=2) for model in posterior.models()], 1)


def test_the_prior_learns_the_size_of_the_support():
    mdp = garnet.build(size=40, successors=3, goal=False)
    data = itl_gym.sample_transitions(mdp, mdp.task.policy(mdp.task.allowed), size=8000, states="uniform", seed=0)
    prior = fit_prior(data.counts(mdp.task), mdp.task, "learned")
    assert prior.memberships()[:, prior.supports == 3].sum(axis=1).mean() > 0.9


@pytest.mark.parametrize("n_states", [40, 600])
def test_unseen_rows_borrow_from_their_action(n_states):
    """One action steps along a line and the other resets, but the log has each in only half of the states."""
    states = np.arange(n_states)
    transitions = np.eye(n_states)[np.column_stack([np.minimum(states + 1, n_states - 1), 0 * states])]
    mdp, actions = FiniteMDP.from_arrays(transitions, states), np.tile(states % 2, 3)
    data = Dataset.from_arrays(np.tile(states, 3), actions, transitions[np.tile(states, 3), actions].argmax(axis=1))
    learned = DirichletPosterior(draws=2).fit(data, mdp.task).model_.to_dense()
    assert (learned * transitions).sum(axis=2).min() > 0.8


def test_a_large_model_stays_sparse():
    states = np.arange(5000)
    data = Dataset.from_arrays(states[:-1], states[:-1] % 2, states[1:])
    agent = DirichletPosterior(draws=3).fit(data, Task(5000, 2, states == 4999))
    assert all(len(model.transitions.data) < 300_000 for model in (agent.model_, *agent.posterior_.models()))


def test_an_effect_that_an_action_has_in_every_state_is_not_pooled_away():
    """Each state has its own successors and risk of ending, and the rare action 2 halves that risk."""
    rng = np.random.default_rng(0)
    risks = np.outer(rng.uniform(0.1, 0.3, 13), [1, 1, 0.5])[..., None]
    rows = np.concatenate([(1 - risks) * rng.dirichlet(np.full(12, 0.2), (13, 1)), risks], axis=2)
    mdp = itl_gym.FiniteMDP.from_arrays(rows, np.ones(13), terminal=[12])
    behaviour = mdp.task.policy(np.tile([3, 2, 1], (13, 1)))
    data = itl_gym.sample_transitions(mdp, behaviour, size=6000, states="uniform", seed=0)
    learned = DirichletPosterior(draws=1).fit(data, mdp.task).model_.to_dense()[:12, :, 12].sum(axis=0)
    assert learned[2] / learned[0] < 0.7  # pooled by state alone, it is 0.9
