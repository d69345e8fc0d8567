"""Fit a model on Spark and save it: spark-submit jobs/fit.py --input IN --model DIR --donors PATH"""

from lsi_spark.cli import job

if __name__ == "__main__":
    job(name="fit")
