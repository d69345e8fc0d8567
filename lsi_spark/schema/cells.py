"""What the cells of one Arrow column mean: gaps, numbers or labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from string import ascii_lowercase
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lsi_spark.numerics.arrays import Array, PerRow, Vector
from lsi_spark.schema.notation import Notation

# "Na" is sodium and "None" is an answer, so neither is here.
GAP_WORDS = ("NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NULL", "Null", "null", "?")
INTERNAL = "__lsi_"
# Antigens and alleles differ by case alone: C and c, or Aa and aa.
_CASE_MATTERS = f"^(.|({'|'.join(2 * letter for letter in ascii_lowercase)})+)$"

_CENSORED = r"^(?P<sign>[<>≤≥])=?\s*(?P<bound>.+)$"


@dataclass(frozen=True)
class CellFormat:
    """How a table writes its cells. In a CSV file every cell is text."""

    text: bool = False
    decimal: str = "."
    gap_words: tuple[str, ...] = GAP_WORDS  # in text
    folds_spelling: bool = True  # whether labels are compared without their spacing, Unicode form and full stop


TYPED = CellFormat()


def kind_of(dtype: pa.DataType) -> str:
    if pa.types.is_dictionary(dtype):
        return kind_of(dtype.value_type)
    tests = {
        "empty": pa.types.is_null(dtype),
        "boolean": pa.types.is_boolean(dtype),
        "integer": pa.types.is_integer(dtype),
        "float": pa.types.is_floating(dtype) or pa.types.is_decimal(dtype),
        "string": pa.types.is_string(dtype) or pa.types.is_large_string(dtype) or str(dtype) == "string_view",
        "temporal": pa.types.is_temporal(dtype),
    }
    return next((kind for kind, holds in tests.items() if holds), "nested")


def plain(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One array, in a type that every compute function takes."""
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_float16(array.type):
        return pa.array(array.to_numpy(zero_copy_only=False).astype(np.float32), from_pandas=True)
    return array.cast(pa.string()) if str(array.type) == "string_view" else array


def as_mask(flags: pa.Array) -> Array:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def _parsed(labels: pa.Array, mark: str, may_be_grouped: bool) -> Array:
    """The number that each label spells with this decimal mark, or NaN."""
    if may_be_grouped:
        thousands = "[" + {".": ",", ",": "."}[mark] + " '\u00a0\u202f]"
        grouped = pc.match_substring_regex(labels, rf"^[+-]?[1-9]\d?\d?({thousands}\d{{3}})+([{mark}]\d*)?$")
        if pc.any(grouped).as_py():
            labels = pc.if_else(grouped, pc.replace_substring_regex(labels, thousands, ""), labels)
    numeric = pc.match_substring_regex(labels, rf"^[+-]?(\d+[{mark}]?\d*|[{mark}]\d+)([eE][+-]?\d+)?$")
    labels = pc.if_else(numeric, pc.utf8_ltrim(pc.replace_substring(labels, mark, "."), "+"), None)
    return labels.cast(pa.float64()).to_numpy(zero_copy_only=False)


class Cells:
    """Text is parsed once for each distinct value. `notation` is for a column that is known to hold numbers."""

    def __init__(
        self,
        array: pa.Array | pa.ChunkedArray,
        cell_format: CellFormat,
        codes: Sequence[Any] = (),
        notation: Notation | None = None,
    ) -> None:
        self.array, self.cell_format, self._codes, self.notation = plain(array), cell_format, codes, notation
        self.kind = kind_of(self.array.type)

    def written_in(self, notation: Notation) -> "Cells":
        cells = Cells(self.array, self.cell_format, self._codes, notation)
        cells._distinct, cells._plain_floats = self._distinct, self._plain_floats  # spares a second parse
        return cells

    @cached_property
    def gaps(self) -> Array:
        if self.notation is None or self.kind != "string":
            return self.blanks
        return self.blanks | self.match_words(self.notation.gap_words)

    def match_words(self, words: Sequence[str]) -> Array:
        """Return the mask of the non-blank cells of a string column that, in lower case, are one of `words`."""
        label_indices, labels = self._words
        is_match = np.zeros(len(self._distinct[1]), bool)
        is_match[label_indices] = as_mask(pc.is_in(pc.utf8_lower(labels), pa.array(words, pa.string())))
        if not is_match.any():
            return np.zeros(len(self.array), bool)
        return self._spread(is_match, False) & ~self.blanks

    @cached_property
    def blanks(self) -> Array:
        """The cells that are gaps in any column, and not only among numbers."""
        if self.kind in ("float", "integer"):
            gaps = np.isnan(self._floats)
        elif self.kind == "string":
            words = pa.array(("", *self.cell_format.gap_words) if self.cell_format.text else ("",))
            gaps = self._spread(as_mask(pc.is_in(self._distinct[1], words)), True)
        else:
            gaps = as_mask(self.array.is_null())
        return gaps | self.matches(self._codes) if self._codes else gaps

    @cached_property
    def numbers(self) -> Array:
        """float64, NaN for a gap and for a cell that is no finite number."""
        # Rows are keyed by their bits, and a NaN can have many, so every NaN is written anew.
        usable = np.isfinite(self._floats) & ~self.gaps if self._codes else np.isfinite(self._floats)
        return self._floats if usable.all() else np.where(usable, self._floats, np.nan)

    @cached_property
    def limits(self) -> tuple[Array, Array]:
        """The interval that a censored result lies in: (-inf, 1) for "<1", and (0, 0) for a word that means 0.

        Both ends are NaN for any other cell.
        """
        low, high = np.full((2, len(self.array)), np.nan)
        if self.kind == "string" and self.notation and self.notation.zero_words:
            is_zero = self.match_words(self.notation.zero_words)
            low[is_zero] = 0
            high[is_zero] = 0
        if self.kind != "string" or not self.has_label(_CENSORED):
            return low, high
        sign, bound = pc.extract_regex(self._distinct[1], _CENSORED).flatten()
        bound = self.notation.bare(bound) if self.notation else bound
        bounds = self._spread(_parsed(bound, self.cell_format.decimal, may_be_grouped=True), np.nan)
        below = self._spread(as_mask(pc.is_in(sign, pa.array(["<", "≤"]))), False)
        censored = np.isfinite(bounds) & ~self.gaps
        low[censored] = np.where(below, -np.inf, bounds)[censored]
        high[censored] = np.where(below, bounds, np.inf)[censored]
        return low, high

    def has_label(self, pattern: str) -> bool:
        return bool(pc.any(pc.match_substring_regex(self._distinct[1], pattern)).as_py())

    def level_codes(self, levels: Sequence[str]) -> Array:
        """Each cell's position in `levels`, NaN for a gap and for any other label."""
        labels, known = self._distinct[1], pa.array(levels, pa.string())
        found = pc.index_in(labels, known)
        if found.null_count:
            found = pc.coalesce(found, pc.index_in(self._folded(labels), self._folded(known)))
        found = found.cast(pa.float64())
        return np.where(self.gaps, np.nan, self._spread(found.to_numpy(zero_copy_only=False), np.nan))

    def label_counts(self, weights: PerRow | None = None) -> pd.Series:
        """The observed labels, commonest first and then in alphabetical order."""
        index, labels = self._distinct
        weights = None if weights is None else weights[~self.gaps]
        counts = pd.Series(np.bincount(index[~self.gaps], weights, len(labels)), labels.to_pandas())
        counts = counts[counts > 0].groupby(level=0).sum()
        return counts.sort_values(ascending=False, kind="stable")

    def levels(self, weights: PerRow) -> tuple[str, ...]:
        """The observed levels, commonest first, each in its commonest spelling."""
        counts = self.label_counts(weights).rename_axis("label").reset_index(name="cells")
        by_level = counts.groupby(self._folded(pa.array(counts["label"], pa.string())).to_numpy(False), sort=False)
        merged = by_level.agg({"label": "first", "cells": "sum"})
        return tuple(merged.sort_values("cells", ascending=False, kind="stable")["label"])

    def keys(self) -> Array:
        """A uint64 for each cell's label, so that 7, 7.0 and "7" agree; 0 for a blank."""
        hashes = pd.util.hash_array(self._distinct[1].to_numpy(zero_copy_only=False), categorize=False)
        return np.where(self.blanks, np.uint64(0), self._spread(hashes, np.uint64(0)))

    def matches(self, values: Sequence[Any]) -> Array:
        words = [str(value).lower() if isinstance(value, bool) else str(value) for value in values]
        if self.kind in ("empty", "nested"):
            return np.zeros(len(self.array), bool)
        by_number = np.isin(self._floats, pd.to_numeric(words, errors="coerce"))
        if self.kind in ("float", "integer"):
            return by_number
        named = pc.is_in(self._folded(self._distinct[1]), self._folded(pa.array(words, pa.string())))
        return by_number | self._spread(as_mask(named), False)

    @cached_property
    def _distinct(self) -> tuple[Array, pa.Array]:
        """Each cell's position among the distinct labels (-1 for null), and the trimmed labels."""
        encoded = (self.array.cast(pa.string()) if self.kind == "empty" else self.array).dictionary_encode()
        labels = encoded.dictionary
        if self.kind == "float":
            # Whole floats are spelled as integers are: pandas turns an integer column with gaps into floats.
            numbers = pc.cast(labels, pa.float64(), safe=False)
            whole = pc.and_(pc.equal(pc.floor(numbers), numbers), pc.less(pc.abs(numbers), 2.0**53))
            integers = pc.if_else(whole, numbers, 0).cast(pa.int64())
            labels = pc.if_else(whole, integers.cast(pa.string()), labels.cast(pa.string()))
        return encoded.indices.fill_null(-1).to_numpy(), pc.utf8_trim_whitespace(labels.cast(pa.string()))

    def _folded(self, labels: pa.Array) -> pa.Array:
        """Labels as they are compared, so that Male and MALE are one level."""
        if self.cell_format.folds_spelling:
            labels = pc.replace_substring_regex(pc.utf8_normalize(labels, "NFKD"), r"\s+", " ")
            labels = pc.replace_substring_regex(labels, r"(\pL\pL)\.$", r"\1")
        lower = pc.utf8_lower(labels)
        return pc.if_else(pc.match_substring_regex(lower, _CASE_MATTERS), labels, lower)

    def _spread(self, by_label: Vector, null: Any) -> Array:
        return np.append(by_label, np.array(null, by_label.dtype))[self._distinct[0]]

    @cached_property
    def _floats(self) -> Array:
        if self.kind in ("float", "integer", "boolean", "empty"):
            return pc.cast(self.array, pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        if self.kind != "string":
            return np.full(len(self.array), np.nan)
        floats, (at, words) = self._plain_floats, self._words
        if self.notation and len(at):
            floats, grouped = floats.copy(), self.cell_format.text or self.notation.has_unit
            floats[at] = _parsed(self.notation.bare(words), self.cell_format.decimal, grouped)
        return self._spread(floats, np.nan)

    @cached_property
    def _plain_floats(self) -> Array:
        """For each distinct label."""
        return _parsed(self._distinct[1], self.cell_format.decimal, self.cell_format.text)

    @cached_property
    def _words(self) -> tuple[Array, pa.Array]:
        """The distinct labels that are no plain numbers, with their positions. Only these get a second look."""
        at = np.flatnonzero(np.isnan(self._plain_floats))
        return at, self._distinct[1].take(at)
