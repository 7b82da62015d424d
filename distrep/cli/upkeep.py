"""`distrep status`, `verify` and `clean`."""

from contextlib import closing
from typing import Annotated

from rich.filesize import decimal
from typer import Option

from distrep.cli import options
from distrep.cli.summary import complain_of_problems, say_summary
from distrep.cli.terminal import complain, say, say_json, say_table, shown_progress
from distrep.errors import DistrepError

_STATES = {
    "started": "running, at {stage}",
    "killed": "killed at {stage}: the same command resumes",
    "stopped": "stopped at {stage}",
    "failed": "failed at {stage}: {error}",
    "finished": "finished",
}


def status(run: options.RunArgument, json: options.JsonOption = False) -> None:
    """Say how far the latest job came, and what the last model scored."""
    from distrep.pipeline import upkeep
    from distrep.store.store import Store

    store = Store.open(run)
    found = upkeep.status(store)
    if json:
        say_json(found)
        return
    say(f"{store}: " + _STATES[found.state].format(stage=found.stage, error=found.error))
    rows = [
        (name, s.partitions, f"{s.items_done:,}/{s.items:,}" if s.items else "", decimal(s.nbytes))
        for name, s in found.stages.items()
        if s.nbytes or s.items
    ]
    if rows:
        say()
        say_table([("stage", "partitions", "items", "size"), *rows])
    if found.summary:
        say()
        say_summary(found.summary, store)
        complain_of_problems(found.summary, store)


def verify(
    run: options.RunArgument,
    workers: options.WorkersOption = None,
    scheduler: options.SchedulerOption = None,
    cluster: options.ClusterOption = None,
) -> None:
    """Check every stored result. What is damaged is computed again by the next run."""
    from distrep.cluster.choice import ClusterChoice, OnDemand
    from distrep.pipeline import upkeep
    from distrep.pipeline.job import Job
    from distrep.store.store import Store

    store, choice = Store.open(run), ClusterChoice(None, workers, scheduler, cluster)
    with (
        closing(OnDemand(choice, store=store)) as connected,
        shown_progress() as progress,
    ):
        count, faults = upkeep.verify(Job(store, connected, progress))
    for fault in faults:
        complain(fault)
    if faults:
        raise DistrepError(
            f"{store}: damaged or missing results: {len(faults):,}. Run the job again"
        )
    say(f"{store}: all {count:,} partitions match their digests")


def clean(
    run: options.RunArgument,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would be removed.")] = False,
) -> None:
    """Free the results that the last model does not use, and abandoned attempts."""
    from distrep.pipeline import upkeep
    from distrep.store.store import Store

    store = Store.open(run)
    leftovers = upkeep.leftovers(store)
    say_table(((each.why, decimal(each.nbytes), each.name) for each in leftovers), numbers=False)
    total = decimal(sum(each.nbytes for each in leftovers))
    say(
        f"{'would remove' if dry_run else 'removing'} {total}" if leftovers else "nothing to remove"
    )
    for each in [] if dry_run else leftovers:
        store.remove(each.name)
