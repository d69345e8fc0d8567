"""Write docs/api.md from the docstrings and docs/settings.md. A test checks that the page is current."""

import inspect
import re
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

import lsi_spark
from lsi_spark.diagnostics.profile import Profile
from lsi_spark.options import wanted
from lsi_spark.settings import FILE_SETTINGS, Settings
from lsi_spark.sklearn import LSIImputer
from lsi_spark.summary import ColumnSummary, Summary

DOCS = Path(__file__).parent.parent / "docs"
FUNCTIONS = ("impute", "fit", "load", "evaluate", "profile", "pivot", "pool", "pool_test")


def entry(name: str, thing: Any, level: str = "###") -> str:
    heading = name
    if inspect.isfunction(thing):
        shown = (
            p.replace(annotation=p.empty) for p in inspect.signature(thing).parameters.values() if p.name != "self"
        )
        heading += str(inspect.Signature(list(shown)))
    text = re.sub(r"(?s)\n(>>> .*)", r"\n```pycon\n\1\n```", inspect.getdoc(thing) or "")
    return f"{level} `{heading}`\n\n{text}\n"


def members(name: str, cls: type) -> list[str]:
    public = {key: value for key, value in vars(cls).items() if not key.startswith("_") and key != "write"}
    documented = (key for key, value in public.items() if isinstance(value, property) or inspect.isfunction(value))
    return [
        entry(name, cls, "##"),
        *(entry(f"{cls.__name__}.{key}", public[key]) for key in documented if public[key].__doc__),
    ]


def keywords() -> str:
    meanings = dict(re.findall(r"^\| `(\w+)` \|[^|]*\| (.*) \|$", (DOCS / "settings.md").read_text(), re.MULTILINE))
    rows = []
    for setting in fields(Settings):
        name, default = setting.name, "" if setting.default in (None, (), MISSING) else f"`{setting.default!r}`"
        if name not in FILE_SETTINGS:
            rows.append(f"| `{name}` | {wanted(name)} | {default} | {meanings[name]} |")
    return "\n".join(["| Keyword | Takes | Default | Meaning |", "|---|---|---|---|", *rows, ""])


def reference() -> str:
    parts = [
        "# API reference\n",
        "`python scripts/write_reference.py` writes this page from the docstrings.\n",
        "## Functions\n",
    ]
    parts += [entry(f"lsi_spark.{name}", getattr(lsi_spark, name)) for name in FUNCTIONS]
    parts += ["## The keywords of `impute`, `fit`, `evaluate` and `profile`\n", keywords()]
    classes = {
        "lsi_spark.Model": lsi_spark.Model,
        "Summary": Summary,
        "ColumnSummary": ColumnSummary,
        "Profile": Profile,
        "lsi_spark.LSIImputer": lsi_spark.LSIImputer,
        "lsi_spark.LSIImputerModel": lsi_spark.LSIImputerModel,
        "lsi_spark.sklearn.LSIImputer": LSIImputer,
    }
    return "\n".join([*parts, *(part for name, cls in classes.items() for part in members(name, cls))])


if __name__ == "__main__":
    (DOCS / "api.md").write_text(reference())
