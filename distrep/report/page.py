"""From a store to its report."""

import json
from collections import Counter
from functools import cache
from typing import Any

import jinja2
import msgspec

from distrep import __version__
from distrep.pipeline.outputs import read_entries, read_evaluation
from distrep.pipeline.recipes import flattened
from distrep.pipeline.records import Record
from distrep.report.accuracy import Accuracy
from distrep.report.charts import convergence
from distrep.report.examples import Tested, choose_examples, time_lines
from distrep.sources.files import without_secrets
from distrep.store.digests import fingerprint
from distrep.store.outputs import REPORT
from distrep.store.store import Store

# The seconds that thumbnails may take: at the end of a run, and when the report was asked for.
_IN_PASSING, _ON_REQUEST = 5, 120
_LONGEST_TEXT = 300


def update_report(store: Store, *, write: bool) -> None:
    """Replace a report that is out of date, or unless `write`, only remove it.

    While the results are the same, the page stays, with the times of the run that computed them.
    """
    record = Record.of(store)
    if record and _edition(record).encode() not in (store.get(REPORT) or b"")[:1000]:
        store.remove(REPORT)
        if write:
            store.put(REPORT, _render(store, record, _IN_PASSING))


def report_html(store: Store) -> bytes:
    """The page for the store's last run, made afresh."""
    return _render(store, Record.required(store), _ON_REQUEST)


def _edition(record: Record) -> str:
    tables = [commit.digests for commit in (record.index, record.evaluation) if commit]
    return fingerprint(__version__, msgspec.structs.replace(record.summary, stages={}), tables)


def _render(store: Store, record: Record, seconds: float) -> bytes:
    summary = record.summary
    history = (summary.training or {}).get("history", [])
    page = _template().render(
        name=str(store).rpartition("/")[2],
        version=__version__,
        edition=_edition(record),
        summary=summary,
        classes=len(record.model.facts["card"]["classes"]),
        charts=convergence(history, summary.settings["train"]["gap"]),
        recipe=_recipe(record),
        **_test_results(store, record, seconds),
    )
    return page.encode(errors="backslashreplace")


def _test_results(store: Store, record: Record, seconds: float) -> dict[str, Any]:
    if not (record.evaluation and record.summary.metrics):
        return {"accuracy": None}
    entries = read_entries(store, record)
    predictions, numbers, heat = read_evaluation(store, record)
    tests = list(map(Tested, [entries[n] for n in numbers.tolist()], predictions, heat))
    distinct = Counter(entries[number].label for number in set(numbers.tolist()))
    mistakes, hits = choose_examples(tests, record.evaluation.facts["grid"], seconds)
    return {
        "accuracy": Accuracy.of(record.summary.metrics, distinct),
        "mistakes": mistakes,
        "hits": hits,
        "has_heat": heat.shape[1] > 1 and bool(heat.any()),
        "time_lines": time_lines(tests),
    }


def _recipe(record: Record) -> dict[str, list[str]]:
    """Every setting as a line of TOML, by section. TOML has no word for a setting that is unset."""
    settings = dict(flattened(record.summary.settings))
    if settings["features.kind"] == "deep":  # The model knows the network's version too.
        settings["features.model"] = record.model.facts["card"]["features"]["model"]
    sections: dict[str, list[str]] = {}
    for key, value in settings.items():
        text = json.dumps(
            without_secrets(value) if isinstance(value, str) else value, ensure_ascii=False
        )
        line = f"# {key} is not set" if value is None else f"{key} = {text}"
        sections.setdefault(key.rpartition(".")[0] or "source", []).append(line)
    return sections


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("distrep.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": lambda share: "\N{EN DASH}" if share is None else f"{share:.1%}",
        "place": lambda share: f"{100 * share:.4g}%",
        "number": "{:,}".format,
        "short": _short,
    }
    return environment.get_template("report.html")


def _short(text: str) -> str:
    """However long a user's names are, the page stays small."""
    half = _LONGEST_TEXT // 2
    return text if len(text) <= _LONGEST_TEXT else f"{text[:half]}…{text[-half:]}"
