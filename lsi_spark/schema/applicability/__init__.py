"""Missing values that stay null because the column does not apply to the row."""
