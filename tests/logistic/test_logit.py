"""The conditional logit and its three solvers."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize
from scipy.special import softmax

from itl_gym.logistic import l1_ball
from itl_gym.logistic import l1_path as pairwise
from itl_gym.logistic.l1_ball import ball_path, best_in_ball, project
from itl_gym.logistic.l1_path import l1_path
from itl_gym.logistic.logit import Choices, Fit, best_on, unregularised

seeds = st.integers(0, 10_000)
TRUTH = np.array([3.0, -2, 0, 0, 0, 0, 0, 0])


def problem(seed, samples=300, *, menus=20, sizes=None, bounce=False):
    """Return choices among four options, and their `[menus, 4, 8]` features. A bounce shows option 1 as 0."""
    rng = np.random.default_rng(seed)
    features = rng.random((menus, 4, len(TRUTH)))
    sizes = np.tile(sizes or [1.0] * 4, menus)
    chances = softmax(features @ TRUTH + np.log(sizes).reshape(-1, 4), axis=1).ravel()
    options = np.arange(4 * menus)
    records = options - (bounce & (options % 4 == 1))
    counts = np.bincount(records, rng.multinomial(samples, chances / menus))
    return Choices.of(features.reshape(4 * menus, -1), options // 4, counts, recorded_as=records, sizes=sizes), features


def plain_loss(choices, features, weights):
    chances = softmax(features @ weights + np.log(choices.sizes).reshape(-1, 4), axis=1).ravel()
    seen = choices.counts > 0
    return -choices.counts[seen] @ np.log(np.bincount(choices.recorded_as, chances)[seen]) / choices.counts.sum()


def slsqp_minimum(choices, features, budget):
    size = features.shape[2]
    return optimize.minimize(
        lambda parts: plain_loss(choices, features, parts[:size] - parts[size:]),
        np.zeros(2 * size),
        method="SLSQP",
        bounds=[(0, None)] * (2 * size),
        constraints=optimize.LinearConstraint(np.ones(2 * size), ub=budget),
        options={"ftol": 1e-12, "maxiter": 500},
    ).fun


@given(seeds, st.booleans())
def test_the_loss_and_gradient_match_a_plain_softmax(seed, bounce):
    choices, features = problem(seed, 30, sizes=[1, 2, 1, 5], bounce=bounce)
    weights = np.random.default_rng(seed).normal(size=8)
    loss, gradient = choices.offered().log_loss(weights)
    assert loss == pytest.approx(plain_loss(choices, features, weights))
    assert gradient == pytest.approx(
        optimize.approx_fprime(weights, lambda w: plain_loss(choices, features, w)), abs=1e-6
    )


def test_a_split_parts_the_samples():
    choices, _ = problem(0, 1000, menus=3)
    training, validation = choices.split(0.3, np.random.default_rng(0))
    assert validation.counts.sum() == 300
    assert np.array_equal(training.counts + validation.counts, choices.counts)


@pytest.mark.parametrize("newton", [True, False])
@pytest.mark.parametrize("samples", [12, 500])
@pytest.mark.parametrize("budget", [0, 1, 4, 30])
def test_the_exact_solver_agrees_with_slsqp(monkeypatch, newton, samples, budget):
    if not newton:
        monkeypatch.setattr(l1_ball, "MAX_NEWTON_FEATURES", 0)
    choices, features = problem(budget, samples)
    weights = best_in_ball(choices.offered(), budget, np.zeros(8))
    assert np.abs(weights).sum() <= budget + 1e-9
    assert plain_loss(choices, features, weights) == pytest.approx(slsqp_minimum(choices, features, budget), abs=1e-5)


def test_the_exact_solver_agrees_with_slsqp_when_options_are_hidden():
    choices, features = problem(0, bounce=True)
    weights = best_in_ball(choices, 4, np.zeros(8))
    assert plain_loss(choices, features, weights) == pytest.approx(slsqp_minimum(choices, features, 4), abs=1e-5)


@given(seeds, st.floats(0.01, 10))
def test_no_corner_of_the_ball_improves_on_the_projection(seed, budget):
    rng = np.random.default_rng(seed)
    point, metric = rng.normal(size=6), rng.lognormal(size=6)
    nearest = project(point, budget, metric)
    slope = metric * (nearest - point)
    assert np.abs(nearest).sum() <= budget + 1e-9
    assert slope @ nearest + budget * np.abs(slope).max() <= 1e-9


def test_the_path_matches_liblinear_on_per_sample_rows():
    from sklearn.linear_model import LogisticRegression

    choices, features = problem(0)
    menus, chosen = np.divmod(np.repeat(np.arange(80), choices.counts.astype(int)), 4)
    rows = np.vstack([features[menus, chosen] - features[menus, (chosen + shift) % 4] for shift in (1, 2, 3)])
    signs = np.resize([1, -1], len(rows))
    for penalty, weights in l1_path(choices, [1000, 30, 3, 0.3]):
        peer = LogisticRegression(l1_ratio=1, C=1 / penalty, solver="liblinear", fit_intercept=False, random_state=0)
        with warnings.catch_warnings(action="ignore"):
            peer.fit(rows * signs[:, None], signs)
        assert weights == pytest.approx(peer.coef_[0], abs=5e-3)


def test_one_contest_has_a_closed_form():
    # 10·σ(-w) = penalty
    (fit,) = l1_path(Choices.of([[1.0], [0.0]], np.zeros(2), [10, 0]), [2])
    assert fit.weights == pytest.approx([np.log(4)], abs=1e-3)


def test_a_penalty_of_zero_is_refused():
    with pytest.raises(ValueError, match="penalty must be above 0"):
        list(l1_path(problem(0)[0], [0]))


@pytest.mark.parametrize("path", [ball_path, l1_path])
@pytest.mark.parametrize("kind", [{}, {"bounce": True}, {"sizes": [1, 1, 3, 20]}])
def test_both_solvers_recover_sparse_weights_as_samples_grow(path, kind):
    errors = []
    for samples in (100, 10_000, 1_000_000):
        training, validation = problem(1, samples, **kind)[0].split(0.3, np.random.default_rng(0))
        errors.append(np.abs(best_on(validation, path(training)).weights - TRUTH).max())
    assert errors[0] > errors[1] > errors[2]
    assert errors[2] < 0.05


def test_sampled_rivals_still_recover_the_weights(monkeypatch):
    monkeypatch.setattr(pairwise, "MAX_CONTESTS", 1)
    choices, _ = problem(0, 1_000_000, menus=1000, sizes=[1, 1, 3, 20])
    assert next(l1_path(choices, [1])).weights == pytest.approx(TRUTH, abs=0.1)


def test_the_unregularised_fit_reaches_the_frequencies():
    choices = Choices.of(np.eye(3), np.zeros(3), [5, 3, 2])
    assert np.exp(choices.log_probabilities(unregularised(choices))) == pytest.approx([0.5, 0.3, 0.2], abs=1e-5)


def test_validation_picks_the_least_loss_and_the_first_of_equals():
    choices, _ = problem(0, 10_000)
    path = [Fit(scale, scale * TRUTH) for scale in (0, 0.5, 1, 2)]
    assert best_on(choices, path).setting == 1
    assert best_on(replace(choices, counts=0 * choices.counts), path).setting == 0


def test_threads_do_not_change_the_path():
    choices, _ = problem(0, 5000, menus=500)

    def last(_):
        return list(l1_path(choices, seed=1))[-1].weights

    with ThreadPoolExecutor(4) as pool:
        assert np.ptp(list(pool.map(last, range(4))), axis=0).max() == 0
