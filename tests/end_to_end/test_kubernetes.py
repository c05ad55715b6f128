"""conf/kubernetes.conf against a real API server. It has no nodes, so it checks each pod and runs none."""

import json
import os
import re
import ssl
import sys
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest

from benchmarks.processes import ROOT, SUBMIT, conf, free_ports, run, started, wait_until
from benchmarks.standalone import spark_home
from tests.end_to_end.servers import needs

pytestmark = pytest.mark.platforms
TOKEN = "made-up-token"
IMAGE = "registry.invalid/kmfc-spark:1"


class Server(NamedTuple):
    url: str
    folder: Path

    def ask(self, path, body=None):
        trust = ssl.create_default_context(cafile=self.folder / "apiserver.crt")
        client = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=trust)
        )
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
        with client.open(urllib.request.Request(self.url + path, body and json.dumps(body).encode(), headers)) as reply:
            return json.load(reply)

    def pods(self, role):
        return self.ask(f"/api/v1/namespaces/kmfc/pods?labelSelector=spark-role={role}")["items"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    programs = needs(Path(sys.prefix, "kubernetes/bin"), "make test-platforms")
    folder = tmp_path_factory.mktemp("kubernetes")
    store, peer, port = free_ports(3)
    (folder / "tokens").write_text(f"{TOKEN},tester,1,system:masters\n")
    run(["openssl", "genrsa", "-out", folder / "signing.key", "2048"])
    etcd = [programs / "etcd", f"--listen-peer-urls=http://127.0.0.1:{peer}", "--unsafe-no-fsync"]
    etcd += [f"--{kind}-client-urls=http://127.0.0.1:{store}" for kind in ("listen", "advertise")]
    api = [
        *(programs / "kube-apiserver", f"--etcd-servers=http://127.0.0.1:{store}", "--cert-dir=."),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={port}"),
        *("--endpoint-reconciler-type=none", "--token-auth-file=tokens", "--service-account-issuer=test"),
        *("--service-account-key-file=signing.key", "--service-account-signing-key-file=signing.key"),
    ]
    with started(etcd, cwd=folder, log=folder / "etcd.log"), started(api, cwd=folder, log=folder / "api.log"):
        running = Server(f"https://127.0.0.1:{port}", folder)
        wait_until(lambda: running.ask("/api/v1/namespaces", {"metadata": {"name": "kmfc"}}), "the API server")
        for name in ("kmfc", "default"):
            running.ask("/api/v1/namespaces/kmfc/serviceaccounts", {"metadata": {"name": name}})
        yield running


@contextmanager
def submitted(server, folder, settings, arguments, **variables):
    settings = settings | {"spark.kubernetes.container.image": IMAGE}
    for prefix in ("spark.kubernetes.authenticate", "spark.kubernetes.authenticate.submission"):
        settings |= {f"{prefix}.oauthToken": TOKEN, f"{prefix}.caCertFile": server.folder / "apiserver.crt"}
    # The client looks nowhere else for a server or for credentials.
    variables |= {"KUBERNETES_AUTH_TRYSERVICEACCOUNT": "false", "KUBERNETES_AUTH_TRYKUBECONFIG": "false"}
    variables |= {"KUBECONFIG": os.devnull, "NO_PROXY": "127.0.0.1", "SPARK_HOME": spark_home(folder / "spark")}
    spark = ["--properties-file", ROOT / "conf/kubernetes.conf", "--master", f"k8s://{server.url}", *conf(settings)]
    with started([*SUBMIT, *spark, "--", *arguments], cwd=folder, log=folder / "log", **variables) as process:
        yield process


def test_executor_pods_are_accepted_and_the_run_says_that_it_waits_for_them(server, arguments, tmp_path):
    own = {"metadata": {"name": "submitter"}, "spec": {"containers": [{"name": "main", "image": IMAGE}]}}
    server.ask("/api/v1/namespaces/kmfc/pods", own)
    settings = {"spark.driver.host": "127.0.0.1", "spark.kubernetes.driver.pod.name": "submitter"}
    settings["spark.scheduler.maxRegisteredResourcesWaitingTime"] = "1s"
    log = tmp_path / "log"
    with submitted(server, tmp_path, settings, arguments) as process:
        wait_until(lambda: process.poll() is not None or "Waiting for executors" in log.read_text(), "the message")
        assert re.search(r"Waiting for executors: spark-\w+ has tasks", log.read_text()), log.read_text()
        pods = server.pods("executor")
    assert len(pods) == 4
    (container,) = pods[0]["spec"]["containers"]
    assert (container["image"], container["resources"]["requests"]["memory"]) == (IMAGE, "6Gi")
    assert pods[0]["metadata"]["ownerReferences"][0]["name"] == "submitter"
    assert "KMFC_CLUSTER_PYTHON" in {variable["name"] for variable in container["env"]}


def test_the_driver_pod_of_cluster_mode_is_accepted(server, undisturbed, tmp_path):
    settings = {"spark.submit.deployMode": "cluster", "spark.kubernetes.file.upload.path": f"file://{tmp_path}/uploads"}
    with submitted(server, tmp_path, settings, ["check", undisturbed.job]) as process:
        wait_until(lambda: process.poll() is not None or server.pods("driver"), "the driver's pod")
        assert process.poll() is None, (tmp_path / "log").read_text()
    (pod,) = server.pods("driver")
    assert pod["spec"]["serviceAccountName"] == "kmfc"
    assert "kmfc_job/job.toml" in pod["spec"]["containers"][0]["args"]
    assert len(list(tmp_path.glob("uploads/*/kmfc-*.tar.gz"))) == 3
