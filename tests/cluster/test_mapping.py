import logging
import os
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import chain

import numpy as np  # noqa: F401  It loads a BLAS.
import psutil
import pytest
from distributed import get_worker
from making_clusters import threads
from threadpoolctl import threadpool_info

from distrep.cluster.choice import ClusterChoice
from distrep.cluster.in_process import InProcess, cores
from distrep.cluster.on_dask import OnDask
from distrep.errors import DistrepError, InputError


def on(client):
    return OnDask(client, ExitStack())


def one_pass(held, task, shared):
    """Each pack's result. Its argument is its number."""
    numbers = range(len(held.packs()))
    found = held.map(task, {number: number for number in numbers}, shared)
    return [found[number] for number in numbers]


def counted(folder):
    """A loader that leaves a mark for each call."""

    def load(part):
        with (folder / f"{part}").open("a") as marks:
            marks.write("x")
        return part

    return load, lambda: {len(file.read_text()) for file in folder.iterdir()}


@pytest.fixture(params=["here", "threads", "workers"])
def cluster(request):
    if request.param == "workers":
        yield on(request.getfixturevalue("client"))
    else:
        with closing(InProcess(3 if request.param == "threads" else 1)) as here:
            yield here


@pytest.mark.parametrize("count", [0, 2, 300])
def test_every_part_is_mapped_once(cluster, count):
    found = cluster.map(lambda part, a, b: part * a + b[0], range(count), 10, [1])
    assert sorted(found) == [(n, 10 * n + 1) for n in range(count)]


def test_only_errors_that_may_pass_are_tried_again(cluster, tmp_path):
    load, loads = counted(tmp_path)

    def fail(part, error):
        load(part)
        raise error

    for error, total in [(InputError("wrong"), 1), (OSError("passing"), 5)]:
        with pytest.raises(type(error), match=str(error)):
            list(cluster.map(fail, [0], error))
        assert loads() == {total}


@pytest.mark.parametrize(("size", "times"), [(1, 1), (2**50, 3)], ids=["held", "streamed"])
def test_parts_that_do_not_fit_in_memory_are_loaded_for_each_pass(cluster, tmp_path, size, times):
    load, loads = counted(tmp_path)
    held = cluster.hold(lambda parts: list(map(load, parts)), "abcde", [size] * 5)
    for step in range(3):
        found = one_pass(held, lambda *given: given, step)
        packs = [["abcde"[n] for n in pack] for pack in held.packs()]
        assert found == [(pack, number, step) for number, pack in enumerate(packs)]
        assert sorted(chain(*packs)) == list("abcde")
    assert loads() == {times}


def test_threads_work_side_by_side_and_drop_what_is_left_after_an_error():
    both, begun, released = threading.Barrier(2, timeout=60), [], threading.Event()

    def task(part):
        begun.append(part)
        if part < 2:
            both.wait()
        if part == 0:
            raise InputError("wrong")
        released.wait(60)

    with closing(InProcess(2)) as here:
        with pytest.raises(InputError, match="wrong"):
            list(here.map(task, range(50)))
        released.set()
        assert dict(here.map(abs, [-1, -2])) == {0: 1, 1: 2}
    assert set(begun) <= {0, 1, 2}


def test_closing_wakes_a_thread_that_waits_for_queued_tasks():
    here, begun, released = InProcess(2), threading.Semaphore(0), threading.Event()

    def task(_):
        begun.release()
        released.wait(60)

    with ThreadPoolExecutor(1) as other:
        waiting = other.submit(lambda: list(here.map(task, range(50))))
        assert begun.acquire(timeout=60)
        here.close()
        released.set()
        assert isinstance(waiting.exception(timeout=60), DistrepError | RuntimeError)


def test_steps_are_taken_one_ahead_and_no_more(cluster):
    held, taken = cluster.hold(sum, [0], [1]), [threading.Event() for _ in range(6)]

    def steps():
        for number in range(4):
            taken[number].set()
            yield one_pass(held, max, number)
        taken[4].set()
        raise InputError("wrong")

    ahead = held.ahead(steps())
    for number in range(4):
        assert next(ahead) == [number]
        assert taken[number + 1].wait(60)
        assert not taken[number + 2].is_set()
    with pytest.raises(InputError, match="wrong"):
        next(ahead)


@pytest.mark.skipif(cores() < 2, reason="one core always gets one thread")
def test_only_a_small_job_with_no_cluster_named_gets_threads():
    def runs_here(choice, items):
        with closing(choice.connect(["a.jpg"] * items)) as connected:
            return dict(connected.map(lambda _: os.getpid(), [0]))[0] == os.getpid()

    assert runs_here(ClusterChoice(), 5000 // (cores() - 1))
    assert not runs_here(ClusterChoice(), 5001)
    assert not runs_here(ClusterChoice(workers=1), 1)


def test_a_late_worker_gets_its_share():
    def where(*_):
        time.sleep(0.03)
        return get_worker().name

    with threads(threads_each=1) as client:
        held = on(client).hold(sum, range(8), [1] * 8)
        assert one_pass(held, where, None) == [0]
        results = on(client).map(where, range(60), "shared")
        client.cluster.scale(2)
        assert Counter(name for _, name in results).keys() == {0, 1}
        assert sorted(one_pass(held, where, None)) == [0, 1]
        assert held.packs() == [[0, 2, 4, 6], [1, 3, 5, 7]]


def test_a_pass_outlives_a_worker_that_leaves_after_the_deal():
    with threads(threads_each=1, workers=2) as client:
        held = on(client).hold(list, range(4), [1] * 4)
        assert held.packs() == [[0, 2], [1, 3]]
        client.cluster.scale(1)
        while len(client.nthreads()) > 1:
            time.sleep(0.01)
        assert held.map(lambda pack, *_: pack, {0: None, 1: None}, 0) == {0: [0, 2], 1: [1, 3]}
        assert one_pass(held, lambda pack, *_: pack, 0) == [[0, 1, 2, 3]]


def test_a_small_worker_gets_smaller_packs_and_several_tasks():
    with threads(threads_each=1, memory_limit=3200) as client:
        held = on(client).hold(list, range(24), [50] * 24)
        found = one_pass(held, lambda pack, *_: (pack, get_worker().get_current_task()), 0)
    assert [pack for pack, _ in found] == [[n, n + 1] for n in range(0, 24, 2)]
    assert list(Counter(task for _, task in found).values()) == [4, 4, 4]


def test_with_no_workers_it_says_so_and_waits(caplog):
    with threads(workers=0) as client, caplog.at_level(logging.WARNING, "distrep"):
        client.cluster.adapt(minimum=0, maximum=1, interval="50ms")
        assert one_pass(on(client).hold(sum, [7], [1]), max, 2) == [7]
    assert "no workers; waiting for one" in caplog.text


def test_a_lost_scheduler_is_told_in_words():
    with threads(workers=0) as client:
        results = on(client).map(abs, range(5))
        threading.Thread(target=client.cluster.close).start()
        with pytest.raises(DistrepError, match="Finished work is kept"):
            list(results)


def test_blas_has_one_thread_in_a_task_and_its_own_number_afterwards():
    def blas_threads(*_):
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    with threads() as client:
        before = blas_threads()
        for cluster in (InProcess(), InProcess(2), on(client)):
            assert [found for _, found in cluster.map(blas_threads, range(9))] == [{1}] * 9
            assert one_pass(cluster.hold(sum, [0], [1]), blas_threads, 0) == [{1}]
        assert blas_threads() == before


def test_a_local_cluster_listens_on_loopback_only(client):
    owners = [psutil.Process(pid) for pid in client.run(lambda: psutil.Process().pid).values()]
    sockets = [each for owner in [psutil.Process(), *owners] for each in owner.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
