from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pytest

from lsi_spark import io
from lsi_spark.options import checked


@dataclass
class Engine:
    """The file layer on one engine, with pyarrow tables in and out."""

    spark: Any

    def read(self, path, **settings):
        return io.read(str(path), checked(settings), self.spark)

    def table(self, path, **settings):
        data = self.read(path, **settings).data
        return data if self.spark is None else data.toArrow()

    def columns(self, path, **settings):
        return self.table(path, **settings).to_pydict()

    def write(self, data, path, dialect=None, overwrite=False, **settings):
        if isinstance(data, dict):
            data = pa.table(data) if self.spark is None else self.spark.createDataFrame(pa.table(data))
        io.write(data, str(path), checked(settings), dialect, overwrite, self.spark)


@pytest.fixture
def local():
    return Engine(None)


@pytest.fixture
def on_spark(spark):
    return Engine(spark)


@pytest.fixture(params=["local", pytest.param("on_spark", marks=pytest.mark.spark)])
def engine(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="labs.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
