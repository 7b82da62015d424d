"""Using only some of a cluster's workers, so that one cluster can be measured at every size."""

from contextlib import ExitStack
from typing import Any, cast

from distributed import Client, Future

from distrep.cluster.on_dask import OnDask


def confined(dask: OnDask, addresses: list[str]) -> OnDask:
    return OnDask(cast("Client", _ConfinedClient(dask.client, addresses)), ExitStack())


class _ConfinedClient:
    """A client that sees no other workers, and lets no task go to them."""

    def __init__(self, client: Client, addresses: list[str]) -> None:
        self._client = client
        self._addresses = addresses

    def __getattr__(self, name: str) -> Any:
        return getattr(self._client, name)

    def submit(self, *arguments: Any, **options: Any) -> Future:
        return self._client.submit(*arguments, **self._confining(options))

    def map(self, *arguments: Any, **options: Any) -> list[Future]:
        return self._client.map(*arguments, **self._confining(options))

    def scheduler_info(self, **options: Any) -> dict[str, Any]:
        everyone = self._client.scheduler_info(**options)["workers"]
        return {"workers": {each: everyone[each] for each in self._addresses if each in everyone}}

    def _confining(self, options: dict[str, Any]) -> dict[str, Any]:
        return {"workers": self._addresses} | options | {"allow_other_workers": False}
