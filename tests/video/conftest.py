from types import SimpleNamespace

import pytest
from making_scenes import SETTINGS, Act, write_clips, write_scene

import distrep


@pytest.fixture(scope="session")
def trimmed(tmp_path_factory):
    """A model of three motions, trained on trimmed clips with no background class."""
    folder = tmp_path_factory.mktemp("trimmed")
    clips = write_clips(folder / "clips")
    run = distrep.run(clips, folder / "run", settings=SETTINGS, workers=0)
    return SimpleNamespace(clips=clips, store=folder / "run", model=run.model)


@pytest.fixture(scope="session")
def long_scene(tmp_path_factory):
    """70 s, mostly idle. Two pairs of acts share their time, and one crosses the minute's end."""
    acts = [
        Act("swing", 2, 4.5, 60, 50),
        Act("hop", 3, 5.5, 200, 110),
        Act("glide", 10, 13, 40, 60),
        Act("swing", 20, 22, 70, 110),
        Act("swing", 20.5, 22.5, 190, 40),
        Act("hop", 58.5, 61.5, 120, 80),
        Act("glide", 66, 68, 100, 120),
    ]
    folder = tmp_path_factory.mktemp("long")
    path = write_scene(folder / "long.mp4", acts, 70, size=(256, 160), seed=50)
    return SimpleNamespace(path=path, acts=acts, truth=folder / "long.csv")
