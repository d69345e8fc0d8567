"""The passes over a table, written once for both engines: scan, sample, plan, fit and fill."""
