"""Curves with intervals, and figures as PNG. Nothing here touches pyplot or reads text as mathematics."""

import base64
import io
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from itl_gym.evaluation.rollouts import mean_interval
from itl_gym.io.atomic import PathLike, atomic_file

COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#7f5a2e", "#6a4c9c", "#8a9a1b")
MARKERS = "os^DvPX"
DPI = 150

STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8a94a0",
    "axes.axisbelow": True,
    "grid.color": "#e8ebef",
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}
"""Build every figure under `rc_context(STYLE)`."""


@rc_context(STYLE)
def line_plot(
    frame: pd.DataFrame,
    *,
    x: str,
    y: str,
    by: str,
    panels: str | None = None,
    series: Iterable[object] = (),
    references: Sequence[object] = (),
    log_x: bool = False,
    log_y: bool = False,
    share_y: bool = False,
    columns: int = 3,
    title: str | None = None,
    x_label: str | None = None,
    y_label: str | None = None,
) -> Figure:
    """Return the mean of `y` against `x`, with its 95% interval, as one line for each value of `by`.

    Rows that share `x`, `by` and `panels` are independent repeats. Values that are not finite are left out.

    Args:
        panels: A column whose values each get their own axes, `columns` to a row.
        series: Values of `by` in the order of their colours. Give related figures the same ones.
        references: Values of `by` to draw as grey dashes, such as a bound or the optimum.
    """
    names = [name for name in dict.fromkeys([*series, *frame[by]]) if name not in references]
    styles: dict[object, dict[str, Any]] = {
        name: {"color": COLOURS[i % len(COLOURS)], "marker": MARKERS[i % len(MARKERS)], "markersize": 4}
        for i, name in enumerate(names)
    }
    styles |= {name: {"color": "#555", "linestyle": ("--", ":", "-.")[i % 3]} for i, name in enumerate(references)}

    parts = list(frame.groupby(panels, sort=False)) if panels else [("", frame)]
    figure, grid = panel_grid(len(parts), columns, (3.7, 2.9) if len(parts) > 1 else (6.0, 3.6), sharey=share_y)
    for axes, (name, part) in zip(grid, parts, strict=True):
        for line, rows in part[np.isfinite(part[y])].groupby(by, sort=False):
            _draw_means(axes, rows.groupby(x)[y], styles[line])
        axes.set(title=str(name), xlabel=x if x_label is None else x_label, ylabel=y if y_label is None else y_label)
        axes.grid(True)
        if log_x:
            _logarithmic(axes, "x", part[x])
        if log_y:
            _logarithmic(axes, "y", part[y])
    drawn = [name for name in styles if name in set(frame[by])]
    legend_below(figure, {str(name): Line2D([], [], **styles[name]) for name in drawn})
    if title:
        figure.suptitle(title, fontweight="bold")
    return figure


@rc_context(STYLE)
def box_plot(frame: pd.DataFrame, *, value: str, by: str, panels: str, label: str) -> Figure:
    """Return the spread of a `value` that is 0 or more: quartiles and the middle 90%, for each value of `by`.

    The axis is linear up to 1 and logarithmic beyond, so that exact zeros show beside large values.
    """
    names, parts = list(dict.fromkeys(frame[by])), list(frame.groupby(panels, sort=False))
    figure, grid = panel_grid(len(parts), 2, (4.4, 0.7 + 0.27 * len(names)), sharex=True, sharey=True)
    for axes, (title, part) in zip(grid, parts, strict=True):
        for place, name in enumerate(names):
            colour = COLOURS[place % len(COLOURS)]
            low, first, median, third, high = part[value][part[by] == name].quantile([0.05, 0.25, 0.5, 0.75, 0.95])
            axes.hlines([place] * 2, [low, first], [high, third], color=colour, linewidth=[1, 7])
            axes.plot(median, place, "o", color="white", markeredgecolor=colour, markersize=5)
        axes.set_xscale("symlog", linthresh=1, linscale=0.5)
        axes.xaxis.set_major_formatter(FuncFormatter(lambda tick, _: f"{tick:,g}"))
        axes.set(title=str(title), yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.4, -0.6))
        axes.grid(True, axis="x")
    figure.supxlabel(label, fontsize="medium")
    return figure


def panel_grid(count: int, columns: int, size: tuple[float, float], **sharing: Any) -> tuple[Figure, list[Axes]]:
    """Return a figure with `count` axes, each of `size` inches, at most `columns` to a row."""
    columns = max(1, min(columns, count))
    rows = max(1, -(-count // columns))
    figure = Figure(figsize=(size[0] * columns, size[1] * rows + 0.5))
    grid = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for spare in grid[count:]:
        spare.remove()
    return figure, grid[:count]


def legend_below(figure: Figure, entries: Mapping[str, Artist]) -> None:
    """Add a legend under all the axes, in as many columns as fit."""
    fitting = int(13 * figure.get_figwidth()) // (7 + max(map(len, entries), default=0))
    blanks = ["."] * len(entries)  # matplotlib would hide a label that starts with an underscore
    legend = figure.legend(entries.values(), blanks, loc="outside lower center", ncols=max(1, fitting))
    for label, name in zip(legend.get_texts(), entries, strict=True):
        label.set_text(name)


def save_png(figure: Figure, path: PathLike) -> None:
    """Write a figure, atomically."""
    with atomic_file(path) as temporary:
        temporary.write_bytes(_png(figure))


def data_uri(figure: Figure) -> str:
    """Return a figure as the source of an image that needs no other file."""
    return "data:image/png;base64," + base64.b64encode(_png(figure)).decode()


@rc_context(STYLE)
def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a label in another script still has its table
        figure.savefig(buffer, format="png", dpi=DPI, bbox_inches="tight", metadata={"Software": None})
    return buffer.getvalue()


def _draw_means(axes: Axes, repeats: Any, style: dict[str, Any]) -> None:
    xs = [x for x, _ in repeats]
    means, lows, highs = np.transpose([mean_interval(values.to_numpy(float)) for _, values in repeats])
    if len(xs) == 1 and "marker" not in style:
        axes.axhline(means[0], linewidth=1.2, **style)
        return
    axes.plot(xs, means, linewidth=1.5, **style)
    # Wide intervals from a few repeats run off the axes, where they would otherwise flatten every line.
    limits = axes.dataLim.frozen()
    if len(xs) == 1 and np.isfinite(lows).all():
        axes.vlines(xs, lows, highs, color=style["color"], alpha=0.5)
    elif len(xs) > 1:
        axes.fill_between(xs, lows, highs, color=style["color"], alpha=0.1, linewidth=0)
    axes.dataLim.set(limits)


def _logarithmic(axes: Axes, name: str, values: pd.Series) -> None:
    positive = values[np.isfinite(values) & (values > 0)]
    if positive.empty:
        return
    axes.set(**{f"{name}scale": "log"})
    axis = getattr(axes, f"{name}axis")
    if name == "x" and positive.nunique() <= 6:
        axis.set_ticks(positive.unique())
        axis.set_ticks([], minor=True)
    elif positive.max() < 100 * positive.min():
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axis.set_minor_formatter(NullFormatter())
