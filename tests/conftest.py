import os
import sys

import pytest

from lsi_spark.engines.spark.session import SPARK_SETTINGS
from tests.tables import Engine

# The tests' JVMs are short-lived, so the optimizing compiler costs more than it saves.
os.environ.setdefault("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC")


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    os.environ["PYSPARK_PYTHON"] = sys.executable
    settings = SPARK_SETTINGS | {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    yield session
    session.stop()


@pytest.fixture(params=["local", pytest.param("spark", marks=pytest.mark.spark)])
def engine(request):
    return Engine(request.getfixturevalue("spark") if request.param == "spark" else None)


def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.get_closest_marker("large") and "large" not in config.option.markexpr:
            item.add_marker(pytest.mark.skip(reason="Run make test-large."))
        if "spark" in item.fixturenames:
            item.add_marker(pytest.mark.spark)
