"""scripts/submit-kubernetes against a real API server. There is no kubelet, so the test sets the pod's status."""

import json
import subprocess
from functools import partial
from types import SimpleNamespace

import pytest

from tests.cluster.hosts import TOOLS, create_hosts
from tests.spark_platforms.processes import ENVIRONMENT, ROOT, wait_until

pytestmark = [pytest.mark.spark, pytest.mark.timeout(600)]
SERVER = "https://127.0.0.1:6443"
TOKEN = "test-only"


def write_credentials(directory):
    subprocess.run(["openssl", "genrsa", "-out", directory / "accounts.key", "2048"], check=True)
    (directory / "tokens.csv").write_text(f"{TOKEN},test,test,system:masters\n")
    server = {"server": SERVER, "certificate-authority": str(directory / "apiserver.crt")}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": TOKEN}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (directory / "kubeconfig").write_text(json.dumps(config))


@pytest.fixture(scope="module")
def kubernetes(tmp_path_factory):
    directory = tmp_path_factory.mktemp("kubernetes")
    write_credentials(directory)
    environment = {
        "KUBECONFIG": str(directory / "kubeconfig"),
        "KUBECACHEDIR": str(directory / "cache"),
        "PATH": f"{directory}:{ENVIRONMENT['PATH']}",
    }
    (directory / "kubectl").symlink_to(TOOLS / "bin" / "kubectl")
    with create_hosts(1) as (host,):
        server = [TOOLS / "bin" / "kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--cert-dir=."]
        server += [f"--advertise-address={host.address}", "--bind-address=127.0.0.1", "--token-auth-file=tokens.csv"]
        server += ["--service-account-key-file=accounts.key", "--service-account-signing-key-file=accounts.key"]
        server += [f"--service-account-issuer={SERVER}", "--disable-admission-plugins=ServiceAccount"]
        server += ["--watch-cache=false"]
        with host.start([TOOLS / "bin" / "etcd"], directory / "etcd.log"), host.start(server, directory / "api.log"):

            def run_kubectl(*arguments, check=True):
                return host.run(["kubectl", *arguments], check, **environment).stdout

            wait_until(lambda: run_kubectl("get", "--raw=/readyz", check=False) == "ok")
            yield SimpleNamespace(run_kubectl=run_kubectl, start=partial(host.start, **environment))


@pytest.mark.parametrize(
    ("phase", "exit_code", "expected_status"), [("Succeeded", 0, 0), ("Failed", 2, 2), ("Failed", None, 1)]
)
def test_the_script_exits_with_the_drivers_status(kubernetes, tmp_path, phase, exit_code, expected_status):
    namespace = f"status-{expected_status}"
    kubernetes.run_kubectl("create", "namespace", namespace)
    status = {"phase": phase}
    if exit_code is not None:
        container = {"name": "spark-kubernetes-driver", "image": "test", "imageID": "test", "restartCount": 0}
        status["containerStatuses"] = [container | {"ready": False, "state": {"terminated": {"exitCode": exit_code}}}]
    command = [ROOT / "scripts" / "submit-kubernetes", namespace, "--master", f"k8s://{SERVER}"]
    command += ["--conf", "spark.kubernetes.container.image=test", "local:///opt/lsi-spark/jobs/impute.py"]
    log = tmp_path / "submit.log"
    with kubernetes.start(command, log) as submission:
        wait_until(lambda: "Waiting for application" in log.read_text() or submission.poll() is not None)
        assert submission.poll() is None, log.read_text()
        pod = kubernetes.run_kubectl("get", "pods", f"--namespace={namespace}", "--output=name").strip()
        patch = f"--patch={json.dumps({'status': status})}"
        kubernetes.run_kubectl("patch", pod, f"--namespace={namespace}", "--subresource=status", "--type=merge", patch)
        assert submission.wait() == expected_status, log.read_text()
