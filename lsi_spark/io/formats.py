"""What a path's name says about its format."""

from pathlib import PurePosixPath

DELIMITED = "csv"
ARROW_FORMATS = (DELIMITED, "parquet", "orc", "json")
EXCEL = "xlsx"
PACKAGE_FORMATS = ("sas7bdat", "xpt", "dta", "sav", EXCEL)
LOCAL_FORMATS = (*ARROW_FORMATS, *PACKAGE_FORMATS)
# These commit atomically and keep a history, which a swap of folders would discard.
TRANSACTIONAL = ("delta", "iceberg", "hudi")
SEPARATORS = {"csv": ",", "tsv": "\t", "tab": "\t", "psv": "|"}
_FORMATS = {
    **dict.fromkeys([*SEPARATORS, "data", "dat", "txt"], DELIMITED),
    **dict.fromkeys(["parquet", "parq", "pq"], "parquet"),
    **dict.fromkeys(["json", "jsonl", "ndjson"], "json"),
    **dict.fromkeys([EXCEL, "xlsm", "xlsb", "xls", "ods"], EXCEL),
    **dict.fromkeys(["sav", "zsav"], "sav"),
    "sas7bdat": "sas7bdat",
    "xpt": "xpt",
    "dta": "dta",
    "orc": "orc",
    "avro": "avro",
    "delta": "delta",
}


def table_name(path: str) -> str | None:
    return path.removeprefix("table:") if path.startswith("table:") else None


def needs_spark(path: str, format_name: str | None = None) -> bool:
    """Whether only Spark can reach the path, or write its format."""
    scheme, colon, _ = path.partition("/")[0].partition(":")
    return bool(colon and scheme != "file") or format_of(path, format_name) not in (None, *LOCAL_FORMATS)


def is_gzip(path: str) -> bool:
    return path.endswith(".gz")


def kind_of(path: str, format_name: str | None = None) -> str:
    """The format's name as the user gave it, or else the path's suffix: `tsv` for labs.tsv.gz."""
    return (format_name or PurePosixPath(path.removesuffix(".gz")).suffix[1:]).lower()


def format_of(path: str, format_name: str | None = None) -> str | None:
    """Spark's name for the format; None where neither argument tells."""
    return _FORMATS.get(kind_of(path, format_name), format_name)


def is_delimited(path: str, format_name: str | None = None) -> bool:
    """Whether an output is CSV-like text."""
    return table_name(path) is None and format_of(path, format_name) == DELIMITED
