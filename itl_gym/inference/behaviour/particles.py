"""Proposals for importance sampling of drawn rows, when the logged actions pin the Q-values down closely.

Hardly any draw of a whole state, let alone of a whole model, would then fit. But rows are independent, or groups of
them are, so parts of different draws can be put together. Both methods here do that under a guide, the likeliest
behaviour so far, and return weights that correct for it.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from itl_gym.core.arrays import Array
from itl_gym.inference.protocols import ActionCounts

Guide = Callable[[Array, ActionCounts], Array]
"""Returns the `[states, particles]` log likelihood of `[states, particles, A]` Q-values."""
TEMPERING_STEPS, GROUP_MOVES = 30, 4


class Particles(NamedTuple):
    """Candidates for each unit that is weighed as one: each visited state, or else the whole model.

    Attributes:
        states, sources: The states of the units, and `[states, particles, A]`: the draw that each row comes from.
        q: `[visited states, particles, A]`.
        log_weights: `[units, particles]`: the log of their probability given the transitions, over the proposal's.
    """

    states: Array
    sources: Array
    q: Array
    log_weights: Array

    def weighed(self, log_likelihoods: Array) -> Array:
        """Return `[..., units, particles]` log weights, given `[..., visited states, particles]` log likelihoods."""
        whole = len(self.log_weights) == 1
        return self.log_weights + (log_likelihoods.sum(axis=-2, keepdims=True) if whole else log_likelihoods)


def propose(
    q: Array, choices: ActionCounts, guide: Guide | None, groups: Array | None, rng: np.random.Generator
) -> Particles:
    """Return particles from the visited states' `[states, draws, A]` Q-values. `groups` are those of `Dynamics`."""
    if groups is None:
        return _by_action(q, choices, guide, rng)
    return _by_tempering(q, choices, guide, groups, rng)


def resampled(log_weights: Array, rng: np.random.Generator) -> Array:
    """Return `[rows, n]` positions by systematic resampling, which keeps their order and leaves equal weights alone."""
    n_rows, size = log_weights.shape
    edges = np.cumsum(np.exp(log_weights - log_weights.max(axis=1, keepdims=True)), axis=1)
    passed = np.floor(edges / edges[:, -1:] * size + rng.random((n_rows, 1))).astype(int)
    copies = np.diff(np.minimum(passed, size), axis=1, prepend=0)
    return np.repeat(np.tile(np.arange(size), n_rows), copies.ravel()).reshape(n_rows, size)


def log_mean(log_weights: Array) -> Array:
    """Return the log of the mean weight along the last axis."""
    highest = log_weights.max(axis=-1)
    return highest + np.log(np.exp(log_weights - highest[..., None]).mean(axis=-1))


def _by_action(q: Array, choices: ActionCounts, guide: Guide | None, rng: np.random.Generator) -> Particles:
    """Add each state's actions in turn, commonest first, and resample after each (sequential importance sampling)."""
    n_states, size, n_actions = q.shape
    sources, states = np.broadcast_to(np.arange(size)[:, None], q.shape), np.arange(n_states)[:, None]
    ranks = np.argsort(np.argsort(-choices.counts - choices.allowed, kind="stable"))
    log_evidence, log_guide, added = np.zeros(n_states), np.zeros((n_states, size)), 2
    while guide and added < n_actions:  # one at a time at first, and then ever more at once
        included = (ranks < added) & choices.allowed
        so_far = replace(choices, counts=choices.counts * included, allowed=included)
        scores = guide(np.where(included[:, None], q, -np.inf), so_far)
        log_evidence += log_mean(scores - log_guide)
        kept = resampled(scores - log_guide, rng)
        sources, q = (np.where(included[:, None], each[states, kept], each) for each in (sources, q))
        log_guide, added = scores[states, kept], added + 1 + added // 3
    return Particles(choices.states, sources, q, log_evidence[:, None] - log_guide)


def _by_tempering(
    q: Array, choices: ActionCounts, guide: Guide | None, groups: Array, rng: np.random.Generator
) -> Particles:
    """Raise the guide's power in steps. After each, resample, and offer some groups fresh draws (resample-move)."""
    size, n_groups, visited = q.shape[1], groups.max() + 1, groups[choices.states]

    def q_of(draws: Array) -> Array:
        return np.take_along_axis(q, draws[:, visited].transpose(1, 0, 2), axis=1)

    draws, scores, log_evidence = np.tile(np.arange(size)[:, None], n_groups), np.zeros(size), 0.0
    if guide:
        powers = np.geomspace(0.3 / choices.counts.sum(), 1, TEMPERING_STEPS)
        scores = guide(q, choices).sum(axis=0)
        for power, rise in zip(powers, np.diff(powers, prepend=0), strict=True):
            log_evidence += float(log_mean(rise * scores))
            kept = resampled(rise * scores[None], rng)[0]
            draws, scores = draws[kept], scores[kept]
            for move in range(GROUP_MOVES):
                moved = np.arange(n_groups) % GROUP_MOVES == move
                offered = np.where(moved, rng.integers(size, size=draws.shape), draws)
                new_scores = guide(q_of(offered), choices).sum(axis=0)
                accepted = power * (scores - new_scores) < rng.standard_exponential(size)
                draws[accepted], scores[accepted] = offered[accepted], new_scores[accepted]
    sources = draws[:, groups].transpose(1, 0, 2)
    return Particles(np.arange(len(groups)), sources, q_of(draws), log_evidence - scores[None])
