"""The agents that work on counts, against plain dense versions."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linprog

from itl_gym import Dataset, Policy, Task, solve
from itl_gym.agents import DUIPI, MLE, SPIBB, BehaviourCloning, PessimisticVI, RaMDP, RMin, SoftSPIBB

S, A, DISCOUNT = 5, 3, 0.8
seeds = st.integers(0, 2**32)


def random_log(seed):
    """Return a dataset, a task with a mask and a terminal state, and the counts `[S, A, S]`."""
    rng = np.random.default_rng(seed)
    allowed = (rng.random((S, A)) < 0.8) | (np.arange(A) == A - 1)
    task = Task(S, A, rng.normal(size=(S, A)), discount=DISCOUNT, terminal=[S - 1], allowed=allowed)
    counts = rng.poisson(1.5, (S, A, S)) * (task.active & (rng.random((S, A)) < 0.6))[..., None]
    return Dataset.from_arrays(*np.repeat(np.argwhere(counts), counts[counts > 0], axis=0).T), task, counts


def shares(weights, otherwise):
    weights = np.where(weights.any(axis=-1, keepdims=True), weights, otherwise)
    return weights / weights.sum(axis=-1, keepdims=True)


def q_of(policy, transitions, rewards, task):
    transitions, rewards = transitions * task.active[..., None], rewards * task.active
    chain = np.einsum("sa,sat->st", policy, transitions)
    values = np.linalg.solve(np.eye(S) - DISCOUNT * chain, (policy * rewards).sum(axis=1))
    return rewards + DISCOUNT * transitions @ values


def best_among(choices, transitions, rewards, task):
    choices = shares(choices, task.allowed) > 0
    policy = shares(choices, 1)
    for _ in range(15):
        policy = np.eye(A)[np.where(choices, q_of(policy, transitions, rewards, task), -np.inf).argmax(axis=1)]
    return policy


def assert_same(agent, policy):
    assert_allclose(agent.policy_.probabilities[:-1], policy[:-1], atol=1e-12)


@given(seeds, st.sampled_from([0, 0.1, 1]), st.booleans())
def test_mle(seed, smoothing, seen_only):
    data, task, counts = random_log(seed)
    agent, transitions = MLE(smoothing, seen_only).fit(data, task), shares(counts + smoothing, 1)
    assert_allclose(agent.model_.to_dense()[task.active], transitions[task.active])
    choices = counts.any(axis=2) if seen_only or not smoothing else task.allowed
    assert_same(agent, best_among(choices, transitions, task.rewards.pair, task))


def test_smoothing_keeps_to_declared_successors_and_counts_each_once():
    task = Task(3, 1, np.zeros(3), successors=[[[0, 0, 1]], [[0, 1, 2]], [[2, 2, 1]]])
    model = MLE().fit(Dataset.from_arrays([0, 0], [0, 0], [1, 1]), task).model_
    assert_allclose(model.to_dense()[:, 0], [[1 / 4, 3 / 4, 0], [1 / 3] * 3, [0, 1 / 2, 1 / 2]])


@pytest.mark.parametrize(("terminated", "truncated", "value"), [(False, True, 2), (True, False, 1), (True, True, 1)])
def test_one_step_that_was_cut_off_or_ended(terminated, truncated, value):
    data = Dataset.from_arrays([0], [0], [0], terminated=[terminated], truncated=[truncated])
    assert solve(MLE(smoothing=0).fit(data, Task(1, 1, [1], discount=0.5)).model_).value == pytest.approx(value)


@pytest.mark.parametrize("smoothing", [0, 1])
def test_a_large_chain_stays_sparse(smoothing):
    size = 50_000
    states, actions = np.divmod(np.arange(2 * size), 2)
    data = Dataset.from_arrays(states, actions, np.clip(states + 2 * actions - 1, 0, size - 1))
    tracemalloc.start()
    try:
        agent = MLE(smoothing).fit(data, Task(size, 2, np.arange(size) / size))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 500e6
    assert len(agent.model_.transitions.data) <= 2 * len(data) + size
    assert agent.policy_.probabilities[:, 1].all()


@given(seeds)
def test_cloning(seed):
    data, task, counts = random_log(seed)
    visits = counts.sum(axis=2)
    assert_same(BehaviourCloning().fit(data, task), shares(visits, task.allowed))
    commonest = (visits == visits.max(axis=1, keepdims=True)) & task.allowed
    assert_same(BehaviourCloning(most_frequent=True).fit(data, task), shares(commonest, 1))


@given(seeds, st.sampled_from([0, 5, 7, 100]), st.sampled_from([0, 1]))
def test_spibb_is_policy_iteration_that_keeps_the_rare_pairs(seed, threshold, smoothing):
    data, task, counts = random_log(seed)
    visits, transitions = counts.sum(axis=2), shares(counts + smoothing, 1)
    policy = behaviour = shares(visits, task.allowed)
    for _ in range(15):
        q, policy = q_of(policy, transitions, task.rewards.pair, task), behaviour.copy()
        for state in range(S):
            if free := [action for action in range(A) if visits[state, action] > threshold]:
                policy[state, free] = 0
                policy[state, max(free, key=q[state].item)] = behaviour[state, free].sum()
    assert_same(SPIBB(threshold, smoothing).fit(data, task), policy)


@given(seeds, st.sampled_from([0, 1, 10]))
def test_ramdp(seed, kappa):
    data, task, counts = random_log(seed)
    visits = counts.sum(axis=2)
    rewards = task.rewards.pair - kappa * np.where(visits, 1 / np.sqrt(visits + (visits == 0)), 2)
    assert_same(RaMDP(kappa).fit(data, task), best_among(visits, shares(counts, 1), rewards, task))


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_ramdps_default_caution_follows_the_scale_of_the_rewards(scale):
    actions = [0] * 100 + [1, 2]
    data = Dataset.from_arrays([0] * 102, actions, [0] * 102)
    assert RaMDP().fit(data, Task(1, 3, scale * np.array([[0.95, 1, 0]]))).policy_(0) == 0
    assert RaMDP().fit(data, Task(1, 3, scale * np.array([[0.85, 1, 0]]))).policy_(0) == 1


@pytest.mark.parametrize(
    ("agent", "message"), [(MLE(-1), "smoothing"), (SPIBB(np.nan), "threshold"), (RaMDP(np.inf), "kappa")]
)
def test_bad_settings_are_refused(agent, message):
    with pytest.raises(ValueError, match=message):
        agent.fit(*random_log(0)[:2])


@pytest.mark.parametrize("kind", [MLE, RaMDP, RMin, DUIPI, PessimisticVI, SoftSPIBB])
def test_no_action_is_singled_out_in_a_state_that_the_log_never_visits(kind):
    agent = kind().fit(Dataset.from_arrays([0] * 9, [1] * 9, [0] * 9), Task(2, 3, [1, 0]))
    assert_allclose(agent.policy_.probabilities, [[0, 1, 0], [1 / 3] * 3], atol=1e-9)


def worst_case(counts, task, trusted):
    """Return transitions and rewards in which the other pairs end the episode with the least possible value."""
    lowest = task.rewards.pair[task.active].min()
    least = min(lowest, lowest / (1 - DISCOUNT))
    return shares(counts, 1) * trusted[..., None], np.where(trusted, task.rewards.pair, least), least


@given(seeds, st.integers(0, 8))
def test_r_min(seed, threshold):
    data, task, counts = random_log(seed)
    trusted = counts.sum(axis=2) > threshold
    policy = best_among(trusted, *worst_case(counts, task, trusted)[:2], task)
    states = trusted.any(axis=1)
    assert_allclose(RMin(threshold).fit(data, task).policy_.probabilities[states], policy[states])


@given(seeds, st.sampled_from(["hoeffding", "bernstein"]))
def test_pessimistic_value_iteration(seed, bound):
    data, task, counts = random_log(seed)
    visits, values = counts.sum(axis=2), np.zeros(S)
    transitions, rewards, least = worst_case(counts, task, visits > 0)
    for _ in range(200):
        targets, width = DISCOUNT * values, 0.2 / np.maximum(visits, 1)
        variance = (transitions * (targets - (transitions @ targets)[..., None]) ** 2).sum(axis=2)
        bonus = np.ptp(targets) * width**0.5 if bound == "hoeffding" else (width * variance) ** 0.5
        bonus = bonus + np.ptp(targets) * width * (bound == "bernstein")
        q = np.where(visits > 0, np.maximum(rewards + transitions @ targets - bonus, least), least)
        values = q.max(axis=1) * ~task.terminal
    policy = PessimisticVI(bound, 0.2).fit(data, task).policy_.probabilities
    assert_allclose((policy * q).sum(axis=1)[:-1], values[:-1], atol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_duipi(seed):
    data, task, counts = random_log(seed)
    alphas, choices = counts + 0.1, shares(counts.any(axis=2), task.allowed) > 0
    transitions = shares(alphas, 1) * task.active[..., None]
    variances = transitions * (1 - transitions) / (alphas.sum(axis=2, keepdims=True) + 1)
    policy, q, spread = shares(choices, 1), np.zeros((S, A)), np.zeros((S, A))
    for sweep in range(1, 501):
        targets = task.rewards.pair[..., None] + DISCOUNT * (policy * q).sum(axis=1)
        spread = DISCOUNT**2 * transitions**2 @ (policy**2 * spread).sum(axis=1) + (targets**2 * variances).sum(axis=2)
        q = (transitions * targets).sum(axis=2)
        for state, best in enumerate(np.where(choices, q - 2 * spread**0.5, -np.inf).argmax(axis=1)):
            raised = min(1, policy[state, best] + 1 / sweep)
            policy[state] *= (1 - raised) / max(1 - policy[state, best], 1e-300)
            policy[state, best] = raised
    assert_allclose(DUIPI(xi=2).fit(data, task).policy_.probabilities[:-1], policy[:-1], atol=1e-6)


@given(seeds, st.booleans())
def test_soft_spibb_improves_within_its_budget(seed, lower):
    data, task, counts = random_log(seed)
    behaviour, visits = task.policy(np.random.default_rng(seed).random((S, A))), counts.sum(axis=2)
    policy = SoftSPIBB(0.3, 0.5, lower, behaviour).fit(data, task).policy_.probabilities
    change = policy - behaviour.probabilities
    counted = np.maximum(change, 0) if lower else np.abs(change)
    errors = np.sqrt(2 * np.log(4 * S * A) / np.maximum(visits, 1))
    assert (counted * errors).sum(axis=1).max() <= 0.3 + 1e-9 and counted[visits == 0].max() < 1e-12
    model = worst_case(counts, task, visits > 0)[:2]
    assert (q_of(policy, *model, task) >= q_of(behaviour.probabilities, *model, task) - 1e-9).all()


def test_lower_soft_spibb_reaches_the_linear_programmes_optimum_in_a_bandit():
    rewards, behaviour, visits = np.array([0.0, 1, 3]), np.array([0.5, 0.3, 0.2]), np.array([50, 30, 20])
    data = Dataset.from_arrays([0] * 100, np.repeat([0, 1, 2], visits), [1] * 100)
    agent = SoftSPIBB(0.3, lower=True, behaviour=Policy([behaviour] * 2))
    policy = agent.fit(data, Task(2, 3, [rewards, 0 * rewards], terminal=[1])).policy_.probabilities[0]
    errors, eye = np.sqrt(2 * np.log(12) / visits), np.eye(3)  # the unknowns are the policy and its increases
    limits = np.block([[eye, -eye], [np.zeros(3), errors]]), [*behaviour, 0.3]
    best = linprog(-np.append(rewards, np.zeros(3)), *limits, [[1, 1, 1, 0, 0, 0]], [1])
    assert policy @ rewards == pytest.approx(-best.fun)


def test_spibb_keeps_a_given_behaviours_probability_of_an_action_that_was_never_logged():
    data = Dataset.from_arrays([0] * 40, [0, 1] * 20, [0] * 40)
    agent = SPIBB(behaviour=Policy([[0.4, 0.4, 0.2]])).fit(data, Task(1, 3, [[0, 1, 5]]))
    assert_allclose(agent.policy_.probabilities, [[0, 0.8, 0.2]])
