"""A page, from its template."""

import html
from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from lsi_spark import io
from lsi_spark.diagnostics.report import figures
from lsi_spark.numerics.sample import FEWEST_PATIENTS
from lsi_spark.version import __version__

ROW_BARS = 12


@dataclass(frozen=True)
class Page:
    html: str

    def saved(self, path: Any) -> "Page":
        if path:
            io.write_text(self.html, str(path))
        return self

    def _repr_html_(self) -> str:
        """A frame keeps the page's styles and the notebook's apart."""
        return f'<iframe sandbox srcdoc="{html.escape(self.html)}" style="width:100%;height:800px;border:0"></iframe>'


def render(template: str, **values: Any) -> Page:
    environment = Environment(
        loader=PackageLoader(__name__.rpartition(".")[0]), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"count": figures.count, "share": figures.share}
    environment.globals |= {"version": __version__, "smallest": FEWEST_PATIENTS}
    return Page(environment.get_template(template).render(values))
