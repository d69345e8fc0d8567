"""Decide which missing values stay null, from the structural groups and the `keep_empty` conditions."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from lsi_spark.numerics.arrays import Array, PerRow, RowsByColumns
from lsi_spark.numerics.parts import saved_as
from lsi_spark.schema.applicability.groups import ConditionColumn
from lsi_spark.schema.applicability.keep_empty import NullCondition
from lsi_spark.schema.cells import TYPED, CellFormat
from lsi_spark.schema.layout import Layout

# The longest chain of conditions, in which each one reads a column that the one before can leave null.
MAX_CHAIN_LENGTH = 8


@saved_as("applicability")
@dataclass(frozen=True)
class Applicability:
    columns: tuple[ConditionColumn, ...] = ()
    conditions: tuple[NullCondition, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.columns or self.conditions)

    def get_input_names(self, layout: Layout) -> set[str]:
        """Return the names of the columns whose values decide what stays null."""
        names = {layout.columns[column.index].name for column in self.columns}
        return names | {column.name for condition in self.conditions for column in condition.columns}

    def get_target_names(self, layout: Layout) -> set[str]:
        indices = {target for column in self.columns for group in column.groups for target in group.targets}
        return {layout.columns[index].name for index in indices} | {condition.target for condition in self.conditions}

    def find_null_mask(
        self,
        layout: Layout,
        values: RowsByColumns,
        missing_mask: RowsByColumns,
        batch: pa.RecordBatch | pa.Table,
        cell_format: CellFormat = TYPED,
    ) -> Array:
        """Return the part of `missing_mask` that stays null.

        Parameters
        ----------
        values : array of shape (row_count, column_count)
            Observed values, and any imputed ones as they are written. NaN meets no condition.
        missing_mask : boolean array of shape (row_count, column_count)
            The values that the input lacks.
        batch
            The same rows with the same imputed values, for the `keep_empty` conditions.
        """
        indices = {name: index for index, name in enumerate(layout.names)}
        group_masks = [column.get_group_masks(values[:, column.index]) for column in self.columns]
        operands = [condition.read_operands(batch, cell_format, indices, missing_mask) for condition in self.conditions]
        null_mask = np.zeros(missing_mask.shape[::-1], bool)
        for _ in range(MAX_CHAIN_LENGTH):
            updated_mask = np.zeros_like(null_mask)
            for column, masks in zip(self.columns, group_masks, strict=True):
                updated_mask[list(column.dependents)] |= null_mask[column.index]
                for group, mask in zip(column.groups, masks, strict=True):
                    updated_mask[list(group.targets)] |= mask & ~null_mask[column.index]
            discarded_mask = null_mask.T & ~np.isnan(values) if self.conditions else null_mask.T
            for condition, cells in zip(self.conditions, operands, strict=True):
                if condition.target in indices:
                    updated_mask[indices[condition.target]] |= condition.evaluate(cells, indices, discarded_mask)
            updated_mask &= missing_mask.T
            if np.array_equal(updated_mask, null_mask):
                break
            null_mask = updated_mask
        return null_mask.T

    def restrict_conditions(
        self,
        imputed: RowsByColumns,
        present_mask: RowsByColumns,
        draw_keys: PerRow | None = None,
        patient_keys: PerRow | None = None,
        static_indices: tuple[int, ...] = (),
    ) -> Array:
        """Return `imputed`, with each condition column outside the groups that the row's present columns exclude.

        A row that records a pregnancy count is not imputed as male. With `patient_keys`, the rows are whole patients,
        and all the rows of one decide together on the columns at `static_indices`.
        """
        restricted = imputed.copy() if self.columns else imputed
        for column in self.columns:
            evidence_mask = present_mask
            keys = draw_keys
            if patient_keys is not None and column.index in static_indices:
                evidence_mask = pd.DataFrame(present_mask).groupby(patient_keys).transform("any").to_numpy()
                keys = pd.Series(draw_keys).groupby(patient_keys).transform("min").to_numpy()
            restricted[:, column.index] = column.restrict_values(imputed[:, column.index], evidence_mask, keys)
        return restricted
