# Multiple imputation, for estimates with valid intervals. The column names are those of the demo's synthetic table.
id: record_id
outcome: systolic    # a predictor of the gaps, and never filled
draws: 20
missing_codes:
  glucose: [-999]
