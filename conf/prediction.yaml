# One fill for each gap, to feed a prediction model. The column names are those of the demo's synthetic table.
id: record_id
outcome: ward        # left out, so that it cannot leak into the features
indicators: true     # being unmeasured is often informative
bounds:
  systolic: [50, 260]
