"""An input-output hidden Markov model around the logged frequencies.

Each step has a context z. The action depends on (s, z), the reward and next state on (s, a, z), and the next context
on z, the action and the outcome. Each table is the Markov one times a few factors for each context, so that large
models gain few parameters.
"""

import numpy as np

from itl_gym.core.arrays import Array
from itl_gym.core.compiled import kernel
from itl_gym.offline.context.steps import Steps
from itl_gym.offline.context.tables import Table

SHARED, BY_ACTION, BY_STATE = 0.5, 3.0, 15.0
"""The prior strengths, in steps, of factors that hold everywhere, for one action, and in one state."""


class ContextModel:
    """The model, started from a `guess` of each step's context, which is the truth if it is `observed`.

    Attributes:
        predicted: `[steps, contexts]`: the probability of each context, given the earlier steps and this step's state.
    """

    def __init__(self, steps: Steps, guess: Array, observed: bool = False) -> None:
        self.steps, n_actions = steps, steps.panel.task.n_actions
        size = self.size = int(guess.max()) + 1
        self._known = np.eye(size)[guess] if observed else None
        states, actions = np.divmod(steps.choices, n_actions)
        self.choices = Table(states, np.bincount(steps.choice_of), size)
        self.choices.add(actions, strength=SHARED).add(steps.choices, strength=0, shared=True)
        self.outcomes = Table(steps.pairs, steps.counts, size).add(steps.kinds, strength=SHARED)
        self.outcomes.add(steps.bands, strength=SHARED).add(np.arange(len(steps.pairs)), strength=0, shared=True)
        self._move_rows, self._arrivals = rows, _ = np.divmod(np.arange(len(steps.move_states) * size), size)
        self._moves = Table(rows, np.ones(len(rows)), size)
        self._moves.add(self._arrivals, steps.move_actions[rows] == n_actions, strength=SHARED)
        self._moves.add(self._arrivals, steps.move_actions[rows], strength=1.0)
        self._moves.add(self._arrivals, steps.move_kinds[rows], strength=1.0)
        self._infer(np.eye(size)[guess])
        for _ in range(3):
            self._update()

    @property
    def moves(self) -> Array:
        """`[moves, next context, context]`."""
        return self._moves.probabilities.reshape(-1, self.size, self.size)

    @property
    def parameters(self) -> float:
        """The effective number that the Markov model lacks. An observed context's own moves cost nothing."""
        return self.choices.parameters + self.outcomes.parameters + self._moves.parameters * (self._known is None)

    def improve(self, iterations: int, rng: np.random.Generator | None = None) -> "ContextModel":
        """Run EM or, given `rng`, Gibbs sampling. It sets `log_likelihood`, of the actions and outcomes."""
        for _ in range(iterations):
            self._update(rng)
            likelihoods = self.choices.probabilities[self.steps.choice_of]
            likelihoods *= self.outcomes.probabilities[self.steps.outcome_of]
            self._infer(likelihoods if self._known is None else self._known, rng)
        if self._known is not None:
            self.predicted = self._known
        self.log_likelihood = float(np.log(np.einsum("nk,nk->n", self.predicted, likelihoods)).sum())
        return self

    def outcome_score(self) -> float:
        """Return the log likelihood of the outcomes given the actions, less the parameters spent on them."""
        likelihoods = np.einsum("nk,nk->n", self.before_outcomes(), self.outcomes.probabilities[self.steps.outcome_of])
        return float(np.log(likelihoods).sum()) - self.outcomes.parameters

    def loosen(self) -> "ContextModel":
        """Let the contexts differ by action and by state too. Models are compared before this, and used after it."""
        steps, actions = self.steps, self.steps.pairs % self.steps.panel.task.n_actions
        self.choices.add(steps.choices, strength=BY_STATE)
        for label in (steps.kinds, steps.lucky):
            self.outcomes.add(actions, label, strength=BY_ACTION).add(steps.pairs, label, strength=BY_STATE)
        self._moves.add(self._arrivals, steps.move_states[self._move_rows], strength=BY_ACTION, shared=True)
        self._moves.add(self._arrivals, steps.move_states[self._move_rows], strength=BY_STATE)
        return self

    def before_outcomes(self) -> Array:
        """Return `[steps, contexts]`: `predicted`, given the step's action too."""
        weights = self.predicted * self.choices.probabilities[self.steps.choice_of]
        return weights / weights.sum(axis=1, keepdims=True)

    def _infer(self, likelihoods: Array, rng: np.random.Generator | None = None) -> None:
        steps, moves = self.steps, np.maximum(self.moves, 1e-12)
        self.predicted, self._contexts = np.empty((2, *likelihoods.shape))
        self._move_counts, follows = np.zeros(moves.shape), np.array(steps.panel.follows)
        _filter(likelihoods, moves, steps.move_into, follows, self.predicted, self._contexts)
        uniforms = np.empty(0) if rng is None else rng.random(len(likelihoods))
        _smooth(self._contexts, self.predicted, moves, steps.move_into, follows, uniforms, self._move_counts)

    def _update(self, rng: np.random.Generator | None = None) -> None:
        for table, entries in ((self.choices, self.steps.choice_of), (self.outcomes, self.steps.outcome_of)):
            table.update(np.column_stack([np.bincount(entries, weights) for weights in self._contexts.T]), rng)
        self._moves.update(self._move_counts, rng)


@kernel
def _filter(likelihoods: Array, moves: Array, into: Array, follows: Array, predicted: Array, filtered: Array) -> None:
    """The forward pass. A run of steps starts as if from context 0, by a move of its own."""
    n_steps, size = likelihoods.shape
    for step in range(n_steps):
        total = 0.0
        for context in range(size):
            probability = moves[into[step], context, 0]
            if follows[step]:
                probability = 0.0
                for before in range(size):
                    probability += moves[into[step], context, before] * filtered[step - 1, before]
            predicted[step, context] = probability
            filtered[step, context] = probability * likelihoods[step, context]
            total += filtered[step, context]
        for context in range(size):
            filtered[step, context] /= total


@kernel
def _smooth(
    contexts: Array, predicted: Array, moves: Array, into: Array, follows: Array, uniforms: Array, counts: Array
) -> None:
    """The backward pass, in place. It counts the moves, and draws each context if there are `uniforms`."""
    n_steps, size = contexts.shape
    for step in range(n_steps - 1, -1, -1):
        if len(uniforms):
            left, drawn = uniforms[step], size - 1
            for context in range(size - 1, -1, -1):
                if left >= 0:
                    drawn = context
                left -= contexts[step, context]
            for context in range(size):
                contexts[step, context] = context == drawn
        if not follows[step]:
            for context in range(size):
                counts[into[step], context, 0] += contexts[step, context]
            continue
        for before in range(size):
            total = 0.0
            for context in range(size):
                share = contexts[step, context] / predicted[step, context]
                share *= moves[into[step], context, before] * contexts[step - 1, before]
                counts[into[step], context, before] += share
                total += share
            contexts[step - 1, before] = total
