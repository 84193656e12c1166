"""The planner against enumeration and dense linear algebra, on small models with every feature."""

import contextlib
import itertools
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from itl_gym import FiniteMDP, Task, evaluate, solve
from itl_gym.core import Transitions
from itl_gym.planning import chains, optimal, solve_batch, stationary_distribution, values


class World(NamedTuple):
    """A model, and its plain arrays: `[S, A, S + 1]` with the sink last, `[S, A]`, and a random policy."""

    mdp: FiniteMDP
    transitions: np.ndarray
    rewards: np.ndarray
    policy: np.ndarray

    def chain(self, table):
        """Return a policy's matrix and rewards over the states and the sink. Whatever has ended stays put."""
        matrix = np.pad(np.einsum("sa,sat->st", table, self.transitions), ((0, 1), (0, 0)))
        return matrix + np.diag(matrix.sum(axis=1) == 0), np.append((table * self.rewards).sum(axis=1), 0)

    def deterministic_policies(self):
        allowed = self.mdp.task.allowed
        return [np.eye(allowed.shape[1])[list(each)] for each in itertools.product(*map(np.flatnonzero, allowed))]

    def q(self, ahead, discount):
        q = self.rewards + discount * self.transitions[..., :-1] @ ahead
        return np.where(self.mdp.task.allowed, q, -np.inf)


@st.composite
def worlds(draw, bases, costs=False, **settings):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n_states, n_actions, n_bases = rng.choice([1, 2, 3, 4, 4, 4]), rng.choice([1, 2, 2, 3]), 2 * bases
    width, n_pairs = n_states + 1, n_states * n_actions
    # One successor a row gives periodic chains and several classes, and small whole rewards give ties.
    branching, sink = rng.integers(1, 4), rng.random() < 0.4
    matrix = np.zeros((n_pairs + n_bases, width + n_bases))
    for row in range(len(matrix)):
        columns = np.arange(width + (n_bases if row < n_pairs else row - n_pairs))
        chosen = rng.choice(columns[sink | (columns != n_states)], branching)
        np.add.at(matrix[row], chosen, rng.uniform(0.2, 1, branching))
    matrix /= matrix.sum(axis=1, keepdims=True)
    written_out = np.linalg.solve(np.eye(n_bases) - matrix[n_pairs:, width:], matrix[n_pairs:, :width])
    dense = (matrix[:n_pairs, :width] + matrix[:n_pairs, width:] @ written_out).reshape(n_states, n_actions, width)

    terminal = (rng.random(n_states) < 0.2) & (np.arange(n_states) > 0)
    allowed = rng.random((n_states, n_actions)) < 0.7
    allowed[np.arange(n_states), rng.integers(n_actions, size=n_states)] = True
    initial = rng.random(n_states) * (rng.random(n_states) < 0.6) * ~terminal + (np.arange(n_states) == 0)
    by_successor = not (sink or costs) and rng.random() < 0.5
    given = rng.integers(-3, 1 if costs else 4, (n_states, n_actions, n_states)[: 2 + by_successor])
    rewards = (dense[..., :-1] * given).sum(axis=2) if by_successor else given

    task = Task(
        n_states, n_actions, given, initial=initial / initial.sum(), terminal=terminal, allowed=allowed, **settings
    )
    active = allowed & ~terminal[:, None]
    policy = task.policy(rng.random(task.shape) * (rng.random(task.shape) < 0.6)).probabilities
    mdp = FiniteMDP(task, Transitions.from_sparse(matrix, n_states, n_actions))
    return World(mdp, dense * active[..., None], rewards * active, policy)


def any_world(**settings):
    return st.booleans().flatmap(lambda bases: worlds(bases, **settings))


@contextlib.contextmanager
def planning_by(method):
    """Tiny models all suit elimination, unless they have bases. Send them down the paths that large ones take."""
    with contextlib.ExitStack() as stack:
        for module in (optimal, values):
            if method != "elimination":
                stack.enter_context(mock.patch.object(module, "suits_elimination", return_value=False))
            if method == "factorisation":
                stack.enter_context(mock.patch.object(module, "iterate", return_value=None))
        yield


every_method = pytest.mark.parametrize("method", ["elimination", "iteration", "factorisation"])


def discounted(matrix, rewards, discount):
    return np.linalg.solve(np.eye(len(matrix)) - discount * matrix, rewards)[:-1]


def limit(matrix):
    """The Cesàro limit of a chain's powers. Making it lazy removes any period and keeps the limit."""
    power = (matrix + np.eye(len(matrix))) / 2
    for _ in range(40):
        power = power @ power
        power /= power.sum(axis=1, keepdims=True)
    return power


def totals(matrix, costs):
    """The expected sum of rewards that are never positive."""
    settled = limit(matrix)
    finite = np.linalg.solve(np.eye(len(matrix)) - matrix + settled, costs)
    return np.where(settled @ costs < -1e-9, -np.inf, finite)[:-1]


@given(any_world())
def test_the_sparse_form_means_what_it_says(world):
    mdp, active = world.mdp, world.mdp.task.active
    ahead = np.arange(mdp.task.n_states + 1.0) ** 2
    assert_allclose(mdp.to_dense()[active], world.transitions[active][:, :-1], atol=1e-14)
    assert_allclose(mdp.transitions.expect(ahead), world.transitions @ ahead, atol=1e-13)
    assert_allclose(mdp.expected_rewards, world.rewards, atol=1e-13)


@every_method
@given(st.sampled_from([0.9, 0.999, 0.3, 0]).flatmap(lambda discount: any_world(discount=discount)))
def test_discounted(method, world):
    task = world.mdp.task
    with planning_by(method):
        best, given_policy = solve(world.mdp), evaluate(world.mdp, world.policy)
    optimum = np.max([discounted(*world.chain(each), task.discount) for each in world.deterministic_policies()], 0)
    for found, expected in (best, optimum), (given_policy, discounted(*world.chain(world.policy), task.discount)):
        assert_allclose(found.values, expected, atol=1e-8)
        assert_allclose(found.q, world.q(expected, task.discount), atol=1e-8)
        assert found.value == pytest.approx(task.initial @ expected, abs=1e-8)
    assert_allclose(discounted(*world.chain(task.table(best.policy)), task.discount), optimum, atol=1e-8)


@every_method
@given(any_world(discount=1, costs=True))
def test_discount_one(method, world):
    with planning_by(method):
        best, given_policy = solve(world.mdp), evaluate(world.mdp, world.policy)
    optimum = np.max([totals(*world.chain(each)) for each in world.deterministic_policies()], axis=0)
    assert_allclose(best.values, optimum, atol=1e-6)
    assert_allclose(totals(*world.chain(world.mdp.task.table(best.policy))), optimum, atol=1e-6)
    assert_allclose(given_policy.values, totals(*world.chain(world.policy)), atol=1e-8)


@every_method
@given(any_world(discount=1))
def test_discount_one_finds_the_best_chance_of_reaching_a_terminal_state(method, world):
    task = world.mdp.task
    world = world._replace(rewards=world.transitions[..., :-1] @ task.terminal)
    with planning_by(method):
        best = solve(world.mdp.with_rewards(np.broadcast_to(task.terminal, (*task.shape, task.n_states))))
    chances = [limit(world.chain(each)[0])[:-1, :-1] @ task.terminal for each in world.deterministic_policies()]
    assert_allclose(best.values, np.max(chances, axis=0) * ~task.terminal, atol=1e-6)


@given(any_world(), st.integers(1, 6), st.sampled_from([None, 0, 1]))
def test_finite_horizon(world, horizon, discount):
    found = evaluate(world.mdp, world.policy, horizon=horizon, discount=discount)
    discount = 0.95 if discount is None else discount
    matrix, rewards = world.chain(world.policy)
    terms = np.array([np.linalg.matrix_power(discount * matrix, step) @ rewards for step in range(horizon)])[:, :-1]
    assert_allclose(found.values, terms.sum(axis=0), atol=1e-12)
    assert_allclose(found.q, world.q(terms[:-1].sum(axis=0), discount), atol=1e-12)


@every_method
@given(any_world(criterion="average"))
def test_average_reward(method, world):
    task = world.mdp.task

    def gains(table):
        matrix, rewards = world.chain(table)
        return (limit(matrix) @ rewards)[:-1]

    with planning_by(method):
        best, found = solve(world.mdp), evaluate(world.mdp, world.policy)
    optimum = np.max([gains(each) for each in world.deterministic_policies()], axis=0)
    assert best.value == pytest.approx(task.initial @ optimum, abs=1e-7)
    assert_allclose(gains(task.table(best.policy)), optimum, atol=1e-7)
    assert found.value == pytest.approx(task.initial @ gains(world.policy), abs=1e-9)
    assert task.initial @ found.values == pytest.approx(0, abs=1e-9)
    if not world.mdp.transitions.can_end:  # the relative values solve Poisson's equation
        expected = world.q(found.values, 1) + (task.terminal * found.values - gains(world.policy))[:, None]
        assert_allclose(found.q, expected, atol=1e-5)
        assert_allclose((world.policy * np.where(task.allowed, expected, 0)).sum(axis=1), found.values, atol=1e-5)


@pytest.mark.parametrize("band_entries", [chains.MAX_BAND_ENTRIES, 0])
@given(any_world())
def test_stationary_distribution(band_entries, world):
    task = world.mdp.task
    steps = np.einsum("sa,sat->st", world.policy, world.transitions)[:, :-1] * ~task.terminal
    restarting = steps + np.outer(1 - steps.sum(axis=1), task.initial) * (1 - steps.sum(axis=1) > 1e-12)[:, None]
    with mock.patch.object(chains, "MAX_BAND_ENTRIES", band_entries):
        found = stationary_distribution(world.mdp, world.policy)
    assert_allclose(found, task.initial @ limit(restarting), atol=1e-9)


@given(st.integers(0, 2**32), st.sampled_from([0, 0.5, 0.999]), st.booleans())
def test_a_batch(seed, discount, shared_rewards):
    rng = np.random.default_rng(seed)
    n_states, n_actions = shape = rng.integers(1, 5), rng.integers(1, 4)
    transitions = rng.dirichlet(np.full(n_states, 0.2), (3, *shape))
    rewards = rng.integers(-3, 4, shape if shared_rewards else (3, *shape))
    allowed = (rng.random(shape) < 0.7) | (np.arange(n_actions) == n_actions - 1)
    found = solve_batch(transitions, rewards, discount=discount, allowed=allowed)
    states = np.arange(n_states)
    for q, rows, pays in zip(found, transitions, np.broadcast_to(rewards, found.shape), strict=True):
        worths = [
            np.linalg.solve(np.eye(n_states) - discount * rows[states, each], pays[states, each])
            for each in itertools.product(*map(np.flatnonzero, allowed))
        ]
        assert_allclose(q, np.where(allowed, pays + discount * rows @ np.max(worths, axis=0), -np.inf), atol=1e-8)


@pytest.mark.parametrize("seed", range(5))
def test_a_finite_horizon_matches_the_best_of_every_sequence_of_policies(seed):
    rng = np.random.default_rng(seed)
    transitions, rewards = rng.dirichlet(np.full(3, 0.3), (3, 2)), rng.normal(size=(3, 2))
    mdp, states = FiniteMDP.from_arrays(transitions, rewards, discount=0.9), np.arange(3)

    def value(sequence):
        values = np.zeros(3)
        for actions in reversed(sequence):
            values = rewards[states, actions] + 0.9 * transitions[states, actions] @ values
        return values.mean()

    best = max(map(value, itertools.product(itertools.product((0, 1), repeat=3), repeat=3)))
    solution = solve(mdp, horizon=3)
    assert solution.value == pytest.approx(best)
    assert value([policy.probabilities.argmax(axis=1) for policy in solution.policies]) == pytest.approx(best)
