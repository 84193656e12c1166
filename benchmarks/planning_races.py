"""Planning to 1e-6. Every entrant gets the model in its own form before the clock starts."""

from functools import partial

import gymnasium as gym
import mdpsolver
import numpy as np
from quantecon.markov import DiscreteDP
from racing import Entrant, Race
from scipy import sparse

import itl_gym
from itl_gym.planning import solve_batch

TOLERANCE = 1e-6


def numpy_batch(transitions, rewards, discount):
    """Return the optimal Q-values of `[N, S, A, S]` models, by batched policy iteration on those not yet solved."""
    n_models, n_states, n_actions, _ = transitions.shape
    states, result = np.arange(n_states), np.empty(transitions.shape[:3])
    left, actions = np.arange(n_models), np.broadcast_to(rewards.argmax(axis=1), (n_models, n_states))
    for _ in range(100):
        chains = transitions[np.arange(len(left))[:, None], states, actions]
        values = np.linalg.solve(np.eye(n_states) - discount * chains, rewards[states, actions][..., None])
        ahead = transitions.reshape(len(left), -1, n_states) @ values
        result[left] = q = rewards + discount * ahead.reshape(-1, n_states, n_actions)
        changed = (q.argmax(axis=2) != actions).any(axis=1)
        if not changed.any():
            break
        actions = q.argmax(axis=2)
        if changed.mean() < 0.5:  # copying costs about as much as a step
            left, actions, transitions = left[changed], actions[changed], transitions[changed]
    return result


def races():
    rng = np.random.default_rng(7)
    models, rewards = rng.dirichlet(np.ones(16), (10_000, 16, 6)), rng.random((16, 6))
    yield Race(
        "Plan 10,000 dense 16 × 6 models (each)",
        2,
        Entrant(lambda _: solve_batch(models, rewards, discount=0.95), units=len(models)),
        {"batched NumPy": Entrant(lambda _: numpy_batch(models, rewards, 0.95), units=len(models))},
        partial(np.allclose, atol=TOLERANCE),
    )
    dense = itl_gym.FiniteMDP.from_arrays(rng.dirichlet(np.ones(441), (441, 4)), rng.random((441, 4)))
    yield _race("Plan the robot grid, discount 0.99", _model("RobotNavigation", 0.99))
    yield _race("Plan the robot grid, average reward", _model("RobotNavigation", None))
    yield _race("Plan a dense 441 × 4 model", dense)
    yield _race("Plan ICU-Sepsis, discount 0.999", _model("ICUSepsis", 0.999))
    yield _race("Plan a 316 × 316 grid, discount 0.99", _model("RobotNavigation", 0.99, size=316))
    yield _race("Plan a 60 × 60 disease grid, discount 0.9", _model("DiseaseProgression", 0.9, size=60))
    yield _race("Plan a 20,000 × 8 Garnet, discount 0.99", _model("Garnet", 0.99, size=20_000, actions=8, goal=False))


def _model(name, discount, **settings):
    return itl_gym.FiniteMDP.from_env(gym.make(f"itl_gym/{name}-v0", **settings), discount=discount)


def _race(job, mdp):
    task = mdp.task
    states, actions = np.divmod(np.arange(task.active.size), task.n_actions)
    stays = sparse.csr_array((~task.active.ravel() * 1.0, (np.arange(len(states)), states)))
    matrix = sparse.csr_matrix(mdp.transitions.expanded()[:, :-1] + stays)
    matrix.eliminate_zeros()

    peers = {}
    if task.criterion == "discounted":
        rows = matrix.toarray() if matrix.nnz > 0.2 * np.prod(matrix.shape) else matrix
        problem = DiscreteDP(mdp.expected_rewards.ravel(), rows, task.discount, states, actions)
        for steps in (20, 100):
            solve = partial(problem.modified_policy_iteration, epsilon=TOLERANCE, max_iter=10**5, k=steps)
            peers[f"quantecon MPI {steps}"] = Entrant(lambda _, solve=solve: solve().sigma)
        if task.n_states < 1000:
            peers["quantecon PI"] = Entrant(lambda _: problem.policy_iteration(max_iter=50).sigma)
    if task.n_states < 50_000:  # mdpsolver takes ten times quantecon's time on the large grid
        for algorithm in ("vi", "mpi"):
            peers[f"mdpsolver {algorithm.upper()}"] = _mdpsolver(mdp, matrix, algorithm)

    def agree(ours, chosen):
        return abs(itl_gym.evaluate(mdp, task.policy(np.array(chosen))).value - ours.value) < 10 * TOLERANCE

    return Race(job, 2, Entrant(lambda _: itl_gym.solve(mdp, tolerance=TOLERANCE)), peers, agree)


def _mdpsolver(mdp, matrix, algorithm):
    task = mdp.task

    def nested(entries):
        rows = [row.tolist() for row in np.split(entries, matrix.indptr[1:-1])]
        return [rows[first : first + task.n_actions] for first in range(0, len(rows), task.n_actions)]

    lists = {"tranMatProbs": nested(matrix.data), "tranMatColumns": nested(matrix.indices)}

    def prepare():  # anew for each lap, or it would start from its last answer
        model = mdpsolver.model()
        model.mdp(discount=task.discount, rewards=mdp.expected_rewards.tolist(), **lists)
        return model

    def run(model):
        model.solve(algorithm=algorithm, tolerance=TOLERANCE, criterion=task.criterion, parallel=False)
        return model.getPolicy()

    return Entrant(run, prepare)
