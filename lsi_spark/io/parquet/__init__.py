"""Parquet through pyarrow, on the driver and in tasks."""
