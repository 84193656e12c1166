import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from itl_gym.core.alias import dense_alias_table, draw, draw_each, leftover

weights = st.lists(st.sampled_from([0, 1e-9, 0.1, 1, 1, 3, 50]), min_size=6, max_size=6).filter(any)


@given(st.lists(weights, min_size=1, max_size=3))
def test_evenly_spread_uniforms_give_each_row_its_frequencies(rows):
    probabilities = np.array(rows) / np.sum(rows, axis=1, keepdims=True)
    table, size = dense_alias_table(probabilities), 20_000
    uniforms = np.append(np.arange(size - 1) / size, np.nextafter(1, 0))
    for row, expected in enumerate(probabilities):
        drawn = np.empty(size, np.int64)
        draw_each(table, np.full(size, row), uniforms, drawn)
        np.testing.assert_allclose(np.bincount(drawn, minlength=6) / size, expected, atol=7 / size)
        assert expected[drawn].all()


def test_the_leftover_is_uniform_whatever_was_drawn():
    table, uniforms = dense_alias_table(np.array([[0.1, 0.6, 0.3]])), np.arange(3000) / 3000
    drawn, left = (np.array([step(table, 0, uniform) for uniform in uniforms]) for step in (draw, leftover))
    assert 0 <= left.min() <= left.max() < 1
    for outcome in range(3):
        levels = np.linspace(0, 1, 11)
        np.testing.assert_allclose(np.quantile(left[drawn == outcome], levels), levels, atol=0.01)
