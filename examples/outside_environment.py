"""Learn from a log of Gymnasium's FrozenLake, and play the result there."""

import gymnasium as gym

import itl_gym
from itl_gym.agents import ConstrainedPosterior

env = gym.make("FrozenLake-v1")
mdp = itl_gym.FiniteMDP.from_env(env, discount=0.99)
behaviour = itl_gym.epsilon_expert(mdp, 0, lapse=0.3)
data = itl_gym.record(env, behaviour, episodes=100, seed=0)

agent = ConstrainedPosterior(seed=0).fit(data, mdp.task)
print("logged: ", itl_gym.rollout(env, behaviour, episodes=500, seed=1))
print("learned:", itl_gym.rollout(env, agent.policy_, episodes=500, seed=1))
