import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from itl_gym.core import Dataset, Task, Transitions
from itl_gym.report import transition_table as module
from itl_gym.report.transition_table import transition_table


@given(seed=st.integers(0, 10**6), n_states=st.integers(1, 40), n_bases=st.integers(0, 4))
def test_it_lists_what_the_dense_model_does(seed, n_states, n_bases):
    rng, n_pairs, width = np.random.default_rng(seed), 2 * n_states, n_states + 1
    matrix = np.zeros((n_pairs + n_bases, width + n_bases))
    for number, row in enumerate(matrix):
        usable = width + (n_bases if number < n_pairs else number - n_pairs)
        row[:usable] = rng.dirichlet(np.r_[np.full(width, 0.1), np.full(usable - width, 2)])
    matrix[matrix < 1e-6] = 0
    matrix /= matrix.sum(axis=1, keepdims=True)
    dense = matrix[:n_pairs, :width] + matrix[:n_pairs, width:] @ np.linalg.solve(
        np.eye(n_bases) - matrix[n_pairs:, width:], matrix[n_pairs:, :width]
    )
    states, actions, successors = (rng.integers(size, size=30) for size in (n_states, 2, width))
    data = Dataset.from_arrays(states, actions, successors % n_states, terminated=successors == n_states)
    counts = np.zeros(dense.shape, int)
    np.add.at(counts, (2 * states + actions, successors), 1)

    table = transition_table(Transitions.from_sparse(matrix, n_states, 2), data, Task(n_states, 2))
    listed = (counts > 0) | (dense >= 0.01)
    names = [*map(str, range(n_states)), "(end of episode)"]
    expected = [[names[pair // 2], str(pair % 2), names[to]] for pair, to in np.argwhere(listed)]
    assert table[["state", "action", "next_state"]].to_numpy().tolist() == expected
    assert table["count"].tolist() == counts[listed].tolist()
    assert table["probability"].to_numpy() == pytest.approx(dense[listed])


def test_a_large_smoothed_model_is_never_written_out_and_stays_bounded(monkeypatch):
    size = 100_000  # 10¹⁰ transitions have some probability
    base = np.r_[0.6, 0.1, np.full(size - 2, 0.3 / (size - 2)), 0]
    model = Transitions.from_parts(sparse.csr_array((size, size + 1)), np.ones((size, 1)), base[None])
    monkeypatch.setattr(module, "MAX_UNLOGGED", 2 * size)
    table = transition_table(model, Dataset.from_arrays([5], [0], [7]), Task(size, 1))
    assert table["next_state"].value_counts().to_dict() == {"0": size, "7": 1}


def test_the_ending_differs_from_every_label():
    task = Task(1, 1, state_labels=["(end of episode)"])
    data = Dataset.from_arrays([0], [0], [0], terminated=[True])
    table = transition_table(Transitions.from_sparse([[0.5, 0.5]], 1, 1), data, task)
    assert table["next_state"].tolist() == ["(end of episode)", "((end of episode))"]
