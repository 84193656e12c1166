"""Fit the four agents on one log, and score each by rollout beside its exact value."""

import gymnasium as gym

import itl_gym
from itl_gym.agents import MLE, ConstrainedPosterior, DirichletPosterior, L1Logistic

env = gym.make("itl_gym/RandomMDP-v0")
mdp = env.unwrapped.mdp
expert = itl_gym.epsilon_expert(mdp, epsilon=4)
data = itl_gym.record(env, expert, episodes=15, seed=0)

policies = {"the logged expert": expert}
for agent in (MLE(), DirichletPosterior(), ConstrainedPosterior(), L1Logistic()):
    policies[type(agent).__name__] = agent.fit(data, mdp.task).policy_

print(f"{'':22}{'rollout':>8}{'95% interval':>18}{'exact':>8}")
for name, policy in policies.items():
    played = itl_gym.rollout(env, policy, episodes=2000, seed=1, discount=0.95)
    exact = itl_gym.evaluate(mdp, policy, horizon=20).value
    print(f"{name:22}{played.mean:8.1f}{played.low:9.1f} to {played.high:5.1f}{exact:8.1f}")
