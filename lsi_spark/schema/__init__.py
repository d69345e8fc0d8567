"""Between Arrow columns and the arrays that methods work on."""
