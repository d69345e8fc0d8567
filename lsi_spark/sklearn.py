"""The imputer as a scikit-learn transformer."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from lsi_spark.api import fit
from lsi_spark.errors import SettingsError
from lsi_spark.model import enable_placeholders
from lsi_spark.schema.cells import TYPED, Cells


class LSIImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Fills NaN in an array, or any gap in a DataFrame of mixed types. `settings` takes any other setting.

    No feature keeps a missing value. Where a column does not apply to a row, or has one observed value, it gets 0,
    False or "missing". A numeric column that cannot be modelled gets its median, or 0 if it held nothing; text that is
    an id gets "missing". Only timestamps, and columns that a setting passes through, are left as they are. Numbers that
    came as text are returned as floats, with a censored result such as "<5" as its expected value.

    After `fit`, `model_` is the `lsi_spark.Model`. It holds the training rows as donors, and so does its pickle.

    >>> LSIImputer(method="mean").fit_transform([[1.0, 2.0], [float("nan"), 4.0], [3.0, 6.0]])[1].tolist()
    [2.0, 4.0]
    """

    def __init__(
        self,
        method: str = "lsi",
        k: int | None = None,
        effort: str = "default",
        seed: int = 0,
        settings: dict[str, Any] | None = None,
    ) -> None:
        self.method = method
        self.k = k
        self.effort = effort
        self.seed = seed
        self.settings = settings

    def fit(self, X: Any, y: Any = None) -> "LSIImputer":
        frame = self._frame(X, reset=True)
        given: dict[str, Any] = {
            "progress": False,
            "method": self.method,
            "k": self.k,
            "effort": self.effort,
            "seed": self.seed,
        }
        given |= self.settings or {}
        if (given.get("draws") or 1) != 1:
            raise SettingsError(
                "A transformer must keep the number of rows, so it takes no draws. Use lsi_spark.impute."
            )
        if not isinstance(X, pd.DataFrame):  # a matrix holds features, and none of them is an id
            declared = {
                str(name) for key in ("id", "exclude", "categories") for name in np.atleast_1d(given.get(key, ()))
            }
            given.setdefault("numbers", [name for name in frame if name not in declared])
        self.model_ = enable_placeholders(fit(frame, **given))
        settings = self.model_.fitted.settings
        kept = {*settings.id, *settings.exclude, *settings.outcome, settings.patient, settings.time}
        unmodelled = (c.name for c in self.model_.summary.columns if c.role == "carried" and c.name not in kept)
        constants = {name: _constant(frame[name], settings.shareable) for name in unmodelled}
        self.constants_ = {name: constant for name, constant in constants.items() if constant is not None}
        columns = self.model_.fitted.imputer.own_layout.columns
        self.numeric_text_columns_ = [column for column in columns if column.kind == "string" and not column.levels]
        return self

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        filled = self.model_.transform(self._frame(X, reset=False))
        for name, constant in self.constants_.items():
            if (gaps := filled[name].isna()).any():
                is_categorical = filled[name].dtype == "category"
                filled[name] = (filled[name].astype(object) if is_categorical else filled[name]).mask(gaps, constant)
        # A pickle of release 0.2 has no such attribute, and returns these columns as text.
        for column in getattr(self, "numeric_text_columns_", ()):
            if not pd.api.types.is_numeric_dtype(filled[column.name]):
                cells = Cells(pa.array(filled[column.name], pa.string()), TYPED, notation=column.notation)
                filled[column.name] = np.nan_to_num(column.read(cells), nan=column.mean)
        return (
            filled.set_axis(self.get_feature_names_out(), axis=1)
            if isinstance(X, pd.DataFrame)
            else filled.to_numpy(float)
        )

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        check_is_fitted(self)
        names = dict(zip(self._names(), super().get_feature_names_out(input_features), strict=True))
        imputer = self.model_.fitted.imputer
        added = [
            names[column.name] + field.name.removeprefix(column.name)
            for column in imputer.layout.columns
            if column.target
            for field in imputer.output().added(column)
            if field.name.startswith(column.name)
        ]
        return np.array([*names.values(), *added], dtype=object)

    def _names(self) -> list[str]:
        return list(getattr(self, "feature_names_in_", [f"x{at}" for at in range(self.n_features_in_)]))

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        is_frame = isinstance(X, pd.DataFrame)
        X = validate_data(
            self, X, reset=reset, skip_check_array=is_frame, ensure_all_finite="allow-nan", dtype=np.float64
        )
        return X.set_axis(self._names(), axis=1) if is_frame else pd.DataFrame(X, columns=self._names())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _constant(cells: pd.Series, shareable: bool) -> Any:
    """For the gaps of a column that the model only carries through. None leaves them."""
    if pd.api.types.is_numeric_dtype(cells):
        known = np.sort(cells.dropna().to_numpy())
        return known[len(known) // 2] if len(known) and not shareable else np.zeros(1, known.dtype)[0]
    is_text = cells.dtype.kind not in "mM" and all(isinstance(cell, str) for cell in cells.dropna()[:100])
    return "missing" if is_text else None
