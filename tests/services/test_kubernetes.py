"""A real API server and the real Dask operator. There is no node, so pods run as processes."""

import base64
import json
import re
import secrets
import sys
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml
from processes import (
    DEPLOY,
    call,
    environment,
    free_ports,
    require,
    require_programs,
    running,
    until,
)

pytestmark = pytest.mark.services


def kubectl(*arguments, **options):
    return call("kubectl", *arguments, **options)


def get(*what):
    return json.loads(kubectl("get", *what, "--output=json").stdout)


@pytest.fixture(scope="module")
def api_server(tmp_path_factory):
    require_programs("etcd", "kube-apiserver", "kubectl", "openssl")
    require(find_spec("dask_kubernetes"), "the extra [kubernetes]")
    folder, token = tmp_path_factory.mktemp("kubernetes"), secrets.token_hex(16)
    etcd, peer, port = free_ports(3)
    (folder / "tokens").write_text(f"{token},admin,1,system:masters")
    call("openssl", "genrsa", "-out", folder / "key")
    server = {
        "server": f"https://127.0.0.1:{port}",
        "certificate-authority": f"{folder}/apiserver.crt",
    }
    config = {
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "admin", "user": {"token": token}}],
    }
    (folder / "config").write_text(json.dumps(config))
    with ExitStack() as stack:

        def start(program, *options):
            stack.enter_context(running(program, *options, log=folder / "log", cwd=folder))

        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("KUBECONFIG", str(folder / "config"))
        patch.setenv("KUBECACHEDIR", str(folder / "cache"))
        start(
            "etcd",
            "--unsafe-no-fsync",
            f"--listen-client-urls=http://127.0.0.1:{etcd}",
            f"--advertise-client-urls=http://127.0.0.1:{etcd}",
            f"--listen-peer-urls=http://127.0.0.1:{peer}",
        )
        start(
            "kube-apiserver",
            f"--etcd-servers=http://127.0.0.1:{etcd}",
            f"--secure-port={port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=127.77.0.0/16",  # so that a process can take its address
            "--cert-dir=.",
            "--token-auth-file=tokens",
            "--service-account-key-file=key",
            "--service-account-signing-key-file=key",
            "--service-account-issuer=test",
            "--disable-admission-plugins=ServiceAccount",
        )
        until(lambda: kubectl("get", "--raw=/readyz", check=False).stdout == "ok", "the API server")
        package = Path(find_spec("dask_kubernetes").origin).parent
        kubectl("create", "-f", next(package.glob("operator/deployment/helm/*/crds")))
        kubectl("wait", "--for=condition=Established", "crd", "--all")
        operator = "-m", "kopf", "run", "--standalone", "--all-namespaces"
        start(sys.executable, *operator, "-m", "dask_kubernetes.operator.controller")
        yield


def secret(name):
    return {
        key: base64.b64decode(text).decode() for key, text in get("secret", name)["data"].items()
    }


def as_process(pod, cluster, folder):
    """Run a pod's command with its variables and secrets, at its service's address."""
    [container] = pod["containers"]
    service = f"{cluster}-scheduler"
    address = get("service", service)["spec"]["clusterIP"]
    places = {"0.0.0.0": address, f"//{service}:": f"//{address}:"}
    for volume, mount in zip(
        pod.get("volumes", []), container.get("volumeMounts", []), strict=True
    ):
        places[mount["mountPath"]] = str(folder)
        for name, text in secret(volume["secret"]["secretName"]).items():
            (folder / name).write_text(text)
    variables = {}
    for source in container["envFrom"]:
        variables |= secret(source["secretRef"]["name"])
    variables |= {each["name"]: each["value"] for each in container.get("env", [])}

    def local(text):
        for there, here in places.items():
            text = text.replace(there, here)
        return re.sub(r"\$\((\w+)\)", lambda found: variables[found[1]], text)

    env = environment(**{name: local(value) for name, value in variables.items()})
    return running(*map(local, container["command"]), log=folder / container["name"], env=env)


def deployments(cluster, count):
    """The scheduler's and the workers', once the operator has made so many."""
    selector = f"--selector=dask.org/cluster-name={cluster}"
    until(lambda: len(get("deployments", selector)["items"]) >= count, "the operator")
    found = sorted(get("deployments", selector)["items"], key=lambda each: each["metadata"]["name"])
    return [each["spec"]["template"] for each in found]


def as_pod(template, status):
    """Do for a deployment what its controller and a node would."""
    name = template["metadata"]["name"]
    kubectl("create", "-f-", input=json.dumps({"apiVersion": "v1", "kind": "Pod", **template}))
    kubectl("patch", "pod", name, "--subresource=status", "-p", json.dumps({"status": status}))


def test_the_supplied_job_is_accepted_and_its_commands_do_the_work(
    api_server, s3, undisturbed, tmp_path
):
    call(DEPLOY / "make-tls.sh", tmp_path / "key.yaml")
    kubectl(
        "create", "secret", "generic", "distrep-tls", f"--from-file=tls.yaml={tmp_path}/key.yaml"
    )
    keys = (f"--from-literal={name}={value}" for name, value in s3.variables.items())
    kubectl("create", "secret", "generic", "distrep-s3", *keys)
    manifest = (DEPLOY / "kubernetes/job.yaml").read_text()
    misspelt = kubectl("apply", "-f-", input=manifest.replace("envFrom", "envFron"), check=False)
    assert "unknown field" in misspelt.stderr
    kubectl("apply", "-f-", input=manifest.replace("s3://distrep/pictures", s3.manifest))

    replicas = yaml.safe_load(manifest)["spec"]["cluster"]["spec"]["worker"]["replicas"]
    worker, *_, scheduler = deployments("distrep", 1 + replicas)
    with (
        as_process(scheduler["spec"], "distrep", tmp_path),
        as_process(worker["spec"], "distrep", tmp_path),
        as_process(get("pod", "distrep-runner")["spec"], "distrep", tmp_path) as job,
    ):
        assert job.wait(120) == 0, (tmp_path / "job").read_text()
    record = json.loads(s3.files.cat_file("distrep/runs/first/run.json"))
    assert record["summary"]["model_digest"] == undisturbed


@pytest.fixture
def started(api_server, digits, tmp_path):
    """`distrep run --cluster`, as if from inside Kubernetes, and the name of what it created."""

    def names():
        found = get("daskclusters", "--selector=app.kubernetes.io/managed-by=distrep")["items"]
        return [each["metadata"]["name"] for each in found]

    file = tmp_path / "cluster.toml"
    file.write_text('[kubernetes]\nimage = "distrep"\nworkers = 1\npod = {priority = 0}')
    command = "distrep", "run", digits.manifest, "--store", tmp_path / "run", "--cluster", file
    env = environment(KUBERNETES_SERVICE_HOST="127.0.0.1")
    with running(*command, log=tmp_path / "log", env=env) as job:
        until(lambda: names() or job.poll(), "the cluster")
        assert job.poll() is None, (tmp_path / "log").read_text()
        [name] = names()
        yield job, name
    assert not names()
    assert "NotFound" in kubectl("get", "secret", name, check=False).stderr


def test_a_cluster_is_started_used_over_tls_and_deleted(started, undisturbed, tmp_path):
    job, name = started
    worker, scheduler = deployments(name, 2)
    with as_process(scheduler["spec"], name, tmp_path), as_process(worker["spec"], name, tmp_path):
        as_pod(scheduler, {"phase": "Running"})
        assert job.wait(120) == 0, (tmp_path / "log").read_text()
    record = json.loads((tmp_path / "run/run.json").read_text())
    assert record["summary"]["model_digest"] == undisturbed
    assert re.search("Start worker at: +tls://", (tmp_path / "worker").read_text())


def test_an_image_that_cannot_be_pulled_ends_the_run(started, tmp_path):
    job, name = started
    waiting = {"waiting": {"reason": "ImagePullBackOff", "message": "no such image"}}
    container = {"name": "scheduler", "state": waiting}
    as_pod(deployments(name, 2)[-1], {"phase": "Pending", "containerStatuses": [container]})
    assert job.wait(60) == 1
    assert (
        "cannot start: scheduler: ImagePullBackOff (no such image)"
        in (tmp_path / "log").read_text()
    )
