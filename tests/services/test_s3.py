"""Sources, stores, models and outputs on a real S3 server."""

import csv
import http.client
import io
import json
import subprocess
import sys
import threading
from collections import Counter
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from processes import call, environment, free_ports, running

from distrep.cluster.connect import start_scheduler
from distrep.cluster.environment import PRIVATE_PAGES

pytestmark = pytest.mark.services


def distrep(s3, *arguments, check=True, **variables):
    return call("distrep", *arguments, env=environment(**s3.variables | variables), check=check)


def test_the_main_job_lives_wholly_on_s3_and_keeps_no_credentials(s3, undisturbed):
    store, model, out = (f"s3://distrep/whole/{name}" for name in ("run", "model.npz", "out.csv"))
    job = "run", s3.manifest, "--store", store, "--json"
    calls = [
        distrep(s3, *job, "--workers", 2),
        distrep(s3, *job, "--workers", 0),
        distrep(s3, "export", store, "--out", model),
        distrep(s3, "predict", model, "s3://distrep/digits/pictures", "--out", out),
        distrep(s3, "verify", store),
    ]
    first, second = (json.loads(each.stdout) for each in calls[:2])
    assert first["model_digest"] == second["model_digest"] == undisturbed
    assert not any(stage["partitions_computed"] for stage in second["stages"].values())

    def labels(url):
        rows = csv.DictReader(io.StringIO(s3.files.cat_file(url).decode()))
        return {row["path"].rpartition("/")[2]: row["label"] for row in rows}

    tested, predicted = labels(f"{store}/predictions.csv"), labels(out)
    assert (len(tested), len(predicted)) == (18, 54)
    assert tested.items() <= predicted.items()

    written = list(s3.files.cat(s3.files.find("distrep/whole")).values())
    said = [(each.stdout + each.stderr).encode() for each in calls]
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        assert not any(s3.variables[name].encode() in each for each in written + said)


def test_a_worker_uses_its_own_credentials_and_not_the_centres(s3, tmp_path):
    env = environment(**s3.variables | {"AWS_SECRET_ACCESS_KEY": "mistaken"})
    with ExitStack() as stack:
        address = start_scheduler(stack, 0, host="127.0.0.1").scheduler.address
        worker = "dask", "worker", address, "--no-nanny", *PRIVATE_PAGES
        stack.enter_context(running(*worker, log=tmp_path / "log", env=env))
        done = distrep(
            s3, "run", s3.manifest, "--store", tmp_path / "run", "--scheduler", address, check=False
        )
    assert done.returncode == 1
    assert "cannot read the source: s3://distrep/digits/pictures/0-0.jpg: permission" in done.stderr


@contextmanager
def faltering(port):
    """A proxy that, in turn, answers 503, answers 500, hangs up, and cuts an answer short."""
    faults, numbers = Counter(), iter(range(1, 10**6))

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            turn, due = divmod(next(numbers), 83)
            fault = None if due else (503, 500, "hang up", "cut short")[turn % 4]
            faults[fault] += 1
            self.close_connection = fault is not None
            if isinstance(fault, int):
                self.send_error(fault)
                return
            server = http.client.HTTPConnection("127.0.0.1", port)
            server.request(self.command, self.path, body, dict(self.headers))
            answer = server.getresponse()
            content = answer.read()
            server.close()
            if fault == "hang up":
                return
            self.send_response_only(answer.status)
            headers = {k: v for k, v in answer.getheaders() if k != "Transfer-Encoding"}
            for header in ({"Content-Length": len(content)} | headers).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content[: len(content) // 2] if fault else content)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}", faults
        finally:
            proxy.shutdown()


def test_passing_errors_end_in_the_undisturbed_model(s3, undisturbed):
    job = "run", s3.manifest, "--store", "s3://distrep/faltering", "--workers", 2, "--json"
    with faltering(s3.port) as (endpoint, faults):
        summary = json.loads(distrep(s3, *job, AWS_ENDPOINT_URL=endpoint).stdout)
    assert set(faults) == {None, 503, 500, "hang up", "cut short"}
    assert summary["items"] == {"ok": 54, "empty": 0, "failed": 0}
    assert summary["model_digest"] == undisturbed


@pytest.mark.parametrize("place", ["source", "store"])
@pytest.mark.parametrize("trouble", ["wrong key", "no key", "no server"])
def test_trouble_with_s3_is_told_in_words(s3, digits, tmp_path, place, trouble):
    variables = {
        "wrong key": {"AWS_SECRET_ACCESS_KEY": "mistaken"},
        "no key": {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": "", "HOME": tmp_path},
        "no server": {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_ports(1)[0]}",
            "AWS_MAX_ATTEMPTS": 1,
        },
    }[trouble]
    url = "s3://distrep/digits/pictures"
    source, store = (url, tmp_path / "run") if place == "source" else (digits.manifest, url)
    done = distrep(s3, "run", source, "--store", store, "--workers", 0, check=False, **variables)
    assert done.returncode in (1, 2)
    assert done.stderr.startswith(f"error: {url}"), done.stderr
    assert "mistaken" not in done.stderr


def test_an_empty_folder_from_a_console_can_be_a_store(s3):
    s3.files.call_s3("put_object", Bucket="distrep", Key="console/")
    code = "from distrep.store.store import Store; Store.create('s3://distrep/console')"
    subprocess.run([sys.executable, "-c", code], env=environment(**s3.variables), check=True)
    assert s3.files.exists("distrep/console/distrep.json")
