import re
import shlex
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from distrep.pipeline.recipes import TYPES, flattened, load_recipe, parse_setting

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_every_setting_is_documented_with_its_default():
    rows = re.findall(r"^\| `([\w.]+)` \| (.*?) \|", (ROOT / "docs/settings.md").read_text(), re.M)
    documented = {key: default for key, default in rows if "." in key or key == "seed"}
    assert documented.keys() == TYPES.keys()
    for key, default in flattened(msgspec.to_builtins(load_recipe())):
        if default not in (None, ()):
            assert parse_setting(f"{key}={documented[key]}") == (key, default)


def test_the_example_recipe_loads(tmp_path):
    (tmp_path / "mine.toml").write_text(blocks("docs/settings.md", "toml")[0])
    recipe = load_recipe(tmp_path / "mine.toml", kind="video")
    assert (recipe.anchors.count, recipe.encode.time_cells) == (4096, 12)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.slow
def test_getting_started_runs_as_written(tmp_path):
    lines = "".join(blocks("docs/getting-started.md", "sh") + blocks("docs/settings.md", "sh"))
    for line in re.findall(r"^distrep .*", lines, re.M):
        subprocess.run([sys.executable, "-m", *shlex.split(line)], cwd=tmp_path, check=True)
    assert len((tmp_path / "labels.csv").read_text().splitlines()) == 551
    assert (tmp_path / "my-run/report.html").exists()
