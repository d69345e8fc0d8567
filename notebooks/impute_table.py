# Databricks notebook source
# MAGIC %md
# MAGIC # Fill a table's missing values
# MAGIC Install the wheel first (`make bundle` builds it), as a cluster library or with `%pip install`.
# MAGIC Leave out the `[spark]` extra: Databricks brings its own Spark.

# COMMAND ----------

import lsi_spark
from lsi_spark.synthetic import synthetic_records, with_gaps

dbutils.widgets.text("source", "", "Table to fill (blank: a synthetic one)")
dbutils.widgets.text("target", "lsi_spark_filled", "New table to write")
dbutils.widgets.dropdown("effort", "default", ["fast", "default", "best"])
source, target, effort = (dbutils.widgets.get(name) for name in ("source", "target", "effort"))

if source:
    table = spark.table(source)
else:
    table = spark.createDataFrame(with_gaps(synthetic_records(2000)).astype(object).where(lambda t: t.notna(), None))

# COMMAND ----------

# MAGIC %md ## What is missing

# COMMAND ----------

print(lsi_spark.profile(table))

# COMMAND ----------

# MAGIC %md ## Fit

# COMMAND ----------

model = lsi_spark.fit(table, effort=effort)
displayHTML(model.report().html)

# COMMAND ----------

# MAGIC %md ## Compare methods on cells that are hidden from them

# COMMAND ----------

display(lsi_spark.evaluate(table, methods=["lsi", "mean"], effort=effort))

# COMMAND ----------

# MAGIC %md ## Write the filled table
# MAGIC This fails if the table exists, so nothing is overwritten.

# COMMAND ----------

model.transform(table).write.saveAsTable(target)
