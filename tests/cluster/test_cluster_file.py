import pytest

import distrep
from distrep.cluster.choice import ClusterChoice
from distrep.errors import InputError

SLURM = '[slurm]\njobs = 2\ncores = 4\nmemory = "8GB"\n'
KUBERNETES = '[kubernetes]\nimage = "distrep"\nworkers = 2\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "one table"),
        (SLURM + KUBERNETES, "one table"),
        ("[slurm", "Expected ']'"),
        ("[pbs]", "unknown field `pbs`"),
        (SLURM + 'partiton = "cpu"', "unknown field `partiton`"),
        (SLURM.replace("jobs = 2", "jobs = 0"), r">= 1 - at `slurm.jobs`"),
        (SLURM.replace("8GB", "8"), "memory must be like"),
        (SLURM.replace("8GB", "1GB"), "under 500 MB for each worker"),
        (SLURM + 'walltime = "4 hours"', "walltime must be like"),
        (SLURM + 'partition = "cpu\\n"', "slurm.partition"),
        (SLURM + 'directives = ["--qos=low\\nls"]', r"slurm.directives\[0\]"),
        (KUBERNETES.replace('image = "distrep"', ""), "missing required field `image`"),
        (KUBERNETES + 'volumes = {data = "claim"}', "kubernetes.volumes"),
    ],
)
def test_a_wrong_file_is_refused_before_any_work(text, message, digits, tmp_path):
    (tmp_path / "cluster.toml").write_text(text)
    with pytest.raises(InputError, match=f"cluster.toml: .*{message}"):
        distrep.run(digits.manifest, tmp_path / "run", cluster=tmp_path / "cluster.toml")
    assert not (tmp_path / "run").exists()


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.toml: No such file"):
        ClusterChoice(cluster=tmp_path / "absent.toml")


def test_slurm_is_refused_where_there_is_none(tmp_path, monkeypatch):
    (tmp_path / "cluster.toml").write_text(SLURM)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=r"sbatch is not on the PATH|its extra \[slurm\]"):
        ClusterChoice(cluster=tmp_path / "cluster.toml")


@pytest.mark.parametrize(
    ("address", "message"),
    [("tls://127.0.0.1:1", "needs a certificate"), ("tcp://127.0.0.1:port", "not a scheduler's")],
)
def test_an_unusable_address_is_refused_without_connecting(address, message):
    with pytest.raises(InputError, match=message):
        ClusterChoice(scheduler=address).connect()
