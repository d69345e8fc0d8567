"""What executors run: module-level functions from Arrow batches to Arrow batches."""
