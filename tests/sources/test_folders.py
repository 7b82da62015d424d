import os
import unicodedata

import fsspec
import pytest

from distrep.errors import InputError
from distrep.settings import Source
from distrep.sources.items import Item
from distrep.sources.source import read_source


def make(root, *paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text("Some words.")
    return root


def summary(source, labelled=True):
    return [(item.id, item.label, item.split) for item in read_source(source, labelled=labelled)[0]]


def test_classes_as_people_keep_them(tmp_path):
    strays = ["cat/.DS_Store", "cat/._a.jpg", "cat/README.txt", "cat/Thumbs.db", "cover.jpg"]
    make(tmp_path, "猫 2/a.jpg", "cat/a.jpg", "cat/2020/B [1].PNG", ".git/x/a.png", *strays)
    (tmp_path / "dog").mkdir()
    items, passed_over = read_source(tmp_path, labelled=True)
    assert items == [
        Item(path, path, f"{tmp_path}/{path}", label)
        for path, label in [
            ("cat/2020/B [1].PNG", "cat"),
            ("cat/a.jpg", "cat"),
            ("猫 2/a.jpg", "猫 2"),
        ]
    ]
    assert [path for path, _ in passed_over] == [".git", *strays, "dog"]
    assert dict(passed_over)["cover.jpg"] == "not in a class's folder"


@pytest.mark.parametrize(
    ("folders", "splits"),
    [
        (["Test", "train"], ["test", "train"]),
        (["train", "val"], ["train", "test"]),
        (["test", "train", "validation"], ["test", "train", "train"]),
    ],
)
def test_split_folders(tmp_path, folders, splits):
    make(tmp_path, *(f"{folder}/cat/a.jpg" for folder in folders), "docs/plots/a.png")
    assert summary(tmp_path) == [
        (f"{folder}/cat/a.jpg", "cat", split) for folder, split in zip(folders, splits, strict=True)
    ]


def test_a_class_may_be_named_train(tmp_path):
    make(tmp_path, "bus/a.jpg", "train/steam/a.jpg")
    assert summary(tmp_path) == [("bus/a.jpg", "bus", None), ("train/steam/a.jpg", "train", None)]


def test_links_are_followed_but_not_in_circles(tmp_path):
    make(tmp_path, "elsewhere/a.jpg", "set/cat/a.jpg")
    root = tmp_path / "set"
    (root / "dog").symlink_to(tmp_path / "elsewhere")
    (root / "cat/b.jpg").symlink_to("a.jpg")
    (root / "cat/gone.jpg").symlink_to("nothing")
    (root / "cat/up").symlink_to(tmp_path)
    (root / "dog/again").symlink_to(root / "dog")
    os.mkfifo(root / "cat/pipe.jpg")
    items, passed_over = read_source(root, labelled=True)
    assert [item.id for item in items] == ["cat/a.jpg", "cat/b.jpg", "dog/a.jpg"]
    assert dict(passed_over) == {
        "cat/gone.jpg": "a broken link",
        "cat/pipe.jpg": "not an ordinary file",
        "cat/up": "a link back to a folder above it",
        "dog/again": "a link back to a folder above it",
    }


def test_names_from_macos_give_the_same_ids_labels_and_order(tmp_path):
    make(tmp_path, unicodedata.normalize("NFD", "école/a.jpg"), "fish/a.jpg")
    assert summary(tmp_path) == [("fish/a.jpg", "fish", None), ("école/a.jpg", "école", None)]


def test_a_folder_at_a_url_lists_as_a_local_one(tmp_path):
    make(tmp_path, "train/cat/a.jpg", "test/cat/b c.jpg", "test/cat/._b.jpg", "test/cat/notes.txt")
    url = f"memory://{tmp_path.name}"
    fsspec.filesystem("memory").put(str(tmp_path), url, recursive=True)
    assert summary(url + "/") == summary(tmp_path) == summary(f"file://{tmp_path}")
    items, passed_over = read_source(url, labelled=True)
    assert items[0].url == f"{url}/test/cat/b c.jpg"
    assert passed_over == read_source(tmp_path, labelled=True).passed_over


def test_a_flat_folder_or_one_file_is_for_predicting_only(tmp_path, monkeypatch):
    monkeypatch.chdir(make(tmp_path, "a.jpg"))
    (tmp_path / "b.txt").write_text("# point-type y x t dscr-hog(72)\n")
    assert summary(".", labelled=False) == [("a.jpg", None, None), ("b.txt", None, None)]
    for name in ("a.jpg", "b.txt"):
        assert read_source(name, labelled=False).items == [Item(name, name, f"{tmp_path}/{name}")]
    with pytest.raises(InputError, match=r"no items.*not in a class's folder"):
        read_source(".", labelled=True)
    with pytest.raises(InputError, match="one file has no label"):
        read_source("a.jpg", labelled=True)
    with pytest.raises(InputError, match="typo: the path does not exist"):
        read_source("typo", labelled=True)


def test_groups_from_a_pattern(tmp_path):
    make(tmp_path, "run/ann_1.avi", "run/bob_2.avi")

    def groups(pattern):
        settings = Source(group_pattern=pattern)
        return [i.group for i in read_source(tmp_path, labelled=True, settings=settings).items]

    assert groups(r"/([a-z]+)_") == ["ann", "bob"]
    assert groups(r"\d") == ["1", "2"]
    with pytest.raises(InputError, match=r"run/bob_2\.avi: the group pattern 'ann' finds no"):
        groups("ann")
    with pytest.raises(InputError, match="not a regular expression"):
        groups("(")


@pytest.mark.parametrize(
    "tops",
    [
        ("training_set", "test_set"),
        ("seg_train", "seg_test"),
        ("train", "eval"),
        ("a_train/a_train", "a_test/a_test"),
    ],
)
def test_splits_under_other_names(tmp_path, tops):
    make(tmp_path, *(f"{top}/{label}/a.jpg" for top in tops for label in ("cat", "dog")))
    found = {(path.partition("/")[0], label, split) for path, label, split in summary(tmp_path)}
    sides = zip(tops, ("train", "test"), strict=True)
    assert found == {
        (top.partition("/")[0], label, side) for top, side in sides for label in ("cat", "dog")
    }


@pytest.mark.parametrize(
    "paths",
    [
        ("freight_train/day/a.jpg", "toy_train/day/a.jpg"),
        ("freight_train/a.jpg", "test_tube/a.jpg"),
        ("freight_train/red/a.jpg", "test_tube/empty/a.jpg"),
    ],
)
def test_classes_whose_names_hold_those_of_splits(tmp_path, paths):
    assert summary(make(tmp_path, *paths)) == [(p, p.partition("/")[0], None) for p in paths]


def test_exact_names_for_both_sides_outrank_loose_ones(tmp_path):
    make(tmp_path, "train/cat/a.jpg", "val/cat/a.jpg", "test_results/cat/a.jpg", "eval/plots/a.png")
    assert summary(tmp_path) == [
        ("train/cat/a.jpg", "cat", "train"),
        ("val/cat/a.jpg", "cat", "test"),
    ]


def test_a_store_in_the_source_is_passed_over_whole(tmp_path):
    make(tmp_path, "cat/a.jpg", "runs/a/distrep.json", "runs/a/sweep/sweep.png", "runs/a/run.json")
    items, passed_over = read_source(tmp_path, labelled=True)
    assert ([item.label for item in items], passed_over) == (
        ["cat"],
        [("runs/a", "a distrep store")],
    )
