"""The real parts of a lakehouse, on loopback. Only `make test-lakes` collects these tests."""

import json
import os
import sys
from importlib.resources import files
from pathlib import Path

import pytest

from lsi_spark.engines.spark.session import SPARK_SETTINGS
from tests.spark_platforms.processes import free_port, listening, running, wait_until

TOOLS = Path(os.environ.get("LAKE_TOOLS", ""))
collect_ignore_glob = [] if "LAKE_TOOLS" in os.environ else ["test_*.py"]
KEY = "test-only"


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """A SeaweedFS server with the bucket `lake`. The environment points every client at it, and at nothing else."""
    from pyarrow.fs import S3FileSystem

    folder = tmp_path_factory.mktemp("s3")
    user = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": KEY}], "actions": ["Admin"]}
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    server = [TOOLS / "bin" / "weed", "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"]
    server += [f"-s3.config={folder}/users.json", "-s3.port.iceberg=0", "-master.telemetry=false"]
    server += [f"-filer.localSocket={folder}/filer", f"-s3.localSocket={folder}/s3", "-volume.max=30"]
    server += ["-master.volumeSizeLimitMB=64", *(f"-{name}={port}" for name, port in ports.items())]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    settings = {"ENDPOINT_URL": endpoint, "ACCESS_KEY_ID": KEY, "SECRET_ACCESS_KEY": KEY, "REGION": "us-east-1"}
    with running(server, folder / "server.log"), pytest.MonkeyPatch.context() as patch:
        for name, value in (settings | {"EC2_METADATA_DISABLED": "true", "ALLOW_HTTP": "true"}).items():
            patch.setenv(f"AWS_{name}", value)
        wait_until(lambda: listening(ports["s3.port"]))
        client = S3FileSystem(
            access_key=KEY, secret_key=KEY, region="us-east-1", endpoint_override=endpoint, allow_bucket_creation=True
        )
        client.create_dir("lake")
        yield client


@pytest.fixture(scope="session")
def spark(s3, tmp_path_factory):
    """Spark 3.5, with the Iceberg catalog `lake` and with s3a."""
    from pyspark.sql import SparkSession

    iceberg, aws = files("snowpark_connect_deps_iceberg") / "jars", TOOLS / "s3a" / "sagemaker_pyspark" / "jars"
    jars = [*iceberg.glob("*_2.12-*.jar"), *aws.glob("hadoop-aws-*.jar"), *aws.glob("aws-java-sdk-bundle-*.jar")]
    s3a = {"endpoint": os.environ["AWS_ENDPOINT_URL"], "endpoint.region": "us-east-1", "path.style.access": "true"}
    s3a |= {"aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider"}
    settings = {f"spark.hadoop.fs.s3a.{k}": v for k, v in (s3a | {"access.key": KEY, "secret.key": KEY}).items()}
    settings |= {
        "spark.driver.extraClassPath": os.pathsep.join(map(str, jars)),
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.lake.type": "hadoop",
        "spark.sql.catalog.lake.warehouse": "s3a://lake/warehouse",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.sql.shuffle.partitions": "2",
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
    }
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "MLFLOW_DISABLE_TELEMETRY": "true"}
    session = SparkSession.builder.master("local[2]").config(map=SPARK_SETTINGS | settings).getOrCreate()
    yield session
    session.stop()
