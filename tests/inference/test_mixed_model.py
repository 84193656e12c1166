"""The mixed model against the same Gaussian process, written out."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from itl_gym.inference.mixed_model import MixedModel, Term

STATES, ACTIONS = np.divmod(np.arange(24), 3)


def problem(seed):
    """Return the fitted model, the data, and the covariance that each variance multiplies."""
    rng = np.random.default_rng(seed)
    slopes, curves, known = rng.normal(size=(24, 2)), rng.normal(size=(24, 2)), rng.random(24)
    observed, noise = 2 * rng.normal(size=24), np.where(rng.random(24) < 0.7, rng.random(24), np.inf)
    terms = [Term(slopes, 0.5), Term(curves, 2.0, learned=True, levels=ACTIONS)]
    model = MixedModel(STATES, observed, noise, terms, 0.3, 0.7, known, iterations=200)
    same_action = ACTIONS[:, None] == ACTIONS
    kernels = [
        0.3 * (STATES[:, None] == STATES),
        0.7 * np.eye(24),
        0.5 * slopes @ slopes.T,
        2 * curves @ curves.T * same_action,
    ]
    return model, observed, noise, lambda variances: np.tensordot(variances, kernels, axes=1) + np.diag(known)


@given(st.integers(0, 1000))
def test_means_and_variances(seed):
    model, observed, noise, covariance = problem(seed)
    prior, seen = covariance(model.variances), np.isfinite(noise)
    gain = prior[:, seen] @ np.linalg.inv(prior[seen][:, seen] + np.diag(noise[seen]))
    assert model.mean == pytest.approx(gain @ observed[seen], abs=1e-7)
    assert model.variance == pytest.approx(np.diag(prior - gain @ prior[seen]), abs=1e-7)


@pytest.mark.parametrize("seed", range(3))
def test_the_variances_are_the_mode_of_their_posterior(seed):
    model, observed, noise, covariance = problem(seed)
    seen = np.isfinite(noise)

    def log_posterior(variances):
        marginal = stats.multivariate_normal(cov=covariance(variances)[seen][:, seen] + np.diag(noise[seen]))
        return marginal.logpdf(observed[seen]) + np.sum(np.log(variances) / 2 - np.log1p(variances))

    for learned in (0, 1, 3):
        for factor in (0.97, 1.03):
            assert log_posterior(model.variances * factor ** np.eye(4)[learned]) < log_posterior(model.variances)


def test_draws_have_the_posteriors_covariance():
    model, _, noise, covariance = problem(0)
    prior, seen, rng = covariance(model.variances), np.isfinite(noise), np.random.default_rng(0)
    posterior = prior - prior[:, seen] @ np.linalg.solve(prior[seen][:, seen] + np.diag(noise[seen]), prior[seen])
    draws = model.errors(np.sqrt(noise[seen, None]) * rng.standard_normal((seen.sum(), 40_000)), rng)
    scale = np.sqrt(np.diag(posterior))
    assert np.abs((np.cov(draws) - posterior) / np.outer(scale, scale)).max() < 0.03
