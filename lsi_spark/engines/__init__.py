"""Spark and local tables behind one small interface."""
