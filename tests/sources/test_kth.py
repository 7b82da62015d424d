import pytest
from making_videos import numbered, write_video

from distrep.errors import InputError
from distrep.sources.kth import read_kth
from distrep.sources.source import read_source

HEADER = "This file lists frames of the sequences.\r\n\r\nTraining: person11, 12, 13\r\n"


@pytest.fixture
def folder(tmp_path):
    for person, action in [(1, "boxing"), (2, "walking")]:
        (tmp_path / action).mkdir()
        name = f"{action}/person{person:02}_{action}_d1_uncomp.avi"
        write_video(tmp_path / name, numbered(20), codec="mpeg4")
    return tmp_path


def test_whole_clips_are_grouped_by_person(folder):
    items, passed_over = read_kth(str(folder))
    assert [(i.label, i.group, i.start) for i in items] == [
        ("boxing", "person01", None),
        ("walking", "person02", None),
    ]
    assert not passed_over


@pytest.mark.parametrize(
    ("place", "group"),
    [("", "person01"), ("Boxing", "person01"), ("boxing/boxing", "person01"), ("fast", None)],
)
def test_names_tell_kth_unless_folders_give_other_classes(folder, place, group):
    video = next((folder / "boxing").iterdir())
    (root := folder / "elsewhere" / place).mkdir(parents=True)
    video.rename(root / video.name)
    (item,) = read_source(folder / "elsewhere", labelled=True).items
    assert item.group == group


def test_the_sequence_file_counts_frames_from_one(folder):
    (folder / "00sequences.txt").write_text(
        HEADER + "person01_boxing_d1\t\tframes\t1-5, 11-20\r\n"
        "person13_handclapping_d3\t*missing*\r\nperson03_running_d2\tframes\t1-9\r\n"
    )
    items, passed_over = read_kth(str(folder))
    assert [(item.start, item.end) for item in items] == [(0, 0.2), (0.4, 0.8)]
    assert len({item.id for item in items}) == 2
    assert [path for path, _ in passed_over] == [
        "walking/person02_walking_d1_uncomp.avi",
        "person03_running_d2",
    ]
    assert len(read_kth(str(folder), sequences=False)[0]) == 2


@pytest.mark.parametrize("rest", ["frames 0-5", "frames 9-5", "frames 1-5, x", "frames", "1-5"])
def test_a_bad_line_is_named(folder, rest):
    (folder / "00sequences.txt").write_text(f"{HEADER}person01_boxing_d1 {rest}\n")
    with pytest.raises(InputError, match=r"00sequences\.txt, line 4: "):
        read_kth(str(folder))


def test_a_missing_sequence_file_is_named(folder):
    with pytest.raises(InputError, match=r"00sequences\.txt: the .* does not exist"):
        read_kth(str(folder), sequences=True)


def test_real_files(shared_data):
    items, _ = read_kth(str(shared_data / "kth"))
    assert [item.label for item in items] == ["boxing"] * 4 + ["jogging"] * 4
    assert (items[3].start, items[3].end) == (9.8, 14.4)


def test_a_stray_video_does_not_hide_kth(folder):
    (folder / "out").mkdir()
    (folder / "out" / "drawn.mp4").touch()
    items = read_source(folder, labelled=True).items
    assert [item.group for item in items] == ["person01", "person02"]
