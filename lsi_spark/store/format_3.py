"""Rewrite the manifest of format 3, which release 0.1 wrote, as format 4. The arrays stay as they are.

Format 3 was a tree of Python classes. Every name and number here is that release's, and must never follow the code.
"""

from typing import Any

_KINDS = {
    "Weights": "imputer",
    "Layout": "layout",
    "Column": "column",
    "History": "history",
    "Scaler": "scaler",
    "Gaussian": "gaussian",
    "Intervals": "intervals",
    "Widths": "interval-widths",
    "Clusters": "clusters",
    "Loan": "borrowing",
    "Metric": "metric",
    "LsiFiller": "lsi",
    "WeightsFiller": "lsi-models",
    "Completer": "experts",
    "Prefiller": "prefill",
    "Network": "network",
    "Mixture": "mixture",
    "Trees": "symmetric-trees",
    "Blend": "blend",
    "Drawer": "gaussian-draw",
    "OutcomeModel": "outcome-model",
    "EmFiller": "em",
    "KnnFiller": "knn",
    "LinearFiller": "linear",
    "RegressionFiller": "multiple-regression",
    "PaperFiller": "paper",
    "PaperRound": "paper-round",
    "StatisticFiller": "statistic",
}
_RENAMED_FIELDS = {"loans": "borrowings", "completer": "experts", "start": "models", "targets": "searched"}
_GAP_WORDS = ["NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NULL", "Null", "null", "?"]
# What its fills depended on, and it did not store.
_CONSTANTS: dict[str, dict[str, Any]] = {
    "layout": {"signed_zeros": True, "gap_words": _GAP_WORDS, "tests": None, "folds_spelling": False},
    "column": {"rare_levels": 0, "tail": None, "notation": None, "held": []},
    "history": {"followed": None, "look_ahead": False, "with_elapsed": False},
    "imputer": {"series": None, "medians": None},
    "lsi-models": {"column_models": None, "last_blend": None, "long_codes": []},
    "lsi": {"reblends": True},
    "intervals": {"tested": None, "growth": 0.0, "rounds_inward": False},
    "interval-widths": {"panels": None, "panel_shares": None},
    "clusters": {"most_donors": 40_000},
    "metric": {"grid": 320, "observed_trust": 3, "fill_doubt": 0.12, "closest_square": 1e-5},
    "donor-search": {"powers": [8, 2, 3, 3]},
    "mixture": {"temper": 0.7},
    "blend": {"leash": None},
    "gaussian-draw": {"candidates": 32},
}


def migrated(manifest: dict[str, Any]) -> dict[str, Any]:
    parts: dict[str, Any] = {}

    def add(kind: str, fields: dict[str, Any], path: str) -> dict[str, str]:
        if kind == "lsi":
            search = {key: fields.pop(key) for key in ("metric", "k")}
            fields["search"] = add("donor-search", search, f"{path}/search")
        parts[path] = {"kind": kind, "version": 1, "fields": fields | _CONSTANTS.get(kind, {})}
        return {"part": path}

    def rewritten(node: Any, path: str) -> Any:
        match node:
            case {"class": name, "fields": fields}:
                fields = {
                    _RENAMED_FIELDS.get(key, key): rewritten(item, f"{path}/{key}") for key, item in fields.items()
                }
                return add(_KINDS[name], fields, path)
            case {"array": number}:
                return {"array": f"{number}.npy"}
            case {"tuple": items} | {"list": items}:
                return [rewritten(item, f"{path}/{at}") for at, item in enumerate(items)]
            case {"mapping": _}:
                return {"data": _plain(node)}
        return node

    root = manifest["weights"]["fields"]
    settings, summary = _plain(root.pop("settings")), _plain(root.pop("summary"))
    root |= {"ids": {"tuple": settings["id"]}, "indicators": settings["indicators"]}
    rewritten(manifest["weights"], "imputer")
    return {"donors": manifest["donors"], "parts": parts, "settings": settings, "summary": summary}


def _plain(node: Any) -> Any:
    match node:
        case {"fields": items} | {"mapping": items}:
            return {key: _plain(item) for key, item in items.items()}
        case {"tuple": items} | {"list": items}:
            return list(map(_plain, items))
    return node
