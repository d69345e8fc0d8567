PYTHON ?= python3
# For the tests on Spark 3.5 and on Sail, whose libraries have no builds for Python 3.15.
OLDEST_PYTHON ?= python3.11
# The Python of Databricks Runtime 17.3.
DATABRICKS_PYTHON ?= python3.12
VENV := .venv
RUN := scripts/with-java $(VENV)
# pip compiles nothing ahead, as little of torch is ever imported. What is imported must then stay compiled, for the tests' many processes.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-large lint bundle archive test-databricks-versions test-lakes test-cluster

demo: $(VENV)/installed
	$(RUN) python jobs/demo.py .demo

test: $(VENV)/installed
	OMP_NUM_THREADS=1 $(RUN) pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

test-large: $(VENV)/installed
	$(RUN) pytest -m large $(ARGS)

lint: $(VENV)/installed
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy --num-workers 2
	PYTHONPATH=udfs $(VENV)/bin/lint-imports

# The wheel, and the same file as a .zip for --py-files, which refuses the .whl ending.
bundle:
	rm -rf build dist/*.whl
	$(PYTHON) -m pip wheel --quiet --no-deps --wheel-dir dist .
	cp dist/lsi_spark-*.whl dist/lsi_spark.zip

# For --archives: the package with the native libraries that executors need. They need no torch.
# PYTHON must have the cluster's version, which may be too old for constraints.txt.
archive: bundle
	rm -rf build/executor
	$(PYTHON) -m pip install --quiet --target build/executor --no-deps dist/lsi_spark-*.whl
	$(PYTHON) -m pip install --quiet --target build/executor faiss-cpu lightgbm pandas pyarrow threadpoolctl tqdm
	tar -czf dist/executor.tar.gz -C build/executor .

DATABRICKS_TESTS := tests/test_contract.py tests/test_models.py tests/test_release_0_2.py tests/test_commands.py \
	tests/io/test_direct.py tests/spark_platforms/test_types.py

# Spark 3.5's package has no Connect server.
test-databricks-versions: .venv-databricks-16.4/installed .venv-databricks-17.3/installed
	scripts/with-java .venv-databricks-16.4 pytest $(DATABRICKS_TESTS) $(ARGS)
	scripts/with-java .venv-databricks-17.3 pytest $(DATABRICKS_TESTS) tests/spark_platforms/test_connect.py $(ARGS)

.venv-databricks-16.4/installed: BASE_PYTHON := $(OLDEST_PYTHON)
.venv-databricks-17.3/installed: BASE_PYTHON := $(DATABRICKS_PYTHON)
.venv-databricks-%/installed: conf/databricks-%.txt
	$(BASE_PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --no-compile -r $< -e .
	touch $@

# A master, two workers, HDFS and a Kubernetes API server, in network namespaces. It needs root, iproute2 and micromamba.
test-cluster: export CLUSTER_TOOLS := $(CURDIR)/.venv-cluster-tools
test-cluster: $(VENV)/installed .venv-cluster-tools/installed
	$(RUN) pytest tests/cluster $(ARGS)

# PySpark 2.4.8 ships Hadoop 2.7's NameNode and DataNode, which need Java 11 or older.
.venv-cluster-tools/installed:
	micromamba create --quiet --yes --prefix $(CURDIR)/$(@D) --override-channels --channel conda-forge \
		openjdk=11 etcd kubernetes-server=1.34 kubernetes-client=1.34
	$(PYTHON) -m pip install --quiet --no-deps --no-compile --build-constraint conf/hdfs-build.txt \
		--target $(@D)/hdfs pyspark==2.4.8
	touch $@

# Delta, Iceberg, S3 and MLflow, each started by its tests on loopback. The first run needs micromamba and about 5 GB.
test-lakes: export LAKE_TOOLS := $(CURDIR)/.venv-lake-tools
test-lakes: .venv-lake-tools/installed .venv-lakes-sail/installed .venv-lakes-jvm/installed
	.venv-lakes-sail/bin/pytest tests/lakes/test_delta.py $(ARGS)
	scripts/with-java .venv-lakes-jvm pytest tests/lakes --ignore tests/lakes/test_delta.py $(ARGS)

.venv-lakes-%/installed: conf/lakes-%.txt
	$(OLDEST_PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet -r $< -e .
	touch $@

# An S3 server, and Hadoop's S3 connector in AWS's copy.
.venv-lake-tools/installed:
	micromamba create --quiet --yes --prefix $(CURDIR)/$(@D) --override-channels --channel conda-forge seaweedfs=4.18
	$(PYTHON) -m pip install --quiet --no-deps --target $(@D)/s3a sagemaker-pyspark==1.4.5
	touch $@

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv --clear $(VENV)
	$(VENV)/bin/pip install --quiet --no-compile -c constraints.txt -e ".[dev]"
	touch $@
