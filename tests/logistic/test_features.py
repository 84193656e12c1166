import numpy as np
import pytest

from itl_gym import FiniteMDP
from itl_gym.envs import disease, robot
from itl_gym.logistic.dynamics import transition_choices
from itl_gym.logistic.features import policy_features


def gaussian(points, centres):
    return np.exp(-((points[:, None] - centres) ** 2).sum(axis=2) / 2) / np.sqrt(2 * np.pi)


def test_policy_features_are_those_of_section_6_2():
    mdp = disease.build()
    places = mdp.task.coordinates
    expected = mdp.to_dense().reshape(-1, 441) @ gaussian(places, places[(places % 2 == 0).all(axis=1)])
    assert expected.shape[1] == 121
    assert np.abs(policy_features(mdp).toarray() - expected).max() < 2e-6


def test_the_units_of_the_coordinates_do_not_matter():
    mdp = disease.build(6)
    moved = FiniteMDP(mdp.task.replace(coordinates=mdp.task.coordinates * 0.1 - 7), mdp.transitions)
    assert abs(policy_features(moved) - policy_features(mdp)).max() < 2e-6


def test_transition_features_are_those_of_section_6_2():
    mdp = robot.build(5)
    choices, assemble = transition_choices(mdp.transitions.matrix, mdp.task)
    weights = np.random.default_rng(0).normal(size=36)
    moves = np.array([(0, 0), (0, 1), (0, -1), (-1, 0), (1, 0)])
    centres = np.array([(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1)])
    chances = np.exp(weights.reshape(4, 9) @ gaussian(moves, centres).T)
    chances /= chances.sum(axis=1, keepdims=True)
    dense = assemble(np.exp(choices.log_probabilities(weights))).to_dense()
    assert dense[12][:, [12, 13, 11, 7, 17]] == pytest.approx(chances)
    assert dense[0, :, 0] == pytest.approx(chances[:, [0, 2, 3]].sum(axis=1))
