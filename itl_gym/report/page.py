"""Self-contained HTML pages, from the templates beside this file.

A template extends `base.html`, and has the filters `table` (a DataFrame, with the options of `html_table`),
`figure` (a matplotlib figure and its description), `number` and `percent`. All other text is escaped.
"""

from importlib.metadata import version
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure

from itl_gym.io.atomic import PathLike, atomic_file
from itl_gym.report.plots import data_uri
from itl_gym.report.tables import html_table, number, percent


def render_page(template: str, *, title: str, **context: Any) -> str:
    """Return a page that has no scripts and loads nothing."""
    templates = Environment(
        loader=PackageLoader("itl_gym.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(table=html_table, figure=_figure, number=number, percent=percent)
    return templates.get_template(template).render(title=title, version=version("itl-gym"), **context)


def write_page(page: str, path: PathLike) -> None:
    """Write a rendered page, atomically."""
    with atomic_file(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _figure(figure: Figure, description: str) -> Markup:
    return Markup('<figure><img src="{0}" width="{1}" alt="{2}"><figcaption>{2}</figcaption></figure>').format(
        data_uri(figure), round(96 * figure.get_figwidth()), description
    )
