"""Hosts as network namespaces on one bridge. They have no route to any other network."""

import os
import signal
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tests.spark_platforms.processes import ENVIRONMENT, running, wait_until

TOOLS = Path(os.environ.get("CLUSTER_TOOLS", ""))
SUBNET = "10.213.0"


def run_ip(*arguments):
    return subprocess.run(["ip", *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


def list_process_ids(namespace):
    return [int(process_id) for process_id in run_ip("netns", "pids", namespace).split()]


@dataclass(frozen=True)
class Host:
    namespace: str
    address: str

    def start(self, command, log, **environment):
        """A context manager for a background process."""
        addresses = {"SPARK_LOCAL_IP": self.address, "SPARK_LOCAL_HOSTNAME": self.address}
        return running(["ip", "netns", "exec", self.namespace, *command], log, **addresses, **environment)

    def run(self, command, check=True, **environment):
        command = ["ip", "netns", "exec", self.namespace, *map(str, command)]
        result = subprocess.run(command, env=ENVIRONMENT | environment, capture_output=True, text=True)
        assert result.returncode == 0 or not check, result.stderr
        return result

    def wait_for_port(self, port):
        wait_until(lambda: self.run(["ss", "--no-header", "--listening", "--tcp", f"sport = :{port}"]).stdout)


@contextmanager
def create_namespace(name):
    """Every process in it descends from these tests. Spark's Python workers leave their parent's process group."""
    run_ip("netns", "add", name)
    try:
        yield name
    finally:
        for process_id in list_process_ids(name):
            with suppress(ProcessLookupError):
                os.kill(process_id, signal.SIGKILL)
        run_ip("netns", "delete", name)


@contextmanager
def create_hosts(host_count):
    prefix = f"lsi-test-{os.getpid()}"
    with ExitStack() as stack:
        switch = stack.enter_context(create_namespace(f"{prefix}-switch"))
        run_ip("-n", switch, "link", "add", "bridge0", "up", "type", "bridge")
        hosts = []
        for number in range(1, host_count + 1):
            namespace = stack.enter_context(create_namespace(f"{prefix}-{number}"))
            host = Host(namespace, f"{SUBNET}.{number}")
            port = f"port{number}"
            run_ip("-n", switch, "link", "add", port, "type", "veth", "peer", "name", "eth0", "netns", namespace)
            run_ip("-n", switch, "link", "set", port, "master", "bridge0", "up")
            run_ip("-n", namespace, "address", "add", f"{host.address}/24", "dev", "eth0")
            for interface in ("eth0", "lo"):
                run_ip("-n", namespace, "link", "set", interface, "up")
            hosts.append(host)
        yield hosts
