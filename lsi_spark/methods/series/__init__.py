"""The stage of `lsi` that follows each patient over time."""
