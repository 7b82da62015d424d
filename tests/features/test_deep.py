import json
import shutil

import numpy as np
import pytest
from PIL import Image

import distrep
from distrep.errors import InputError, UnreadableError
from distrep.pipeline.describe.describer import Describer
from distrep.settings import Features
from distrep.sources.items import Item, Region
from distrep.sources.source import read_source

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")


def save_network(folder, seed=0, kind="dinov2"):
    torch.manual_seed(seed)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(kind, patch_size=8, image_size=64, **sizes)
    model = transformers.AutoModel.from_config(config).eval()
    model.save_pretrained(folder)
    return model


def describe(folder, items):
    describer = Describer.of(Features(kind="deep", model=str(folder), patches=4))
    return list(describer(items, isolate=False))


def item_of(path, **fields):
    return Item(str(path), str(path), str(path), **fields)


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    folder = tmp_path_factory.mktemp("network")
    save_network(folder)
    return folder


@pytest.mark.parametrize("kind", ["dinov2", "dinov2_with_registers", "dinov3_vit", "vit"])
def test_descriptors_are_the_networks_patch_tokens(tmp_path, kind):
    model = save_network(tmp_path, kind=kind)
    pixels = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    (found,) = describe(tmp_path, [item_of(tmp_path / "a.png")])

    scaled = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    given = torch.tensor(scaled).float().permute(2, 0, 1)[None]
    options = {"interpolate_pos_encoding": True} if kind == "vit" else {}
    tokens = model(given, **options).last_hidden_state[0, -16:].detach().numpy()
    expected = 128 + 16 * tokens / np.sqrt((tokens**2).mean(axis=1, keepdims=True))
    assert found.values.dtype == np.uint8
    np.testing.assert_allclose(found.values, expected, atol=2)
    assert found.positions[[0, 1, 4]].tolist() == [[4, 4], [12, 4], [4, 12]]


def test_an_item_does_not_depend_on_its_batch(network, digits, tmp_path):
    items = read_source(digits.manifest, labelled=True).items[:9]
    items.insert(3, item_of(tmp_path / "gone.png"))
    together = describe(network, items)
    assert isinstance(together.pop(3), UnreadableError)
    for item, found in zip(items[:3] + items[4:], together, strict=True):
        np.testing.assert_array_equal(describe(network, [item])[0].values, found.values)


def test_a_clip_is_placed_in_its_span_and_region(network, tmp_path):
    import av

    with av.open(tmp_path / "a.mp4", "w") as file:
        stream = file.add_stream("mpeg4", 10, width=64, height=48)
        for level in range(30):
            frame = av.VideoFrame.from_ndarray(np.full((48, 64, 3), 8 * level, np.uint8))
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    clip = item_of(tmp_path / "a.mp4", start=1, end=3, region=Region(8, 16, 40, 24))
    (found,) = describe(network, [clip])
    assert found.extent.tolist() == [[8, 48], [16, 40], [1, 3]]
    assert found.positions[::16].tolist() == [[13, 19, time] for time in (1.25, 1.75, 2.25, 2.75)]
    assert not np.array_equal(found.values[:16], found.values[-16:])


def test_a_run_is_tied_to_its_networks_weights(digits, tmp_path):
    save_network(tmp_path / "net")
    settings = {"features.model": tmp_path / "net", "features.patches": 4, "anchors.count": 32}
    settings |= {"train.windows": "none", "encode.grid": 2}
    call = {"source": digits.manifest, "store": tmp_path / "run", "recipe": "deep", "workers": 0}
    run = distrep.run(**call, settings=settings)
    model, first = run.model, run.predictions[0]
    picture = digits.folder / first.path
    assert model.predict([picture])[0].score == pytest.approx(first.score, abs=1e-5)

    save_network(tmp_path / "net", seed=1)
    with pytest.raises(InputError, match="has changed"):
        model.predict([picture])
    assert distrep.run(**call, settings=settings).summary.stages["extract"].partitions_reused == 0


def test_unusable_networks_are_refused_before_any_work(digits, tmp_path):
    model = save_network(tmp_path / "net")
    (tmp_path / "net/model.safetensors").unlink()
    torch.save(model.state_dict(), tmp_path / "net/pytorch_model.bin")
    for name, cause in [("net", "safetensors"), ("gone", "neither a folder")]:
        settings = {"features.model": tmp_path / name}
        with pytest.raises(InputError, match=cause):
            distrep.run(digits.manifest, tmp_path / "run", "deep", settings=settings)
    assert not (tmp_path / "run").exists()


def test_a_networks_own_code_is_not_run(network, digits, tmp_path):
    folder = shutil.copytree(network, tmp_path / "net")
    (folder / "own.py").write_text("raise SystemExit('it ran')")
    config = json.loads((folder / "config.json").read_text())
    config["auto_map"] = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    (folder / "config.json").write_text(json.dumps(config))
    items = read_source(digits.manifest, labelled=True).items[:1]
    assert np.array_equal(describe(folder, items)[0].values, describe(network, items)[0].values)

    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 3}))
    with pytest.raises(InputError, match="weights lack"):
        describe(folder, items)


def test_blending_draws_every_patch_towards_the_class_token(tmp_path):
    model = save_network(tmp_path)
    pixels = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    describer = Describer.of(Features(kind="deep", model=str(tmp_path), patches=4, blend=0.75))
    (found,) = describer([item_of(tmp_path / "a.png")], isolate=False)

    scaled = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    states = model(torch.tensor(scaled).float().permute(2, 0, 1)[None]).last_hidden_state[0]
    tokens = (states / states.norm(dim=1, keepdim=True)).detach().numpy()
    mixed = 0.25 * tokens[1:] + 0.75 * tokens[0]
    expected = 128 + 16 * mixed / np.sqrt((mixed**2).mean(axis=1, keepdims=True))
    np.testing.assert_allclose(found.values, expected, atol=2)
