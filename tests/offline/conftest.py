import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def panel():
    """Return a function that makes a log of three states that wander whatever is done.

    `step(rng, time, kind, previous)` gives, for all units at once, whether each is treated and its mean reward. `kind`
    is a lasting 0 or 1, and `previous` the last step's action.
    """

    def panel(step, units=200, length=20, seed=0):
        rng, rows = np.random.default_rng(seed), []
        kind, treated, states = rng.integers(2, size=units), np.zeros(units, bool), rng.integers(3, size=units)
        for time in range(length):
            treated, mean, *more = step(rng, time, kind, treated)
            following = np.where(rng.random(units) < 0.5, states, rng.integers(3, size=units))
            columns = {"episode": np.arange(units), "time": time, "state": states, "next_state": following}
            columns |= {"action": np.where(treated, "treat", "wait"), "reward": mean + states + rng.normal(size=units)}
            rows.append(pd.DataFrame(columns | dict(*more)))
            states = following
        return pd.concat(rows)

    return panel
