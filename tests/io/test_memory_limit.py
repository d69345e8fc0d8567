import pytest
from pyspark.errors import PythonException

from lsi_spark import io
from lsi_spark.errors import InputError


def test_the_serverless_memory_limit_is_reported_with_its_remedy():
    with pytest.raises(InputError, match="Use dedicated compute"), io.reported(InputError, "Cannot read"):
        raise PythonException("[UDF_PYSPARK_USER_CODE_ERROR.MEMORY_LIMIT_SERVERLESS] Execution failed.")
