"""Random variates for the samplers' kernels."""

import math

import numpy as np

from itl_gym.core.arrays import Array
from itl_gym.core.compiled import helper, inlined, int64, uint64


@inlined
def gammas(shapes: Array, start: int, stop: int, out: Array, rng: np.random.Generator) -> float:
    """Fill `out[start:stop]` with gamma variates of the matching `shapes`, and return their sum."""
    total = 0.0
    for k in range(uint64(start), uint64(stop)):
        out[k] = gamma(shapes[k], rng)
        total += out[k]
    return total


@inlined
def dirichlet(alphas: Array, start: int, stop: int, out: Array, rng: np.random.Generator) -> None:
    """Fill `out[start:stop]` with a Dirichlet draw. Safe at any concentration."""
    total = gammas(alphas, start, stop, out, rng)
    if total < 1e-290:  # All underflowed. The largest, which dwarfs the others, is then chosen in proportion to α.
        for k in range(start, stop):
            out[k] = 0.0
        out[pick(alphas, start, stop, rng.random())] = total = 1.0
    scale = 1 / total
    for k in range(uint64(start), uint64(stop)):
        out[k] *= scale


@inlined
def gamma(shape: float, rng: np.random.Generator) -> float:
    """Return a gamma variate; below shape 1, by Ahrens and Dieter's method with one cheap `exp` for the power."""
    if shape == 1:
        return rng.standard_exponential()
    if shape > 1:
        return _large_gamma(shape, rng)
    if shape <= 0:
        return 0.0
    for _ in range(200):  # each try succeeds at least 7 times in 10
        uniform = rng.random() * (1 + shape / math.e)
        if uniform < 1:  # and so is still uniform, for the test below
            value = math.exp(-rng.standard_exponential() / shape)
            if uniform < 1 - value or uniform < math.exp(-value):
                return value
        else:
            value = 1 + rng.standard_exponential()
            if (1 - shape) * math.log(value) < rng.standard_exponential():
                return value
    return 0.0


@helper
def _large_gamma(shape: float, rng: np.random.Generator) -> float:
    return rng.standard_gamma(shape)


@inlined
def pick(weights: Array, start: int, stop: int, uniform: float) -> int:
    """Return an index from `start` to `stop` in proportion to weights that are used only once."""
    total = 0.0
    for k in range(uint64(start), uint64(stop)):
        total += weights[k]
    left, last = uniform * total, int64(start)
    for k in range(uint64(start), uint64(stop)):
        if weights[k] > 0:
            left, last = left - weights[k], int64(k)
            if left < 0:
                break
    return last
