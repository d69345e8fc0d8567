"""Paths on any file system, and how an output takes its place."""
