"""Rules that a table's rows keep: `finding` finds them in the sample, and `keeping` holds the fills to them."""
