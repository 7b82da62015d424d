"""The main job between two hosts, which are network namespaces with no way out."""

import json
import os
import secrets
import sys
from contextlib import ExitStack

import pytest
from processes import DEPLOY, call, environment, require, require_programs, running, until

from distrep.cluster.environment import PRIVATE_PAGES

pytestmark = pytest.mark.services

SERVER, GUEST, PORT = "10.77.0.1", "10.77.0.2", 8786
SCHEDULER = f"tls://{SERVER}:{PORT}"

# Prints how many bytes of Dask's greeting arrive, with a certificate or without.
GREETING = f"""
import socket, ssl, distributed
context = distributed.Security().get_connection_args("client")["ssl_context"]
if context is None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
try:
    with context.wrap_socket(socket.create_connection(("{SERVER}", {PORT}), 30)) as connection:
        print(len(connection.recv(8)))
except (ssl.SSLError, ConnectionResetError):
    print(0)
"""


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    """The scheduler and a worker on one host, and a worker on the guest."""
    require_programs("ip", "openssl")
    require(os.geteuid() == 0, "root, to make network namespaces")
    folder = tmp_path_factory.mktemp("tls")
    call(DEPLOY / "make-tls.sh", folder / "tls.yaml")
    env, log = environment(DASK_CONFIG=folder / "tls.yaml"), folder / "log"
    server, guest = names = [f"distrep-{secrets.token_hex(4)}" for _ in range(2)]
    with ExitStack() as stack:
        for name in names:
            call("ip", "netns", "add", name)
            stack.callback(call, "ip", "netns", "delete", name)
        call(
            "ip",
            "-n",
            server,
            "link",
            "add",
            "wire",
            "type",
            "veth",
            "peer",
            "wire",
            "netns",
            guest,
        )
        for name, address in zip(names, (SERVER, GUEST), strict=True):
            call("ip", "-n", name, "address", "add", f"{address}/24", "dev", "wire")
            for link in ("wire", "lo"):
                call("ip", "-n", name, "link", "set", link, "up")
        scheduler = "scheduler", "--protocol=tls", f"--host={SERVER}", f"--port={PORT}"
        worker = "worker", SCHEDULER, "--nthreads=1"
        for name, role in [(server, scheduler), (server, worker), (guest, worker)]:
            command = "ip", "netns", "exec", name, "dask", *role, *PRIVATE_PAGES
            stack.enter_context(running(*command, log=log, env=env))
        until(lambda: log.read_text().count("Registered to") == 2, "two workers")
        yield ("ip", "netns", "exec", guest), env


def test_the_main_job_runs_over_tls(hosts, digits, undisturbed, tmp_path):
    on_guest, env = hosts
    job = "run", digits.manifest, "--store", tmp_path, "--scheduler", SCHEDULER, "--json"
    done = call(*on_guest, "distrep", *job, env=env)
    assert json.loads(done.stdout)["model_digest"] == undisturbed


def test_the_scheduler_refuses_a_client_without_a_certificate(hosts):
    on_guest, env = hosts
    assert call(*on_guest, sys.executable, "-c", GREETING, env=env).stdout == "8\n"
    assert call(*on_guest, sys.executable, "-c", GREETING).stdout == "0\n"


def test_another_clusters_certificate_is_told_in_words(hosts, digits, tmp_path):
    call(DEPLOY / "make-tls.sh", tmp_path / "other.yaml")
    job = "run", digits.manifest, "--store", tmp_path / "run", "--scheduler", SCHEDULER
    env = environment(DASK_CONFIG=tmp_path / "other.yaml")
    done = call(*hosts[0], "distrep", *job, env=env, check=False)
    assert done.returncode == 1
    assert "CERTIFICATE_VERIFY_FAILED" in done.stderr
    assert "Traceback" not in done.stderr
