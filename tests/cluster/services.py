"""HDFS and a standalone Spark cluster on the test's hosts."""

from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.cluster.hosts import TOOLS, Host, create_hosts
from tests.spark_platforms.processes import wait_until

NAMENODE_PORT = 8020
MASTER_PORT = 7077


@dataclass(frozen=True)
class Cluster:
    directory: Path
    master: Host  # also runs HDFS and each job's driver
    workers: list[Host]

    @property
    def url(self):
        return f"spark://{self.master.address}:{MASTER_PORT}"

    def build_hadoop_command(self, class_name, *arguments):
        class_path = f"{self.directory / 'conf'}:{self.directory / 'web'}:{TOOLS}/hdfs/pyspark/jars/*"
        return [TOOLS / "bin" / "java", "-Xmx400m", "-cp", class_path, f"org.apache.hadoop.{class_name}", *arguments]

    def run_hdfs_shell(self, *arguments):
        return self.master.run(self.build_hadoop_command("fs.FsShell", *arguments)).stdout

    def submit(self, log_name, script, *arguments):
        command = ["spark-submit", "--master", self.url, "--conf", "spark.ui.enabled=false"]
        command += ["--conf", "spark.sql.shuffle.partitions=2", script, *arguments]
        return self.master.start(command, self.directory / log_name, HADOOP_CONF_DIR=str(self.directory / "conf"))

    def assert_success(self, job, log_name):
        assert job.wait() == 0, (self.directory / log_name).read_text()


def write_hadoop_config(cluster):
    address = cluster.master.address
    settings = {
        "core-site.xml": {
            "fs.defaultFS": f"hdfs://{address}:{NAMENODE_PORT}",
            "hadoop.tmp.dir": cluster.directory / "hadoop",
        },
        "hdfs-site.xml": {
            "dfs.replication": 1,
            "dfs.webhdfs.enabled": "false",
            "dfs.namenode.datanode.registration.ip-hostname-check": "false",
            "dfs.datanode.hostname": address,
        },
    }
    (cluster.directory / "conf").mkdir()
    for file_name, values in settings.items():
        properties = "".join(f"<property><name>{k}</name><value>{v}</value></property>" for k, v in values.items())
        (cluster.directory / "conf" / file_name).write_text(f"<configuration>{properties}</configuration>")
    # PySpark's Hadoop jars lack the web applications, whose directories the servers require.
    for application in ("hdfs", "datanode", "static"):
        (cluster.directory / "web" / "webapps" / application).mkdir(parents=True)


def start_hdfs(cluster, stack):
    write_hadoop_config(cluster)
    namenode = cluster.build_hadoop_command("hdfs.server.namenode.NameNode")
    datanode = cluster.build_hadoop_command("hdfs.server.datanode.DataNode")
    cluster.master.run([*namenode, "-format", "-force"])
    stack.enter_context(cluster.master.start(namenode, cluster.directory / "namenode.log"))
    cluster.master.wait_for_port(NAMENODE_PORT)
    stack.enter_context(cluster.master.start(datanode, cluster.directory / "datanode.log"))
    report = cluster.build_hadoop_command("hdfs.tools.DFSAdmin", "-report")
    wait_until(lambda: "Live datanodes (1)" in cluster.master.run(report, check=False).stdout)


def start_spark(cluster, stack):
    master = ["spark-class", "org.apache.spark.deploy.master.Master", "--host", cluster.master.address]
    options = "-Dspark.master.rest.enabled=false"
    stack.enter_context(cluster.master.start(master, cluster.directory / "master.log", SPARK_MASTER_OPTS=options))
    cluster.master.wait_for_port(MASTER_PORT)
    for host in cluster.workers:
        worker = ["spark-class", "org.apache.spark.deploy.worker.Worker", "--cores", 1, "--memory", "1g"]
        worker += ["--work-dir", cluster.directory / host.address, cluster.url]
        environment = {"SPARK_SCALA_VERSION": "2.13", "SPARK_LOCAL_DIRS": str(cluster.directory / host.address)}
        stack.enter_context(host.start(worker, cluster.directory / f"{host.address}.log", **environment))
    wait_until(lambda: (cluster.directory / "master.log").read_text().count("Registering worker") == 2)


@contextmanager
def start_cluster(directory):
    with create_hosts(3) as hosts, ExitStack() as stack:
        cluster = Cluster(directory, hosts[0], hosts[1:])
        start_hdfs(cluster, stack)
        start_spark(cluster, stack)
        yield cluster
