"""Fill a table's gaps on Spark: spark-submit jobs/impute.py --input IN --output OUT [--model DIR]"""

from lsi_spark.cli import job

if __name__ == "__main__":
    job()
