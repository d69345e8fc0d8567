"""The Spark session of the command and the job. The Python API always uses its caller's."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lsi_spark.errors import PlatformError
from lsi_spark.io.failures import reported

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# Over loopback TCP the JVM and a Python worker can both block on full send queues, for good.
SPARK_SETTINGS = {
    "spark.python.unix.domain.socket.enabled": "true",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    # A failed task's log can quote the row that it failed on.
    "spark.log.level": "OFF",
}
_PROGRESS = "spark.ui.showConsoleProgress"
# Spark's default is java.io.tmpdir, which on YARN is longer than the 61 characters that a socket's folder may have.
_SOCKET_FOLDER = "/tmp"


@contextmanager
def spark_session(progress: bool) -> Iterator["SparkSession"]:
    """The running session, left as it is; or a new quiet one, stopped afterwards."""
    try:
        from pyspark.sql import SparkSession
    except ImportError:
        raise PlatformError('Spark is not installed. Run: pip install ".[spark]", or use --engine local.') from None
    if running := SparkSession.getActiveSession():
        yield running
        return
    # Tables travel as Arrow, so pandas' version changes nothing that Spark does for the job.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)
    if "PYSPARK_GATEWAY_PORT" not in os.environ:  # spark-submit has chosen the workers' Python already
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    with reported(PlatformError, "Spark did not start. It needs Java 17 or later, and a master that it can reach"):
        spark = SparkSession.builder.config(map=_defaults(_users_settings(), progress)).getOrCreate()
    try:
        yield spark
    finally:
        spark.stop()


def _users_settings() -> dict[str, str]:
    """From --conf and spark-defaults.conf, which only the JVM has read. A Connect client has no JVM."""
    import pyspark

    if not hasattr(pyspark, "SparkContext") or {"SPARK_REMOTE", "SPARK_CONNECT_MODE_ENABLED"} & {*os.environ}:
        return {}
    pyspark.SparkContext._ensure_initialized()
    return dict(pyspark.SparkConf().getAll())


def _defaults(given: dict[str, str], progress: bool) -> dict[str, Any]:
    settings = SPARK_SETTINGS | {_PROGRESS: "true"}
    if os.access(_SOCKET_FOLDER, os.W_OK):
        settings["spark.python.unix.domain.socket.dir"] = _SOCKET_FOLDER
    settings = {key: value for key, value in settings.items() if key not in given}
    if given.get("spark.app.name") in (None, "pyspark-shell", Path(sys.argv[0]).name):  # spark-submit's own choices
        settings["spark.app.name"] = "lsi-spark"
    return settings if progress else settings | {_PROGRESS: "false"}
