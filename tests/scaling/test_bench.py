import json
import os

import pytest
from PIL import Image
from processes import call

from distrep.cluster.choice import ClusterChoice
from distrep.cluster.confined import confined
from distrep.errors import InputError
from distrep.scaling.bench import bench
from distrep.scaling.generated import generate
from distrep.sources.files import read_file
from distrep.store.store import Store

QUICK = "--set", "anchors.count=128", "--set", "train.calibrate=false", "--set", "encode.grid=2"


def test_a_confined_cluster_uses_no_other_worker(client):
    dask = ClusterChoice(client).on_dask()
    for address, pid in client.run(os.getpid).items():
        alone = confined(dask, [address])
        assert {found for _, found in alone.map(lambda _: os.getpid(), range(40))} == {pid}
        held = alone.hold(sum, range(4), [1] * 4)
        assert held.packs() == [[0, 1, 2, 3]]
        assert held.map(lambda *_: os.getpid(), {0: None}, None) == {0: pid}


@pytest.mark.slow
def test_bench_measures_every_series_and_leaves_nothing(client, digits, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    options = "--scheduler", client.scheduler.address, "--scratch", scratch, "--items", 48
    plot = tmp_path / "plot.png"
    done = call("distrep", "bench", digits.manifest, *options, *QUICK, "--plot", plot, "--json")
    found = json.loads(done.stdout)

    def sizes(series):
        return [(point["run"]["items"], point["run"]["workers"]) for point in found[series]]

    assert sizes("strong") == [(48, 1), (48, 2)]
    assert sizes("weak") == [(24, 1), (48, 2)]
    assert sizes("data") == [(12, 2), (24, 2), (48, 2)]
    one, two = (point["run"]["stages"] for point in found["strong"])
    for name in ("extract", "encode", "search"):
        assert one[name]["calls"] == two[name]["calls"] > 0
        assert one[name]["busiest"] == pytest.approx(one[name]["work"])
        assert 0 < two[name]["busiest"] <= two[name]["waited"] <= two[name]["seconds"]
        assert found["strong"][1]["speed"][name] == pytest.approx(
            one[name]["seconds"] / two[name]["seconds"]
        )
    assert sum(found["strong"][1]["shares"].values()) == pytest.approx(1)
    assert (found["projection"][-1]["items"], found["projection"][-1]["workers"]) == (54, 1000)
    assert Image.open(plot).width > 1000
    assert not list(scratch.iterdir())


def test_bench_never_writes_into_a_store(digits, tmp_path):
    Store.create(tmp_path)
    for scratch in (tmp_path, tmp_path / "below"):
        with pytest.raises(InputError, match="it is in a store"):
            bench(digits.manifest, "latent", {}, ClusterChoice(), items=48, scratch=str(scratch))
    assert [path.name for path in tmp_path.iterdir()] == ["distrep.json"]


def test_too_few_items_are_refused(digits):
    with pytest.raises(InputError, match="needs 48 items for 3 classes, not 47"):
        bench(digits.manifest, "latent", {}, ClusterChoice(), items=47)


def test_generated_pictures_are_distinct_and_can_go_to_a_url():
    store = Store.create("memory://generated")
    pairs = generate(25, store)
    assert len({read_file(url, max_bytes=10**6) for url, _ in pairs}) == 30
    assert {label for _, label in pairs} == set("0123456789")
    store.remove("")
