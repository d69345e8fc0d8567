"""Any bytes give a result or a clear refusal."""

import random

import pyarrow as pa
import pytest

from lsi_spark import io
from lsi_spark.engines.local import LocalTable
from lsi_spark.errors import InputError
from lsi_spark.pipeline.fill import fill_table
from lsi_spark.pipeline.fit import fit_table
from lsi_spark.schema.cells import TYPED, CellFormat
from lsi_spark.settings import Settings

SEED_FILE = b'# made up\nid,age,cost,ward\nP1,40,$1.50,"a, b"\nP2,.,$2.50,c\nP3,<5,,c\n\nSource: none\n'
MARKS = [*(bytes([byte]) for byte in b',;\t|"#\n\r .-0a\x00\xff\x0c'), b"\r\n", b"\xef\xbb\xbf", b",,,", b"Note: x"]
PIECES = [
    *"0019.,-+()<≥$€% e",
    "\u00a0",
    "\u2212",
    "\u0663",
    "²",
    "kg",
    "None",
    "1e999",
    "20240131",
    "9" * 20,
    "\\",
    "/L",
]
NAMES = ["x", "id", "icd9", "race", "date", "stay", "nhs_number", "age", "first_name", "é", "("]
MEAN = Settings(method="mean", progress=False)


def mutated(draw):
    if draw.random() < 0.3:
        return b"".join(draw.choices(MARKS, k=draw.randrange(25)))
    content = SEED_FILE
    for _ in range(draw.randrange(1, 6)):
        at = draw.randrange(len(content) + 1)
        content = content[:at] + draw.choice([b"", *MARKS]) + content[at + draw.choice([0, 0, 1, 3, 30]) :]
    return content


def test_any_bytes_are_read_or_refused(saved, cases=1500):
    draw, read = random.Random(0), 0
    for _ in range(cases):
        settings = Settings(header=draw.choice([None, True, False]), skip_rows=draw.choice([None, None, 1]))
        try:
            source = io.read(str(saved(mutated(draw))), settings)
        except InputError as error:
            assert "withheld" not in str(error)
            continue
        read += 1
        assert source.data.column_names == list(source.dialect.names)
    assert cases / 10 < read < cases


@pytest.mark.parametrize("cell_format", [TYPED, CellFormat(True, "."), CellFormat(True, ",")], ids=str)
def test_any_cells_get_a_role_and_come_back(cell_format, cases=100):
    draw = random.Random(0)
    for _ in range(cases):
        before, after = draw.choice([("", ""), ("", ""), (draw.choice(PIECES), ""), ("", draw.choice(PIECES))])
        labels = ["".join(draw.choices(PIECES, k=draw.randrange(4))) for _ in range(draw.randrange(3))]
        labels += [f"{before}{draw.randrange(10 ** draw.randrange(1, 9))}{after}" for _ in range(draw.randrange(25))]
        cells, name = draw.choices([*labels, None], k=draw.choice([1, 6, 60])), draw.choice(NAMES)
        table = LocalTable(pa.table({name: pa.array(cells, pa.string())}))
        filled = fill_table(fit_table(table, cell_format, MEAN), table, cell_format).data.collect()[name].to_pylist()
        assert all(new == old for old, new in zip(cells, filled, strict=True) if old and any(map(str.isdigit, old)))
