from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from making_sets import computed, read_csv, run, without_split

from distrep import InputError
from distrep.cluster.in_process import InProcess
from distrep.learning.folds import deal
from distrep.pipeline.job import Job
from distrep.pipeline.splits import plan_trials
from distrep.settings import Recipe, Split
from distrep.sources.items import Item
from distrep.store.store import Store


def plan(store, labels, grouping=None, duplicates=(), seed=0, contents=None, **split):
    """The trials for items that are known only by their numbers."""
    groups = [None] * len(labels) if grouping is None else grouping
    groups = [None if group is None else f"g{group}" for group in groups]
    items = [Item(f"{n}", "", "", group=group) for n, group in enumerate(groups)]
    keys = np.array(
        [f"key{n}" for n in (range(len(items)) if contents is None else contents)], object
    )
    extraction = SimpleNamespace(items=items, keys=keys, counts=np.ones(len(items)))
    pairs = np.array(duplicates, np.int64).reshape(-1, 2)
    job, recipe = Job(Store.create(store), InProcess()), Recipe(seed=seed, split=Split(**split))
    return plan_trials(job, extraction, np.asarray(labels), pairs, recipe)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=5), st.integers(2, 6), st.randoms())
def test_folds_share_every_class_evenly(sizes, folds, random):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    units = np.array(random.sample(range(len(labels)), len(labels)))
    sides = deal(units, labels, [1 / folds] * folds)
    for label in range(len(sizes)):
        assert np.ptp(np.bincount(sides[labels == label], minlength=folds)) <= 1


def test_a_unit_that_is_most_of_its_class_trains():
    units = np.array([0] + [1] * 20)
    assert deal(units, np.zeros(21, int), [0.75, 0.25]).tolist() == [1] + [0] * 20


def test_the_share_held_out_is_stratified(tmp_path):
    labels = np.repeat([0, 1, 2], [100, 20, 2])
    made = plan(tmp_path, labels)
    (trial,) = made.trials
    assert np.bincount(labels[trial.test]).tolist() == [25, 5, 1]
    assert sorted([*trial.train, *trial.test]) == list(range(122))
    assert made.account == "a stratified 25% held out: 91 train and 31 test"
    assert set(plan(tmp_path, labels, seed=1).trials[0].test) != set(trial.test)


@pytest.mark.parametrize(
    "split",
    [{}, {"folds": 3}, {"folds": "groups"}, {"per_class": 7}, {"groups": 4, "repeats": 3}],
    ids=str,
)
def test_groups_and_duplicates_are_never_divided(tmp_path, split):
    random = np.random.default_rng(0)
    labels, groups = random.integers(3, size=120), random.integers(12, size=120)
    groups[:2] = 0, 1
    trials = plan(tmp_path, labels, groups, [(0, 1)], **split).trials
    units = np.maximum(groups, 1)
    for trial in trials[bool(split.get("folds")) :]:
        assert len(trial.test)
        assert not set(units[trial.train]) & set(units[trial.test])
    if split.get("folds"):
        assert len(trials[0].train) == 120
        assert len(trials) - 1 == {3: 3, "groups": 11}[split["folds"]]
        assert sorted(np.concatenate([trial.test for trial in trials])) == list(range(120))


def test_so_many_items_a_class_at_random_again_and_again(tmp_path):
    labels = np.arange(30) % 2
    trials = plan(tmp_path, labels, per_class=5, repeats=150).trials
    for trial in trials:
        assert (np.bincount(labels[trial.train]).tolist(), len(trial.test)) == ([5, 5], 20)
    chosen = np.bincount(np.concatenate([trial.train for trial in trials]))
    assert 30 <= chosen.min() <= chosen.max() <= 70  # 50, with a standard deviation of 5.8


def test_items_a_class_are_drawn_from_all_of_the_chosen_groups(tmp_path):
    labels, groups = np.arange(200) % 2, np.arange(200) // 40
    for trial in plan(tmp_path, labels, groups, per_class=15, groups=3, repeats=4).trials:
        assert np.bincount(labels[trial.train]).tolist() == [15, 15]
        assert (len(set(groups[trial.train])), len(trial.test)) == (3, 80)


def test_groups_that_each_have_one_class_are_counted_by_class(tmp_path):
    labels, groups = np.arange(60) // 20, np.arange(60) // 4
    (trial,) = plan(tmp_path, labels, groups, groups=2).trials
    assert np.bincount(labels[trial.train]).tolist() == [8, 8, 8]


@pytest.mark.parametrize("split", [{}, {"folds": 3}, {"per_class": 6, "repeats": 2}], ids=str)
def test_old_items_keep_their_sides(tmp_path, split):
    labels = np.arange(90) % 3
    before = plan(tmp_path, labels[:45], **split).trials
    plan(tmp_path, labels[:30], **split)
    after = plan(tmp_path, labels[::-1], **split).trials
    for old, new in zip(before, after, strict=True):
        assert new.test[new.test < 45].tolist() == old.test.tolist()
        assert new.train[new.train < 45].tolist() == old.train.tolist()


def test_a_new_item_that_joins_both_sides_moves_neither(tmp_path):
    labels = np.arange(21) % 2
    (old,) = plan(tmp_path, labels[:20]).trials
    made = plan(tmp_path, labels, duplicates=[(old.train[0], 20), (old.test[0], 20)])
    assert made.trials[0].test.tolist() == old.test.tolist()
    assert made.trials[0].train.tolist() == old.train[1:].tolist()
    assert "2 left out of training" in made.account


def test_splits_that_cannot_be_made(tmp_path):
    with pytest.raises(InputError, match="nothing is left to test"):
        plan(tmp_path, [0, 0, 1, 1], per_class=2)
    with pytest.raises(InputError, match=r"too few groups.*only 2"):
        plan(tmp_path, [0, 0, 1, 1], [0, 1, 0, 1], folds=3)


def test_folds_test_every_item_once_and_leave_a_model_of_all(small, store):
    done = run(small.manifest, store, folds=3)
    rows = read_csv(store / "predictions.csv")
    assert [row["path"] for row in rows] == [row["path"] for row in small.rows]
    assert Counter(row["split"] for row in rows) == {"1": 8, "2": 8, "3": 8}
    assert len(done.summary.metrics.accuracy_by_split) == 3
    everything = run(small.manifest, store, {"split.test_share": 0})
    assert (everything.model_digest, computed(everything)) == (done.model_digest, set())
    assert (everything.summary.training["items"], everything.predictions) == (24, [])


def test_some_classes_and_groups_from_a_pattern(small, tmp_path):
    settings = {"source.classes": ["cat", "ant"], "source.group_pattern": r"(\d)\.npz"}
    done = run(without_split(small.rows), tmp_path, settings | {"split.groups": 5})
    assert done.model.classes == ["ant", "cat"]
    assert done.summary.split == "5 groups: 10 train and 6 test; no group divided"


def test_a_users_split_is_kept_but_its_leaks_are_reported(small, tmp_path):
    rows = [row | {"group": row["path"]} for row in small.rows]
    rows.append(rows[0] | {"split": "test", "id": "again"})
    summary = run(rows, tmp_path, until="sample").summary
    assert summary.split == "as the source gives it: 18 train and 7 test; 1 group on both sides"
    assert summary.problem_counts == {"duplicate across the split": 1}


def test_c_is_chosen_on_training_items(small, tmp_path):
    # Unbalanced, a tiny C gives every item to the largest class.
    rows = [row for row in small.rows if row["label"] == "ant" or row["path"][-5] in "0123"]
    settings = {"train.c": [1e-4, 10], "train.balanced": False, "train.windows": "none"}
    done = run(rows, tmp_path / "a", settings)
    assert (done.summary.training["c"], done.mean_class_accuracy) == (10, 1)
    mislabelled = [row | {"label": "ant"} if row["split"] == "test" else row for row in rows]
    assert run(mislabelled, tmp_path / "b", settings).model_digest == done.model_digest


@pytest.mark.parametrize("split", [{}, {"folds": 4}, {"per_class": 20}])
def test_corrected_groups_are_split_anew(tmp_path, split, caplog):
    labels, people = np.arange(200) % 2, np.arange(200) // 10
    plan(tmp_path / "used", labels, np.arange(200), **split)
    used, fresh = (plan(tmp_path / name, labels, people, **split) for name in ("used", "fresh"))
    assert used.trials[-1].train.tolist() == fresh.trials[-1].train.tolist()
    assert caplog.text.count("split anew") == 1


def test_items_keep_their_sides_when_grouped_ones_outnumber_them(tmp_path):
    (before,) = plan(tmp_path, np.arange(40) % 2).trials
    groups = [None] * 40 + list(np.arange(60) // 5)
    (after,) = plan(tmp_path, np.arange(100) % 2, groups).trials
    assert after.test[after.test < 40].tolist() == before.test.tolist()


def test_a_new_item_with_anothers_old_id_joins_its_own_group(tmp_path):
    old, new = np.arange(0, 200, 2), np.arange(200)
    (before,) = plan(tmp_path, old // 2 % 2, old // 20, contents=old).trials
    (after,) = plan(tmp_path, new // 2 % 2, new // 20, contents=new).trials
    assert set(after.test // 20) == set(old[before.test] // 20)
    assert len(after.train) == 2 * len(before.train)


def test_each_leaked_test_item_is_reported_once(small, tmp_path):
    one, other = small.rows[0], small.rows[3]
    rows = [*small.rows, *[one | {"split": "test"}] * 2, *[other | {"split": "train"}] * 3]
    problems = run(rows, tmp_path, until="sample").summary.problems
    assert Counter(each.path for each in problems) == {one["path"]: 2, other["path"]: 1}


def test_a_duplicate_that_ties_large_groups_moves_no_test_item(tmp_path):
    labels, groups = np.arange(41) % 2, np.arange(41) // 10
    (old,) = plan(tmp_path, labels[:40], groups[:40]).trials
    ties = [(old.train[0], 40), (old.test[0], 40)]
    (new,) = plan(tmp_path, labels, groups, duplicates=ties).trials
    assert (new.test.tolist(), len(new.train)) == (old.test.tolist(), 20)
