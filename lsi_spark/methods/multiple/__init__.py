"""Multiple imputation: the draws, and the pooling of their analyses."""
