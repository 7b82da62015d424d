"""How the Dask processes that distrep starts are set up, on this machine or another.

Dask reads any of its settings from the environment, certificates too. So a new cluster's keys
travel with a job's other variables, and need no shared folder.
"""

from typing import Any

from distributed import Security

_SETTINGS = {
    # The profiler's sampling takes the GIL from short tasks, and nobody is there to read it.
    "distributed.worker.profile.enabled": False,
    # At their usual pace, these checks of each process's own health take 1% of a core.
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "2s",
    "distributed.scheduler.worker-ttl": "60s",
    "distributed.admin.large-graph-warning-threshold": "1TB",
}
# Left alone, glibc returns each large array to the system, and faults the next one in anew.
_ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": 2**27, "MALLOC_MMAP_THRESHOLD_": 2**25}

LOCAL_CONFIG: dict[str, Any] = _SETTINGS | {
    f"distributed.nanny.pre-spawn-environ.{name}": value for name, value in _ALLOCATOR.items()
}
# A process's pages of statistics have no authentication, so they stay on its own machine.
PRIVATE_PAGES = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def remote_environment(security: Security | None) -> dict[str, str]:
    """The variables that give a process on another machine these settings and certificates."""
    config = _SETTINGS | (_tls_config(security) if security else {})
    variables = {_variable(key): value for key, value in config.items()} | _ALLOCATOR
    return {name: str(value) for name, value in variables.items()}


def _tls_config(security: Security) -> dict[str, Any]:
    config: dict[str, Any] = {"require-encryption": True}
    for role in ("scheduler", "worker"):
        own = security.get_tls_config_for_role(role)
        config["tls.ca-file"] = own["ca_file"]
        config |= {f"tls.{role}.cert": own["cert"], f"tls.{role}.key": own["key"]}
    return {f"distributed.comm.{key}": value for key, value in config.items()}


def _variable(key: str) -> str:
    return "DASK_" + key.upper().replace(".", "__").replace("-", "_")
