"""How the rows of a fill differ from those of the fit. It holds counts and shares, and never a cell's value."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

KIND_WORDS = {
    "gaps": "of the rows have a gap",
    "new_levels": "of the cells hold a new or rare level",
    "not_numbers": "of the cells are not numbers",
    "lower": "of the values are low",
    "higher": "of the values are high",
}
NO_REFERENCE = "This model was saved with no record of its rows, so drift cannot be measured. Fit it again."
SHOWN_FINDINGS = 20


@dataclass(frozen=True)
class Finding:
    column: str
    kind: str  # a key of KIND_WORDS
    cells: int
    among: int
    fitted_share: float

    def __str__(self) -> str:
        words = f"{self.cells / self.among:.0%} {KIND_WORDS[self.kind]}"
        return f"{self.column}: {words}, against {self.fitted_share:.0%} in the fit"


@dataclass(frozen=True)
class Drift:
    """`findings` is empty if the rows are like the fit's. `gaps` counts each column's gaps in the `rows`."""

    rows: int = 0
    patients: int = 0  # an estimate, which is low where a few patients have most of the rows
    gaps: dict[str, int] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    measured: bool = True

    def without(self, columns: Collection[str], kinds: Collection[str] = tuple(KIND_WORDS)) -> "Drift":
        return replace(self, findings=tuple(f for f in self.findings if f.column not in columns or f.kind not in kinds))

    def __str__(self) -> str:
        if not self.measured:
            return NO_REFERENCE
        if not self.findings:
            return f"No drift in {self.rows:,} rows." if self.rows else "There were no rows to fill."
        more = len(self.findings) - SHOWN_FINDINGS
        lines = [*map(str, self.findings[:SHOWN_FINDINGS]), *[f"and {more:,} more"] * (more > 0)]
        return "\n- ".join([f"Drift: these {self.rows:,} rows are unlike those of the fit.", *lines])
