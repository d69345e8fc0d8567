"""What tells a user about a table or a fit: profile, evaluate and the reports."""
