import pytest

from distrep import InputError
from distrep.pipeline.recipes import BUILT_IN, load_recipe, parse_setting
from distrep.pipeline.request import make_request


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("train.c=.5", 0.5),
        ("train.c = 1e-2,.1,1", (0.01, 0.1, 1)),
        ("train.windows=none", "none"),
        ("train.balanced=False", False),
        ("anchors.fraction=none", None),
        ("features.bin_sizes=4", (4,)),
        ("features.bin_sizes=[4, 8]", (4, 8)),
        ("source.classes=2", 2),
        ("source.classes=0,1", ("0", "1")),
        ("source.classes=[cat, dog]", ("cat", "dog")),
        ("source.background=0", "0"),
        ("source.group_pattern=[a-z]+=(\\d)", "[a-z]+=(\\d)"),
    ],
)
def test_settings_as_they_are_typed(text, value):
    assert parse_setting(text) == (text.partition("=")[0].strip(), value)


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        ("anchor.count=5", "did you mean anchors.count"),
        ("anchors.count", "KEY=VALUE"),
        ("anchors.count=0", "anchors.count cannot be 0"),
        ("anchors.count=2.5", "anchors.count cannot be 2.5"),
        ("train.c=nan", "train.c cannot be nan"),
        ("train.c=inf", "train.c cannot be inf"),
        ("encode.kernel=gauss", "it takes .*gaussian"),
        ("anchors.count=5 anchors.fraction=0.1", "give only one"),
        ("split.folds=3 split.per_class=4", "choose one"),
        ("train.classifier=intersection train.windows=crop", "need the linear classifier"),
    ],
)
def test_settings_that_are_refused(texts, cause):
    with pytest.raises(InputError, match=cause):
        load_recipe("latent", dict(map(parse_setting, texts.split())))


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_count_replaces_any_recipes_fraction(name):
    for kind in ("picture", "video"):
        anchors = load_recipe(name, {"anchors": {"count": 7}}, kind).anchors
        assert (anchors.count, anchors.fraction) == (7, None)


def test_a_file_builds_on_its_base_and_names_its_neighbours(tmp_path):
    (tmp_path / "a.toml").write_text('base = "bow"\nanchors.codebook = "words.npy"\nseed = 1')
    (tmp_path / "b.toml").write_text('base = "a.toml"\nseed = 2\n[video]\nseed = 3')
    recipe = load_recipe(tmp_path / "b.toml")
    assert (recipe.seed, recipe.encode.kernel) == (2, "hard")
    assert recipe.anchors.codebook == str(tmp_path / "words.npy")
    assert load_recipe(tmp_path / "b.toml", kind="video").seed == 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('base = "a.toml"', "its own base"),
        ("seed = ", "not a TOML file"),
        ("[video]\ntrain.cc = 1", "video.train.cc is not a setting"),
    ],
)
def test_files_that_are_refused(tmp_path, text, cause):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_recipe(tmp_path / "a.toml")


def test_only_the_layers_for_the_items_kind_must_agree(tmp_path):
    (tmp_path / "mine.toml").write_text('[video]\nencode.pooling = "residuals"')
    settings = {"train.classifier": "intersection", "train.windows": "pyramid"}
    request = make_request([("a.jpg", "a"), ("b.jpg", "b")], tmp_path / "mine.toml", settings)
    assert request.recipe.encode.pooling == "weights"
    with pytest.raises(InputError, match="residuals can be negative"):
        make_request([("a.mp4", "a"), ("b.mp4", "b")], tmp_path / "mine.toml", settings)


def test_what_chooses_the_items_cannot_depend_on_their_kind(tmp_path):
    (tmp_path / "mine.toml").write_text("[video]\nsource.classes = 2")
    with pytest.raises(InputError, match=r"mine\.toml: source\.classes chooses the items"):
        load_recipe(tmp_path / "mine.toml")
