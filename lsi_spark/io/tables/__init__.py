"""Catalog tables, and folders that a table format owns."""
