import gymnasium as gym
import numpy as np
import pytest
from scipy.signal import lfilter

import itl_gym
from itl_gym.agents import ConstrainedPosterior
from itl_gym.inference import diagnostics
from itl_gym.inference.diagnostics import r_hat_and_size
from itl_gym.inference.samplers import driver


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


def test_unmixed_chains_are_never_returned(monkeypatch):
    monkeypatch.setattr(diagnostics, "MAX_R_HAT", 1 + 1e-9)
    monkeypatch.setattr(driver, "MAX_THINNING", 2)
    env = gym.make("itl_gym/RandomMDP-v0", size=4)
    mdp = env.unwrapped.mdp
    expert = itl_gym.epsilon_expert(mdp, 1)
    data = itl_gym.record(env, expert, episodes=10, seed=0)
    fallback = ConstrainedPosterior().fit(data, mdp.task).posterior_.diagnostics
    assert (fallback.sampler, fallback.action_weight) == (
        "independent",
        0,
    ) and "did not mix" in fallback.approximations[0]
    with pytest.raises(ValueError, match="did not mix"):
        ConstrainedPosterior(expert, 1).fit(data, mdp.task)
