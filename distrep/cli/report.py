"""`distrep report`."""

from typing import Annotated

from typer import Option

from distrep.cli import options
from distrep.cli.terminal import complain, say


def report(
    run: options.RunArgument,
    out: Annotated[
        str | None, Option(metavar="FILE.html", help="By default, report.html in the store.")
    ] = None,
) -> None:
    """Write a run's results as one HTML page."""
    from distrep.pipeline.exports import check_export
    from distrep.report.page import report_html
    from distrep.store.outputs import REPORT, is_stream, write_output
    from distrep.store.store import Store

    store = Store.open(run)
    if out:
        check_export(store, [out])
        write_output(out, report_html(store))
    else:
        store.put(REPORT, report_html(store))
    (complain if out and is_stream(out) else say)(f"report: {out or f'{store}/{REPORT}'}")
