import numpy as np
import pytest

from itl_gym import FiniteMDP, evaluate
from itl_gym.envs import disease, robot
from itl_gym.inference.greedy import greedy_policy


def test_the_gains_on_both_grids():
    gains = [evaluate(mdp, greedy_policy(mdp)).value for mdp in (disease.build(), robot.build())]
    assert gains[0] == pytest.approx(1.187400, abs=1e-6)
    assert 2.0 < gains[1] < 2.9


def test_ties_are_shared_and_forbidden_actions_ignored():
    transitions = np.broadcast_to(np.eye(4), (4, 4, 4))  # action a leads to state a
    allowed = np.tile([True, True, True, False], (4, 1))
    mdp = FiniteMDP.from_arrays(transitions, [-3, -1, -1, 9], allowed=allowed)
    assert greedy_policy(mdp).probabilities[0].tolist() == [0, 0.5, 0.5, 0]
