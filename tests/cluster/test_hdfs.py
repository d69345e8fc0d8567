"""The jobs on a master and two workers at separate addresses, with HDFS as the default file system."""

import os
import signal
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest

from tests.cluster.hosts import list_process_ids
from tests.cluster.services import start_cluster
from tests.spark_platforms.processes import ROOT, wait_until
from tests.tables import correlated, scaled_error

pytestmark = [pytest.mark.spark, pytest.mark.timeout(1500)]
COMPLETE, INCOMPLETE = correlated(3000)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with start_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        INCOMPLETE.to_parquet(cluster.directory / "labs.parquet")
        cluster.run_hdfs_shell("-put", cluster.directory / "labs.parquet", "/labs.parquet")
        yield cluster


def submit_fit(cluster, name):
    """The table is larger than the sample, so the executors fit the trees."""
    flags = ["--input", "/labs.parquet", "--model", f"/models/{name}", "--donors", f"/secure/{name}"]
    settings = ["--set", "sample_rows=1000", "use_donors=always"]
    return cluster.submit(f"fit-{name}.log", ROOT / "jobs" / "fit.py", *flags, *settings)


def impute_with_model(cluster, name):
    flags = ["--input", "/labs.parquet", "--model", f"/models/{name}", "--output", f"/{name}"]
    with cluster.submit(f"impute-{name}.log", ROOT / "jobs" / "impute.py", *flags) as job:
        cluster.assert_success(job, f"impute-{name}.log")
    cluster.run_hdfs_shell("-get", f"/{name}", cluster.directory / name)
    return pd.read_parquet(cluster.directory / name)


def find_processes(host, proc_file, text):
    """The ids of the host's processes whose file of that name in /proc contains `text`."""
    process_ids = []
    for process_id in list_process_ids(host.namespace):
        with suppress(FileNotFoundError, ProcessLookupError):
            if text in Path(f"/proc/{process_id}/{proc_file}").read_text():
                process_ids.append(process_id)
    return process_ids


@pytest.fixture(scope="module")
def baseline_output(cluster):
    with submit_fit(cluster, "baseline") as job:
        cluster.assert_success(job, "fit-baseline.log")
    return impute_with_model(cluster, "baseline")


def test_a_model_finds_its_donors_on_the_default_file_system(cluster, baseline_output):
    assert ".parquet" in cluster.run_hdfs_shell("-ls", "/secure/baseline")
    assert scaled_error(baseline_output, COMPLETE, INCOMPLETE) < 0.6


def test_killing_an_executor_during_the_fit_changes_no_value(cluster, baseline_output):
    def find_hosts_fitting_trees():
        return [host for host in cluster.workers if find_processes(host, "maps", "lib_lightgbm")]

    wait_until(lambda: not find_hosts_fitting_trees())
    with submit_fit(cluster, "interrupted") as job:
        host = wait_until(find_hosts_fitting_trees, 900)[0]
        (executor_id,) = find_processes(host, "cmdline", "CoarseGrainedExecutorBackend")
        os.kill(executor_id, signal.SIGKILL)
        cluster.assert_success(job, "fit-interrupted.log")
    assert "exitStatus 137" in (cluster.directory / f"{host.address}.log").read_text()
    pd.testing.assert_frame_equal(impute_with_model(cluster, "interrupted"), baseline_output, check_exact=True)


@pytest.mark.parametrize("check", ["relative_paths", "write_modes"])
def test_paths_without_a_scheme_are_on_hdfs(cluster, check):
    with cluster.submit(f"{check}.log", Path(__file__).with_name("hdfs_job.py"), check) as job:
        cluster.assert_success(job, f"{check}.log")
