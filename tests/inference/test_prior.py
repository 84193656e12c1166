import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import itl_gym
from itl_gym import Dataset, FiniteMDP, Task
from itl_gym.agents import MLE, ConstrainedPosterior, DirichletPosterior
from itl_gym.envs import garnet, maze
from itl_gym.inference import BASES, MixturePrior
from itl_gym.inference.priors import rows
from itl_gym.inference.priors.bases import HeldOut
from itl_gym.inference.priors.variates import gamma


def random_log(seed, n_states=6, n_actions=2, size=30):
    rng = np.random.default_rng(seed)
    task = Task(
        n_states,
        n_actions,
        rng.random((n_states, n_actions)),
        terminal=[n_states - 1],
        coordinates=rng.integers(3, size=(n_states, 2)),
    )
    columns = rng.integers([n_states - 1, n_actions, n_states], size=(size, 3)).T
    return Dataset.from_arrays(*columns, terminated=rng.random(size) < 0.1 * (seed % 2)), task


def test_a_rows_multiplier_follows_the_dirichlet_multinomial():
    data, task = random_log(0)
    counts = data.counts(task)
    fitted, row = MixturePrior().fit(counts, task), counts.sum(axis=1).argmax()
    slots = slice(*fitted.dense.tables.indptr[row : row + 2])
    alphas, seen = fitted.dense.tables.pseudo_counts[slots], fitted.dense.tables.counts[slots]
    theirs = np.array([stats.dirichlet_multinomial(m * alphas, seen.sum()).pmf(seen) for m in MixturePrior.multipliers])
    assert fitted.multipliers.likelihoods[row] == pytest.approx(theirs / theirs.max())


@pytest.mark.parametrize("shape", [0.02, 0.5, 1.0, 7.0])
def test_gamma_variates(shape):
    rng = np.random.default_rng(0)
    assert stats.kstest([gamma(shape, rng) for _ in range(5000)], stats.gamma(shape).cdf).pvalue > 0.01


@given(st.integers(0, 1000))
def test_every_base_is_a_distribution_or_lends_nothing(seed):
    data, task = random_log(seed)
    counts = data.counts(task)
    pairs, successors = np.indices(counts.shape).reshape(2, -1)
    for make in BASES:
        if made := make(counts, task):
            base = HeldOut(made, counts)
            found = base.probabilities(pairs, base.positions(pairs, successors), counts.toarray().ravel())
            assert found.min() >= 0 and np.allclose(np.bincount(pairs, found), base.steps > 0), make.__name__


@pytest.mark.parametrize("make", BASES)
def test_no_pair_is_predicted_by_its_own_steps(make):
    """Pair 0 is the only one that jumps to state 9."""
    task = Task(10, 2, np.zeros(10), terminal=[8], coordinates=np.arange(10))
    counts = Dataset.from_arrays([0, 0, 0, 1, 2, 3], [0, 0, 1, 0, 0, 0], [9, 9, 1, 0, 3, 8]).counts(task)
    assert HeldOut(make(counts, task), counts).expect(np.eye(11)[:, [9]])[0, 0] == pytest.approx(0, abs=1e-12)


def test_rows_are_found_to_be_related_in_a_maze_and_not_in_a_garnet():
    for mdp, related in ((maze.build(), 1), (garnet.build(size=25), 0)):
        data = itl_gym.sample_transitions(mdp, mdp.task.policy(mdp.task.allowed), size=400, states="uniform", seed=0)
        task = mdp.task.replace(coordinates=None)
        assert MixturePrior().fit(data.counts(task), task).relatedness == pytest.approx(related, abs=0.1)


def test_without_coordinates_the_numbering_of_the_states_says_nothing():
    mdp, order = maze.build(), np.random.default_rng(0).permutation(25)
    data = itl_gym.record(itl_gym.envs.TabularEnv(mdp, 50), maze.behaviour(), episodes=10, seed=0)
    renumbered = Dataset.from_arrays(order[data.states], data.actions, order[data.next_states], rewards=data.rewards)
    first = DirichletPosterior().fit(data, Task(25, 4, terminal=[24]))
    second = DirichletPosterior().fit(renumbered, Task(25, 4, terminal=[order[24]]))
    assert np.allclose(first.model_.to_dense(), second.model_.to_dense()[order][:, :, order], atol=1e-6)
    assert np.allclose(first.policy_.probabilities[:24], second.policy_.probabilities[order][:24])


def test_the_sparse_mean_model_is_the_mean_of_the_draws(monkeypatch):
    monkeypatch.setattr(rows, "MAX_DENSE_ENTRIES", 0)
    agent = DirichletPosterior(draws=1500).fit(*random_log(1))
    assert (
        np.abs(np.mean([m.to_dense() for m in agent.posterior_.models()], axis=0) - agent.model_.to_dense()).mean()
        < 0.01
    )


def test_sparse_draws_match_the_dirichlet_in_mean_and_variance(monkeypatch):
    monkeypatch.setattr(rows, "MAX_DENSE_ENTRIES", 0)
    agent = DirichletPosterior(prior=1.5, draws=3000).fit(
        Dataset.from_arrays([0, 0], [0, 0], [1, 1]), Task(8, 1, np.arange(8))
    )
    drawn, truth = (
        np.array([m.to_dense()[0, 0] for m in agent.posterior_.models()]),
        stats.dirichlet(1.5 + 2 * np.eye(8)[1]),
    )
    assert drawn.mean(axis=0) == pytest.approx(truth.mean(), abs=0.01)
    assert drawn.var(axis=0) == pytest.approx(truth.var(), rel=0.15)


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


@pytest.mark.parametrize("n_states", [40, 600])
def test_unseen_rows_borrow_from_their_action(n_states):
    """One action steps along a line and the other resets, but the log has each in only half of the states."""
    states = np.arange(n_states)
    transitions = np.eye(n_states)[np.column_stack([np.minimum(states + 1, n_states - 1), 0 * states])]
    mdp, actions = FiniteMDP.from_arrays(transitions, states, coordinates=states), np.tile(states % 2, 3)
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
    transitions = np.concatenate([(1 - risks) * rng.dirichlet(np.full(12, 0.2), (13, 1)), risks], axis=2)
    mdp = itl_gym.FiniteMDP.from_arrays(transitions, np.ones(13), terminal=[12])
    behaviour = mdp.task.policy(np.tile([3, 2, 1], (13, 1)))
    data = itl_gym.sample_transitions(mdp, behaviour, size=6000, states="uniform", seed=0)
    learned = DirichletPosterior(draws=1).fit(data, mdp.task).model_.to_dense()[:12, :, 12].sum(axis=0)
    assert learned[2] / learned[0] < 0.7  # pooled by state alone, it is 0.9
