import numpy as np
import pandas as pd
import pytest
from scipy import stats

from itl_gym import Task
from itl_gym.report.maps import policy_maps, value_maps
from itl_gym.report.page import render_page
from itl_gym.report.plots import data_uri, line_plot, save_png


def test_a_line_is_the_mean_and_its_band_is_students_interval():
    frame = pd.DataFrame({"n": [10] * 3 + [100] * 4, "y": [1, 2, 6, 3, 4, 5, np.inf], "agent": "a"})
    (axes,) = line_plot(frame, x="n", y="y", by="agent", log_x=True).axes
    assert axes.lines[0].get_xydata().tolist() == [[10, 3], [100, 4]]
    band = axes.collections[0].get_paths()[0].vertices
    edges = band[band[:, 0] == 10, 1]
    assert (edges.min(), edges.max()) == pytest.approx(stats.t.interval(0.95, 2, 3, stats.sem([1, 2, 6])))


def test_a_series_keeps_its_colour_when_others_are_absent():
    frame = pd.DataFrame({"n": 1, "y": 1.0, "agent": ["a", "b", "b"], "env": ["one", "one", "two"]})
    both, only_b = line_plot(frame, x="n", y="y", by="agent", panels="env").axes
    (apart,) = line_plot(frame[2:], x="n", y="y", by="agent", series=["a", "b"]).axes
    a, b = (line.get_color() for line in both.lines)
    assert a != b == only_b.lines[0].get_color() == apart.lines[0].get_color()


def test_labels_are_drawn_as_typed(tmp_path):
    names = ["_hidden", r"$\broken{$", "薬"]
    frame = pd.DataFrame({"n": 1, "y": [1.0, 2, 3], "agent": names, "env": "$x^$"})
    figure = line_plot(frame, x="n", y="y", by="agent", panels="env", log_y=True, title="$_$", y_label="$^$")
    save_png(figure, tmp_path / "plot.png")
    assert [label.get_text() for label in figure.legends[0].get_texts()] == names
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_maps_put_each_state_at_its_coordinates():
    task = Task(3, 2, coordinates=[[0, 0], [1, 0], [0, 1]], action_labels=["$a^$", "b"])
    image = value_maps(task, {"v": np.array([1.0, 2, 3])}).axes[0].images[0].get_array()
    assert image.filled(0).tolist() == [[3, 0], [1, 2]]
    figure = policy_maps(task, {"p": task.policy([0, 1, 0])})
    colours = figure.axes[0].images[0].get_array()
    assert colours[0, 0].tolist() == colours[1, 0].tolist() != colours[1, 1].tolist()
    assert data_uri(figure).startswith("data:image/png;base64,")


def test_a_page_escapes_its_text():
    assert "<h1>&lt;script&gt;</h1>" in render_page("base.html", title="<script>")
