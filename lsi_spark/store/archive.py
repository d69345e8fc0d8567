"""A model as bytes: a zip archive of one JSON manifest and NumPy arrays, with no pickle."""

import io
import json
import zipfile
from dataclasses import asdict, fields, is_dataclass
from functools import cache
from typing import Any

import msgspec
import numpy as np

from lsi_spark.errors import ModelError
from lsi_spark.methods import METHODS, describe
from lsi_spark.numerics.arrays import Array
from lsi_spark.numerics.parts import KINDS, Kind
from lsi_spark.pipeline.fitted import Fitted
from lsi_spark.pipeline.imputer import Imputer
from lsi_spark.settings import Settings
from lsi_spark.store import format_3
from lsi_spark.summary import Summary
from lsi_spark.version import __version__

FORMAT_VERSION = 5
MANIFEST = "model.json"


def packed(fitted: Fitted, donors: dict[str, Any] | None) -> bytes:
    """Each part and array is stored once, under the path of the first field that holds it."""
    parts: dict[str, Any] = {}
    arrays: dict[str, Array] = {}
    paths: dict[int, str] = {}

    def encode(node: Any, path: str) -> Any:
        if isinstance(node, np.ndarray):
            arrays[paths.setdefault(id(node), f"{path}.npy")] = node
            return {"array": paths[id(node)]}
        if is_dataclass(node):
            if paths.setdefault(id(node), path) == path:
                kind, own = KINDS[type(node)], {f.name: getattr(node, f.name) for f in fields(node)}
                encoded = {name: encode(value, f"{path}/{name}") for name, value in own.items()}
                parts[path] = {"kind": kind.name, "version": kind.version, "fields": encoded}
            return {"part": paths[id(node)]}
        if isinstance(node, tuple | list):
            return [encode(item, f"{path}/{at}") for at, item in enumerate(node)]
        return {"data": node} if isinstance(node, dict) else node.item() if isinstance(node, np.generic) else node

    encode(fitted.imputer, "imputer")
    inert = {"settings": asdict(fitted.settings), "summary": asdict(fitted.summary)}
    manifest = {"format": FORMAT_VERSION, "written_by": __version__, "donors": donors, "parts": parts} | inert
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(MANIFEST, json.dumps(manifest))
        for name, array in arrays.items():
            with archive.open(name, "w", force_zip64=True) as file:
                np.save(file, array, allow_pickle=False)
    return buffer.getvalue()


def unpacked(data: bytes, path: str) -> tuple[Fitted, dict[str, Any]]:
    """The model without its rows, and what it recorded of its donor table."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        manifest = _current(json.loads(archive.read(MANIFEST)), path)
        imputer = _imputer(manifest["parts"], archive, path)
        # Fields that this release does not know are passed over, and those that the model lacks take their defaults.
        settings, summary = (
            msgspec.convert(manifest["settings"], Settings),
            msgspec.convert(manifest["summary"], Summary),
        )
        return Fitted(imputer, settings, summary), manifest["donors"]
    except (zipfile.BadZipFile, KeyError, TypeError, ValueError, RecursionError, msgspec.ValidationError):
        raise ModelError(f"{path} is not a whole lsi-spark model.") from None


def _current(manifest: dict[str, Any], path: str) -> dict[str, Any]:
    if manifest["format"] not in (3, 4, FORMAT_VERSION):
        remedy = "upgrade it" if manifest["format"] > FORMAT_VERSION else "fit the model again"
        raise ModelError(
            f"The model at {path} has format {manifest['format']}, from lsi-spark {manifest['written_by']}. "
            f"This release reads formats 3 to {FORMAT_VERSION}: {remedy}."
        )
    return format_3.migrated(manifest) if manifest["format"] == 3 else manifest


def _imputer(parts: dict[str, Any], archive: zipfile.ZipFile, path: str) -> Imputer:
    for name in METHODS:
        describe(name)  # importing a method makes its parts known
    classes = {kind: cls for cls, kind in KINDS.items()}

    @cache
    def part(name: str) -> Any:
        kind = Kind(parts[name]["kind"], parts[name]["version"])
        if kind not in classes:
            raise ModelError(
                f"The model at {path} has a part of kind {kind.name!r}, version {kind.version}, which this release "
                "of lsi-spark lacks: upgrade it."
            )
        return classes[kind](**{key: decode(value) for key, value in parts[name]["fields"].items()})

    def decode(node: Any) -> Any:
        match node:
            case {"array": name}:
                return np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
            case {"part": name}:
                return part(name)
            case {"data": data}:
                return data
        return tuple(map(decode, node)) if isinstance(node, list) else node

    return part("imputer")
