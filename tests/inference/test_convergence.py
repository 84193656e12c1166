import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from itl_gym.inference.convergence import r_hat_and_size


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9])
def test_effective_size_of_an_autoregression(correlation):
    series = lfilter([1], [1, -correlation], np.random.default_rng(0).standard_normal((4, 4000, 20)), axis=1)
    r_hat, size = r_hat_and_size(series)
    assert size.mean() == pytest.approx(16_000 * (1 - correlation) / (1 + correlation), rel=0.1)
    assert r_hat.max() < 1.02


def test_chains_that_disagree_or_drift_are_caught_and_constants_are_not():
    noise = np.random.default_rng(0).standard_normal((4, 250))
    series = np.stack([noise + np.array([[0], [0], [0], [2]]), noise + np.linspace(0, 4, 250), 0 * noise + 3], axis=2)
    r_hat, size = r_hat_and_size(series)
    assert (r_hat[:2] > 1.2).all() and (size[:2] < 30).all()
    assert (r_hat[2], size[2]) == (1, 1000)


@pytest.mark.parametrize("fault", ["none", "narrow", "shifted lognormal", "sticky"])
def test_they_agree_with_arviz(fault):
    series = np.random.default_rng(0).standard_normal((4, 500))
    if fault == "narrow":
        series[0] /= 10
    elif fault == "shifted lognormal":
        series = np.exp(3 * series + [[4], [0], [0], [0]])
    elif fault == "sticky":
        series = np.repeat(series[:, :50], 10, axis=1)
    r_hat, size = r_hat_and_size(series[..., None])
    assert r_hat[0] == pytest.approx(array_stats.rhat(series, chain_axis=0, draw_axis=1), abs=1e-9)
    assert size[0] == pytest.approx(min(array_stats.ess(series, chain_axis=0, draw_axis=1), 2000), rel=0.05)
    assert (r_hat[0] > 1.1) == (fault in ("narrow", "shifted lognormal"))
