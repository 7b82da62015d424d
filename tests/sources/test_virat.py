import fsspec
import pytest
from making_videos import numbered, write_video

from distrep.errors import InputError
from distrep.settings import Source
from distrep.sources.items import Region
from distrep.sources.source import read_source
from distrep.sources.tracks import meet
from distrep.sources.video import probe
from distrep.sources.virat import events_url, is_virat, read_events, read_virat

FULL, PARTIAL, BARE = "VIRAT_S_010203_01", "VIRAT_S_040001_02", "VIRAT_S_050000_03"


def event(number, kind, first, last):
    return "".join(
        f"{number} {kind} {last - first + 1} {first} {last} {frame} {frame} 2 10 12 \r\n"
        for frame in range(first, last + 1)
        if frame != first + 2
    )


@pytest.fixture
def release(tmp_path):
    videos, notes = tmp_path / "videos", tmp_path / "annotations"
    videos.mkdir()
    notes.mkdir()
    for clip in (FULL, PARTIAL, BARE):
        write_video(videos / f"{clip}.mp4", numbered(50), rate=10)
    (notes / f"{FULL}.viratdata.events.txt").write_text(event(0, 9, 10, 29) + event(1, 5, 30, 39))
    (notes / f"{PARTIAL}.viratdata.events.txt").write_text(event(0, 5, 0, 9))
    actor, passer, parked = (
        "0 50 {0} {0} 2 10 12 1",
        "1 50 {0} {0} 30 8 16 1",
        "2 50 {0} 1 17 9 9 2",
    )
    lines = [line.format(frame) for line in (actor, passer, parked) for frame in range(50)]
    (notes / f"{FULL}.viratdata.objects.txt").write_text("\n".join(lines))
    return tmp_path


def background(items):
    return [item for item in items if item.label == "background"]


def test_background_takes_the_name_that_the_settings_give_it(release):
    usual, renamed = (
        read_source(release, labelled=True, settings=Source(background=name)).items
        for name in ("background", "idle")
    )
    assert [item.id for item in renamed if item.label == "idle"] == [
        e.id for e in background(usual)
    ]
    assert background(usual)
    assert not background(renamed)


def test_events_become_items_that_follow_their_boxes(release):
    items, passed_over = read_virat(str(release), background=0)
    assert [(item.label, item.group, item.start, item.end) for item in items] == [
        ("carrying", "0102", 1, 3),
        ("getting_in", "0102", 3, 4),
        ("getting_in", "0400", 0, 1),
    ]
    assert items[0].track[-1] == (2.9, Region(29, 2, 10, 12))
    assert items[0].region == Region(10, 2, 29, 12)
    assert passed_over == [(f"videos/{BARE}.mp4", "it has no events file")]


def test_background_moves_and_keeps_clear_of_every_event(release):
    items, _ = read_virat(str(release), types=["carrying"])
    clip = str(release / "videos" / f"{FULL}.mp4")
    events = read_events(events_url(clip, str(release)), probe(clip))
    pieces = background(items)
    assert any(len({box for _, box in piece.track}) > 5 for piece in pieces)
    assert not any(meet(piece.track, event.track) for piece in pieces for event in events)
    assert all(0 <= piece.start < piece.end <= 5 for piece in pieces)
    assert len({item.id for item in items}) == len(items)
    assert read_virat(str(release), types=[9])[0] == items


def test_background_comes_only_from_clips_annotated_for_the_chosen_types(release):
    def scenes(**choice):
        return {item.group for item in background(read_virat(str(release), **choice)[0])}

    assert scenes(types=[1, 5]) == {"0102", "0400"}
    assert scenes(types=[5, 10]) == scenes() == {"0102"}
    assert scenes(fully_annotated=[PARTIAL, BARE]) == {"0102", "0400"}


def test_a_video_without_annotations_is_unlabelled(release):
    items, _ = read_virat(str(release), labelled=False)
    assert [item.label for item in items if item.group == "0500"] == [None]


def test_annotations_may_be_elsewhere(release):
    videos = str(release / "videos")
    items, _ = read_virat(videos, annotations=str(release / "annotations"), background=0)
    assert len(items) == 3
    assert is_virat(str(release))
    assert not is_virat(videos)
    with pytest.raises(InputError, match="it has no"):
        read_virat(videos)


def test_a_url_is_read(release):
    fsspec.filesystem("memory").put(f"{release}/", "/virat-release/", recursive=True)
    assert is_virat("memory://virat-release")
    remote, local = (read_virat(root)[0] for root in ("memory://virat-release", str(release)))
    assert [item._replace(url="") for item in remote] == [item._replace(url="") for item in local]


def test_an_unreadable_video_keeps_its_events_so_that_they_fail_later(release):
    (release / "videos" / f"{FULL}.mp4").write_bytes(b"")
    assert [item.label for item in read_virat(str(release), types=[9])[0]] == ["carrying"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 5 1 0 9", "5 columns"),
        ("0 5 10 0 9 4 x 2 10 12", "whole numbers"),
        ("1 13 10 0 9 4 4 2 10 12", "type is 13"),
        ("1 5 10 9 0 4 4 2 10 12", "from frame 9 to frame 0"),
        ("0 5 10 0 8 4 4 2 10 12", "other frames"),
        ("0 5 10 0 9 4 4 2 -1 12", "-1 x 12"),
    ],
)
def test_a_bad_line_is_named(release, line, cause):
    path = release / "annotations" / f"{PARTIAL}.viratdata.events.txt"
    path.write_text(event(0, 5, 0, 9) + line)
    with pytest.raises(InputError, match=rf"events\.txt, line 10: .*{cause}"):
        read_virat(str(release))


def test_an_unknown_type_is_refused(release):
    with pytest.raises(InputError, match="'flying' is not a VIRAT event type"):
        read_virat(str(release), types=["flying"])


def test_real_files(shared_data):
    (carrying, *others), _ = read_virat(str(shared_data / "virat"))
    assert (carrying.label, carrying.group, len(carrying.track)) == ("carrying", "0100", 230)
    assert (carrying.start, carrying.end) == pytest.approx((263 / 23.97, 493 / 23.97))
    assert len(background(others)) == 4


def test_folders_for_the_splits_are_kept(release):
    (release / "videos").rename(release / "train")
    (release / "test").mkdir()
    (release / "train" / f"{PARTIAL}.mp4").rename(release / "test" / f"{PARTIAL}.mp4")
    items = read_source(release, labelled=True).items
    assert {(item.path, item.split) for item in items} == {
        (f"train/{FULL}.mp4", "train"),
        (f"test/{PARTIAL}.mp4", "test"),
    }
