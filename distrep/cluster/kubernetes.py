"""A cluster of pods, which the Dask operator runs from a `DaskCluster`.

dask-kubernetes' own client cannot speak TLS to the scheduler that it starts, so the objects are
created with kr8s, the library beneath it.
"""

import logging
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import httpx
import kr8s
from distributed import Client, Security
from kr8s.objects import Secret, Service, new_class

from distrep.cluster.cluster_file import Kubernetes, memory_bytes
from distrep.cluster.environment import PRIVATE_PAGES, remote_environment
from distrep.cluster.on_dask import OnDask
from distrep.errors import DistrepError, InputError

logger = logging.getLogger(__name__)

_DaskCluster = new_class("DaskCluster", "kubernetes.dask.org/v1", asyncio=False)
_PORT = 8786
_LOOK_SECONDS = 1
_OPERATOR_SECONDS = 60
_SCHEDULER_SECONDS = 120
_LABELS = {"app.kubernetes.io/managed-by": "distrep"}
_HOPELESS = {
    "CrashLoopBackOff",
    "CreateContainerConfigError",
    "ImagePullBackOff",
    "InvalidImageName",
}


def start_kubernetes(settings: Kubernetes) -> OnDask:
    """Returns once the first worker is there."""
    name, security = f"distrep-{secrets.token_hex(4)}", Security.temporary()
    with ExitStack() as resources, _plain_errors():
        api = kr8s.api(namespace=settings.namespace)
        keys = Secret(_secret(name, security), api=api)
        cluster = _DaskCluster(dask_cluster(settings, name), api=api)
        resources.enter_context(_created(keys))
        resources.enter_context(_created(cluster))
        # The API server drops a misspelt field in silence.
        if dropped := set(settings.pod) - set(cluster.raw["spec"]["worker"]["spec"]):
            raise InputError(f"kubernetes.pod: a pod has no field `{min(dropped)}`")
        # Should this process be killed, deleting the cluster by hand then takes its keys too.
        cluster.adopt(keys)
        pods = _Pods(api, name)
        pods.wait_for_scheduler()

        service = Service.get(f"{name}-scheduler", api=api)
        if "KUBERNETES_SERVICE_HOST" in os.environ:
            address = f"tls://{service.spec.clusterIP}:{_PORT}"
        else:
            address = f"tls://127.0.0.1:{resources.enter_context(service.portforward(_PORT, None))}"
        client = Client(
            address, timeout=_SCHEDULER_SECONDS, security=security, set_as_default=False
        )
        resources.enter_context(client)
        while not client.nthreads():
            pods.look()
        return OnDask(client, resources.pop_all())


def dask_cluster(settings: Kubernetes, name: str) -> dict[str, Any]:
    """The scheduler has a service inside the cluster only, and every connection needs TLS."""
    scheduler = ["scheduler", "--protocol", "tls", "--host", "0.0.0.0", "--port", str(_PORT)]
    worker = ["worker", f"tls://{name}-scheduler:{_PORT}", "--name", "$(DASK_WORKER_NAME)"]
    worker += ["--nthreads", "1", "--memory-limit", str(memory_bytes(settings.memory))]
    return {
        "apiVersion": "kubernetes.dask.org/v1",
        "kind": "DaskCluster",
        "metadata": {"name": name, "labels": _LABELS},
        "spec": {
            "worker": {"replicas": settings.workers, "spec": _pod(settings, name, worker)},
            "scheduler": {
                "spec": _pod(settings, name, scheduler),
                "service": {
                    "type": "ClusterIP",
                    "selector": {"dask.org/cluster-name": name, "dask.org/component": "scheduler"},
                    "ports": [{"name": "tcp-comm", "port": _PORT, "targetPort": "tcp-comm"}],
                },
            },
        },
    }


def _pod(settings: Kubernetes, name: str, arguments: list[str]) -> dict[str, Any]:
    memory, volumes = str(memory_bytes(settings.memory)), list(enumerate(settings.volumes.items()))
    container = {
        "name": arguments[0],
        "image": settings.image,
        "command": ["dask", *arguments, *PRIVATE_PAGES],
        "env": [{"name": key, "value": value} for key, value in settings.env.items()],
        "envFrom": [{"secretRef": {"name": each}} for each in (*settings.secrets, name)],
        "resources": {"requests": {"cpu": "1", "memory": memory}, "limits": {"memory": memory}},
        "volumeMounts": [{"name": f"data-{n}", "mountPath": path} for n, (path, _) in volumes],
    }
    if arguments[0] == "scheduler":
        container["ports"] = [{"name": "tcp-comm", "containerPort": _PORT}]
    claims = [
        {"name": f"data-{n}", "persistentVolumeClaim": {"claimName": claim}}
        for n, (_, claim) in volumes
    ]
    return settings.pod | {"containers": [container], "volumes": claims}


def _secret(name: str, security: Security) -> dict[str, Any]:
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name, "labels": _LABELS},
        "stringData": remote_environment(security),
    }


class _Pods:
    """Says what a cluster's pods are waiting for, and gives up on those that cannot start."""

    def __init__(self, api: Any, name: str) -> None:
        self._api = api
        self._name = name
        self._status = ""

    def wait_for_scheduler(self) -> None:
        deadline = time.monotonic() + _OPERATOR_SECONDS
        while (states := self.look()).get("scheduler") != "Running":
            if not states and time.monotonic() > deadline:
                raise DistrepError(
                    "Kubernetes: no pod was created: see that the Dask operator is running, "
                    "and that the namespace's quota has room"
                )

    def look(self) -> dict[str, str]:
        """After a pause, the state of one pod of each component."""
        time.sleep(_LOOK_SECONDS)
        pods = self._api.get("pods", label_selector={"dask.org/cluster-name": self._name})
        states = {pod.labels["dask.org/component"]: _state(pod.raw["status"]) for pod in pods}
        status = "; ".join(f"{component}: {state}" for component, state in sorted(states.items()))
        if _HOPELESS & {state.partition(" ")[0] for state in states.values()}:
            raise DistrepError(f"Kubernetes: the pods cannot start: {status}")
        if status != self._status:
            self._status = status
            logger.info("Kubernetes: waiting for pods. %s", status)
        return states


def _state(status: dict[str, Any]) -> str:
    troubles = [each["state"].get("waiting") for each in status.get("containerStatuses", [])]
    troubles += [each for each in status.get("conditions", []) if each["status"] == "False"]
    for trouble in filter(None, troubles):
        detail = f" ({trouble['message']})" if trouble.get("message") else ""
        return trouble.get("reason", status["phase"]) + detail
    return status["phase"]


@contextmanager
def _created(thing: Any) -> Iterator[None]:
    thing.create()
    try:
        yield
    finally:
        with _plain_errors(), suppress(kr8s.NotFoundError):
            thing.delete()


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except kr8s.ServerError as error:
        code = error.response.status_code if error.response is not None else 500
        hint = ". Are the namespace and the Dask operator there?" if code == 404 else ""
        raise (InputError if code < 500 else DistrepError)(f"Kubernetes: {error}{hint}") from None
    except (ValueError, OSError, httpx.HTTPError, kr8s.APITimeoutError) as error:
        if isinstance(error, DistrepError):
            raise
        raise DistrepError(f"Kubernetes: cannot reach the cluster: {error}") from None
