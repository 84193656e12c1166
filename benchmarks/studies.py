"""The studies of `quality.py`. Each has `cells`, `run(seed, **cell)` for one dataset, and `summarise(runs)`."""

import time
from itertools import product

import gymnasium as gym
import numpy as np
import pandas as pd

import itl_gym
from itl_gym.agents import MLE, SPIBB, BehaviourCloning, ConstrainedPosterior, RaMDP
from itl_gym.evaluation.metrics import normalised_score, q_star_metric
from itl_gym.inference.behaviour.expert import epsilon_ball

WORLDS = 20
FAMILIES = {
    "random": ("itl_gym/RandomMDP-v0", {}),
    "garnet": ("itl_gym/Garnet-v0", {"size": 20}),
    "endless": ("itl_gym/Garnet-v0", {"size": 20, "successors": 3, "goal": False, "max_episode_steps": 20}),
}


def grid(**axes):
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def world(family, seed):
    if family == "grid":
        return gym.make("itl_gym/RobotNavigation-v0", size=9, max_episode_steps=20)
    name, settings = FAMILIES[family]
    return gym.make(name, world_seed=seed - seed % 1000 + seed % WORLDS, **settings)


def logged_by(name, family, mdp):
    """Return a behaviour. ε is the paper's 4 on the random MDP, which is about a quarter of the median gap."""
    q = itl_gym.solve(mdp).q[~mdp.task.terminal]
    gaps = q.max(axis=1, keepdims=True) - q
    epsilon = 4 if family == "random" else np.median(gaps[gaps > 0]) / 4
    settings = {
        "expert": {"epsilon": epsilon},
        "noisy": {"epsilon": epsilon, "lapse": 0.3},
        "Boltzmann": {"epsilon": 0, "temperature": 1.25 * epsilon},
        "random": {"epsilon": 0, "lapse": 1},
    }
    return itl_gym.epsilon_expert(mdp, **settings[name])


def default_fit(data, task, seed):
    """Return the default agent, fitted, and what the fit cost."""
    start = time.process_time()
    agent = ConstrainedPosterior(seed=seed).fit(data, task)
    return agent, {"seconds": time.process_time() - start}


def q_coverage(posterior, mdp):
    """Return the share of the true Q-values that lie in their 90% intervals, give or take the solver's precision."""
    q = itl_gym.solve(mdp).q[mdp.task.active]
    low, high = np.quantile(posterior.q[:, mdp.task.active], [0.05, 0.95], axis=0)
    slack = 1e-6 * np.abs(q).max()
    return np.mean((low - slack <= q) & (q <= high + slack))


def standard_error(values):
    return values.std() / len(values) ** 0.5


class FromTheLog:
    """The Q* metric against the best rival in hindsight, and the coverage of 90% intervals on Q."""

    datasets = 100
    cells = grid(behaviour=("expert", "noisy", "Boltzmann", "random"), episodes=(5, 15, 300))

    def __init__(self, family):
        self.family = family

    def run(self, seed, behaviour, episodes):
        env = world(self.family, seed)
        mdp = env.unwrapped.mdp
        policy = logged_by(behaviour, self.family, mdp)
        data = itl_gym.record(env, policy, episodes=episodes, seed=seed)
        unit = np.ptp(mdp.rewards.to_dense())
        rivals = {"most frequent": BehaviourCloning(True), "add-one MLE": MLE()}
        rivals |= {"MLE, seen": MLE(0), "add-one MLE, seen": MLE(1, seen_only=True)}
        rivals |= {f"SPIBB {threshold}": SPIBB(threshold) for threshold in (3, 10)}
        rivals |= {f"RaMDP {share}": RaMDP(share * unit) for share in (0.003, 0.03, 0.3)}
        agent, row = default_fit(data, mdp.task, seed)
        row["coverage"] = q_coverage(agent.posterior_, mdp)
        row["expertise"] = agent.posterior_.expertise
        policies = {"own": policy, "ours": agent.policy_}
        policies |= {f"rival {name}": rival.fit(data, mdp.task).policy_ for name, rival in rivals.items()}
        return row | {name: q_star_metric(mdp, each) for name, each in policies.items()}

    def summarise(self, runs):
        rows = []
        for (behaviour, episodes), cell in runs.groupby(["behaviour", "episodes"], sort=False):
            best = cell.filter(like="rival").mean().idxmin()
            difference = cell.ours - cell[best]
            rows.append(
                {"behaviour": behaviour, "episodes": episodes, "own": cell.own.mean(), "ours": cell.ours.mean()}
                | {"best rival": cell[best].mean(), "which": best.removeprefix("rival ")}
                | {"ratio": cell.ours.mean() / cell[best].mean(), "z": difference.mean() / standard_error(difference)}
                | {"coverage": cell.coverage.mean(), "expertise": cell.expertise.mean()}
            )
        table = pd.DataFrame(rows)
        return {f"Q* metric; geometric mean of the ratios {np.exp(np.log(table.ratio).mean()):.3f}": table}


class ExpertGiven:
    """With hard constraints at 15 episodes: the error of Q, the ε-ball property, and transfer to new rewards."""

    datasets = 100
    cells = grid(epsilon=(0, 4))

    def run(self, seed, epsilon):
        env = world("random", seed)
        mdp = env.unwrapped.mdp
        expert, q = itl_gym.epsilon_expert(mdp, epsilon), itl_gym.solve(mdp).q
        data = itl_gym.record(env, expert, episodes=15, seed=seed)
        agents = {
            "ours": ConstrainedPosterior(expert, epsilon, seed=seed),
            "Algorithm 1": ConstrainedPosterior(expert, epsilon, "rowwise", prior=1.0, decision="vote", seed=seed),
            "add-one MLE": MLE(),
        }
        row = {}
        for name, agent in agents.items():
            agent.fit(data, mdp.task)
            estimate = (
                agent.posterior_.q.mean(axis=0) if hasattr(agent, "posterior_") else itl_gym.solve(agent.model_).q
            )
            row[f"error of Q: {name}"] = np.abs(estimate - q)[mdp.task.active].mean()
            regrets = []
            for rewards in np.random.default_rng(seed).uniform(0, 15, (2, *mdp.task.shape)):
                changed = mdp.with_rewards(rewards)
                regrets.append(itl_gym.solve(changed).value - itl_gym.evaluate(changed, agent.plan(rewards)).value)
            row[f"transfer regret: {name}"] = np.mean(regrets)
        balls = [
            np.array_equal(epsilon_ball(draw, epsilon), expert.probabilities > 0)
            for draw in agents["ours"].posterior_.q
        ]
        return row | {"draws with the ε-ball property": np.mean(balls)}

    def summarise(self, runs):
        means = runs.groupby("epsilon").mean().T.rename(columns="ε = {}".format)
        return {"means": means.rename_axis("measure").reset_index()}


class Grids:
    """The normalised score over 1,000 steps, from 100 stationary samples of the optimal policy."""

    datasets = 50
    cells = grid(name=("DiseaseProgression", "RobotNavigation"))

    def run(self, seed, name):
        mdp = gym.make(f"itl_gym/{name}-v0").unwrapped.mdp
        data = itl_gym.sample_transitions(mdp, itl_gym.epsilon_expert(mdp, 0), size=100, seed=seed)
        agent, row = default_fit(data, mdp.task, seed)
        return row | {"score": normalised_score(mdp, agent.policy_, horizon=1000)}

    def summarise(self, runs):
        groups = runs.groupby("name")
        return {"score": groups.score.agg(["median", "mean", "min"]).join(groups.seconds.median()).reset_index()}


class Sepsis:
    """The default agent's rate of survival on ICU-Sepsis, from the clinicians' logs."""

    datasets = 5
    cells = grid(episodes=(100, 1000, 10_000, 50_000))

    def run(self, seed, episodes):
        env = gym.make("itl_gym/ICUSepsis-v0")
        mdp, clinicians = env.unwrapped.mdp, env.unwrapped.behaviour
        agent, row = default_fit(itl_gym.record(env, clinicians, episodes=episodes, seed=seed), mdp.task, seed)
        policies = {"clinicians": clinicians, "agent": agent.policy_}
        return row | {name: itl_gym.evaluate(mdp, each).value for name, each in policies.items()}

    def summarise(self, runs):
        return {"means": runs.groupby("episodes").mean().reset_index()}


class Suite:
    """The normalised score of every agent through `itl_gym.benchmark`, each rival at its best setting in hindsight."""

    datasets = 10
    cells = (
        grid(env=("random",), episodes=(15, 300))
        + grid(env=("disease", "robot"), episodes=(1, 10))
        + grid(env=("garnet", "FrozenLake-v1", "Taxi-v4"), episodes=(10, 100, 1000))
        + grid(env=("sepsis",), episodes=(1000, 10_000))
    )

    def run(self, seed, env, episodes):
        unit = {"random": 15, "robot": 4, "Taxi-v4": 30}.get(env, 1)
        agents = ["constrained", "dirichlet", "l1-logistic", "cloning", "cloning(most_frequent=True)"]
        agents += ["mle", "mle(smoothing=0)", "mle(seen_only=True)", "mle(smoothing=0.01, seen_only=True)"]
        agents += [f"spibb(threshold={threshold})" for threshold in (0, 3, 7, 10, 20, 50)]
        agents += [f"ramdp(kappa={share * unit:g})" for share in (0.0003, 0.003, 0.03, 0.3)]
        results = itl_gym.benchmark(
            env, agents, episodes=episodes, datasets=1, rollouts=2, transfer=False, seed=seed, jobs=1
        ).set_index("agent")
        return results.score.to_dict() | {"seconds": results.fit_seconds["constrained"]}

    def summarise(self, runs):
        rows = []
        for (env, episodes), cell in runs.groupby(["env", "episodes"], sort=False):
            means = cell.drop(columns=["env", "episodes", "seconds"]).mean(skipna=False)
            best = means.groupby(lambda agent: agent.partition("(")[0], sort=False).max()
            rival = means.drop("constrained").idxmax()
            lead = cell.constrained - cell[rival]
            rows.append(
                {"env": env, "episodes": episodes, **best, "best rival": rival}
                | {"z": lead.mean() / (standard_error(lead) or np.inf), "seconds": cell.seconds.median()}
            )
        return {"normalised score": pd.DataFrame(rows)}
