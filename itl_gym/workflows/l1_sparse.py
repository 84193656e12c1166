"""Single runs on a policy that truly is a sparse logit, as Theorem 4.3 of Xu et al. (2020) assumes."""

from dataclasses import replace

import numpy as np

from itl_gym.core.arrays import Array, generator
from itl_gym.logistic.l1_ball import ball_path
from itl_gym.logistic.l1_path import l1_path
from itl_gym.logistic.logit import Choices, best_on, unregularised
from itl_gym.workflows.l1_grids import PAPER, UNREGULARISED, Row

WEIGHTS = (4.0, -4.0, 4.0)
N_ACTIONS = 4
HELD_OUT = 0.3
TARGET_KL = 0.05
SAMPLE_SIZES = np.round(20 * 2 ** np.arange(0, 10, 0.5)).astype(int)
MAX_UNREGULARISED = 256
"""Irrelevant features past which the unregularised fit, whose need grows linearly, is left out."""


def irrelevant_run(irrelevant: int, run: int, seed: np.random.SeedSequence) -> dict[str, list[Row]]:
    """Return the samples at which the policy's KL divergence first falls to `TARGET_KL`, as one dataset grows."""
    rng, rows = generator(seed), []
    population, truth = _sparse_policy(1000, irrelevant, rng)
    stream = rng.choice(len(population.counts), SAMPLE_SIZES[-1], p=population.counts / population.counts.sum())
    entropy = population.log_loss(truth)[0]
    for method in (PAPER, UNREGULARISED)[: 1 + (irrelevant <= MAX_UNREGULARISED)]:
        divergences, needed = [], np.nan
        for done, size in enumerate(SAMPLE_SIZES, 1):
            sample = replace(population, counts=np.bincount(stream[:size], minlength=len(population.counts)))
            if method == PAPER:
                training, validation = sample.split(HELD_OUT, rng)
                weights = best_on(validation, ball_path(training)).weights
            else:
                weights = unregularised(sample.offered())
            divergences.append(population.log_loss(weights)[0] - entropy)
            if divergences[-1] <= TARGET_KL:  # between the last two sizes, on logarithmic axes
                last, sizes = divergences[::-1][:2], SAMPLE_SIZES[:done][::-1][:2]
                needed = np.exp(np.interp(np.log(TARGET_KL), np.log(last), np.log(sizes)))
                break
        rows.append({"irrelevant": irrelevant, "run": run, "method": method, "samples_needed": needed})
    return {"irrelevant": rows}


def recovery_run(samples: int, run: int, seed: np.random.SeedSequence) -> dict[str, list[Row]]:
    """Return each solver's largest error in a weight, among 50 features."""
    rng = generator(seed)
    population, truth = _sparse_policy(100, 50 - len(WEIGHTS), rng)
    counts = rng.multinomial(samples, population.counts / population.counts.sum())
    training, validation = replace(population, counts=counts).split(HELD_OUT, rng)
    paths = {"exact": ball_path(training), "liblinear": l1_path(training, seed=rng)}
    errors = {solver: np.abs(best_on(validation, path).weights - truth).max() for solver, path in paths.items()}
    return {"recovery": [{"samples": samples, "run": run, "solver": name, "error": errors[name]} for name in errors]}


def _sparse_policy(n_states: int, irrelevant: int, rng: np.random.Generator) -> tuple[Choices, Array]:
    """Return choices with uniform features whose counts are the true probabilities, and the true weights."""
    truth = np.pad(WEIGHTS, (0, irrelevant))
    menus = np.repeat(np.arange(n_states), N_ACTIONS)
    choices = Choices.of(rng.random((len(menus), len(truth))), menus, np.zeros(len(menus)))
    return replace(choices, counts=np.exp(choices.log_probabilities(truth))), truth
