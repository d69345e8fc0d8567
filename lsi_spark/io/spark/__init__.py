"""Spark's own readers and types."""
