import threading
import time

import pytest

from distrep.cluster.in_process import InProcess
from distrep.pipeline.records import Journal, Tally
from distrep.scaling.costs import CostModel, Line, SchedulerCosts
from distrep.scaling.measure import Measurement, some_items
from distrep.scaling.meter import Meter, Spent
from distrep.sources.items import Item

PER_TASK = 0.002


def made_up(items, workers):
    """A run that costs just what the model's terms say, worked out by hand."""

    def stage(centre, work, calls, parts, held):
        busiest, tasks = work / min(workers, parts), min(workers, parts) if held else parts
        waited = busiest + calls * (0.01 + tasks * PER_TASK)
        return Spent(centre + waited, waited, busiest, work, calls, parts, held)

    stages = {
        "encode": stage(1.0, 0.02 * items, 1, items // 100, False),
        "search": stage(0.5, 0.01 * items, 12, items // 100, True),
        # The solver fetches features batch by batch, so its calls grow with the items.
        "solve": stage(5 + 0.001 * items, 0.03 * items, items // 20, 3, True),
    }
    seconds = 0.5 + sum(each.seconds for each in stages.values())
    return Measurement(items, items, workers, seconds, stages, {})


@pytest.mark.parametrize(("items", "workers"), [(10**6, 1000), (10**6, 1), (3000, 1000), (700, 2)])
def test_the_model_recovers_known_costs(items, workers):
    measured = [made_up(*size) for size in [(400, 2), (800, 1), (800, 2), (1600, 1), (1600, 2)]]
    model = CostModel.fit(measured, SchedulerCosts(0.01, PER_TASK))
    assert model.seconds(items, workers) == pytest.approx(made_up(items, workers).seconds)


def test_noise_cannot_make_a_cost_negative():
    assert Line.through([100, 200], [2.0, 1.0])(10**6) == pytest.approx(1.5)


def test_shares_add_up():
    stage = Spent(seconds=9, waited=8, busiest=7, work=12, calls=1, parts=2)
    shares = Measurement(1, 1, 2, 10.0, {"encode": stage}, {}).shares()
    assert shares == pytest.approx(
        {"tasks": 0.6, "uneven": 0.1, "coordination": 0.1, "centre": 0.2}
    )


def test_calls_count_only_while_the_centre_stands_still(monkeypatch):
    clock, done = [0.0], [threading.Event() for _ in range(3)]
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    meter = Meter(InProcess(), Journal(stages={"train": Tally(30)}))
    held, working = meter.hold(sum, [0], [1]), threading.Event()
    assert held.packs() == [[0]]

    def task(_, requests, __):
        assert requests[0] == 0 or working.wait(60)
        clock[0] += 10

    def steps():
        for number in range(2):
            found = held.map(task, {0: {0: number}}, None)
            done[number].set()
            yield found

    for _ in held.ahead(steps()):
        working.set()
        assert done[1].wait(60)
    spent = meter.stages()["solve"]
    assert (spent.work, spent.waited, spent.centre) == (20, 10, 20)


def test_a_call_counts_the_parts_that_it_takes_however_they_are_packed():
    meter = Meter(InProcess(), Journal(stages={"train": Tally(30)}))
    held = meter.hold(sum, range(5), [1] * 5)
    assert len(held.packs()) == 1
    held.map(lambda *_: None, {0: None}, "weights")
    held.map(lambda *_: None, {0: {1: "boxes", 2: "boxes"}}, None)
    assert {name: each.parts for name, each in meter.stages().items()} == {"search": 5, "solve": 2}


def test_a_draw_takes_from_every_class_and_holds_a_quarter_out():
    items = [Item(str(n), "", "", "rare" if n < 8 else "common") for n in range(1000)]
    drawn = some_items(items, 16)
    sides = sorted((item.label, item.split) for item in drawn)
    assert sides == [(c, s) for c in ("common", "rare") for s in ["test"] * 2 + ["train"] * 6]
    assert some_items(items, 400)[:16] == drawn
