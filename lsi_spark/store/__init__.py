"""Saved models. docs/format.md describes the format."""
