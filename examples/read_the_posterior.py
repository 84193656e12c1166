"""See what a log says about each action and about whoever chose them, then plan for another reward."""

import gymnasium as gym
import numpy as np

import itl_gym
from itl_gym.agents import ConstrainedPosterior

env = gym.make("itl_gym/RandomMDP-v0")
mdp = env.unwrapped.mdp
careless = itl_gym.epsilon_expert(mdp, epsilon=4, lapse=0.2)
data = itl_gym.record(env, careless, episodes=40, seed=0)

agent = ConstrainedPosterior(seed=0).fit(data, mdp.task)
print(agent.posterior_.behaviour)
print(agent.posterior_.diagnostics)
print(agent.posterior_.ranking().query("state < 2").round(2).to_string(index=False))

rewards = np.random.default_rng(0).uniform(0, 15, mdp.task.shape)
changed = mdp.with_rewards(rewards)
print(f"transferred: {itl_gym.evaluate(changed, agent.plan(rewards)).value:.2f}")
print(f"the old policy: {itl_gym.evaluate(changed, agent.policy_).value:.2f}")
print(f"optimal: {itl_gym.solve(changed).value:.2f}")
