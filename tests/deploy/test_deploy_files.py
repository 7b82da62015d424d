"""What can be checked of deploy/ without a container engine. tests/services runs the rest."""

import json
import re
import shlex
import shutil
import stat
import tomllib

import msgspec
import pytest
import yaml
from processes import DEPLOY, call, environment, free_ports, require_programs, running

from distrep.cluster.cluster_file import Kubernetes, Slurm


def test_the_sample_cluster_files_are_valid_with_every_line_in_use():
    for name, kind in [("slurm", Slurm), ("kubernetes", Kubernetes)]:
        text = re.sub(r"(?m)^# (\w+ =)", r"\1", (DEPLOY / name / "cluster.toml").read_text())
        assert msgspec.convert(tomllib.loads(text)[name], kind).workers > 1


def test_the_image_copies_what_is_there_and_installs_extras_that_exist():
    text, top = (DEPLOY / "Dockerfile").read_text(), DEPLOY.parent
    copied = {name for line in re.findall(r"COPY (.*) \S+", text) for name in line.split()}
    assert copied == set(re.findall(r"!(.*)", (DEPLOY / "Dockerfile.dockerignore").read_text()))
    assert all((top / name).exists() for name in copied)
    project = tomllib.loads((top / "pyproject.toml").read_text())["project"]
    assert set(re.search("ARG EXTRAS=(.*)", text)[1].split(",")) < set(
        project["optional-dependencies"]
    )


@pytest.mark.services
def test_a_key_is_private_and_never_overwritten(tmp_path):
    require_programs("openssl")
    file = tmp_path / "tls.yaml"
    call(DEPLOY / "make-tls.sh", file)
    text = file.read_text()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert yaml.safe_load(text)["distributed"]["comm"]["require-encryption"] is True
    assert call(DEPLOY / "make-tls.sh", file, check=False).returncode == 2
    assert file.read_text() == text


@pytest.mark.services
def test_compose_publishes_no_port_and_its_commands_do_the_work(digits, tmp_path):
    require_programs("docker-compose", "openssl")
    env = environment(DATA="/pictures", RUNS="/results", OWNER="1:1")
    config = call(
        "docker-compose", "-f", DEPLOY / "compose.yaml", "config", "--format=json", env=env
    )
    services = json.loads(config.stdout)["services"]
    assert not any({"ports", "network_mode"} & set(each) for each in services.values())

    for path, (label, _) in digits.truth.items():
        (tmp_path / "data" / label).mkdir(parents=True, exist_ok=True)
        shutil.copy(digits.folder / path, tmp_path / "data" / label)
    call(DEPLOY / "make-tls.sh", tmp_path / "tls.yaml")
    here = {
        r"(?<=--host | tls://)scheduler": "127.0.0.1",
        "8786": str(free_ports(1)[0]),
        "(?<= )(?=/data|/runs)|/run/secrets": str(tmp_path),
    }

    def local(text):
        for pattern, replacement in here.items():
            text = re.sub(pattern, replacement, text)
        return text

    def start(name):
        env = environment(DASK_CONFIG=local(services[name]["environment"]["DASK_CONFIG"]))
        command = shlex.split(local(shlex.join(services[name]["command"])))
        return running(*command, log=tmp_path / name, env=env)

    with start("scheduler"), start("worker"), start("job") as job:
        assert job.wait(120) == 0, (tmp_path / "job").read_text()
    summary = json.loads((tmp_path / "runs/first/run.json").read_text())["summary"]
    assert summary["items"] == {"ok": 54, "empty": 0, "failed": 0}
