"""Remote storage that stays out of reach, told in words.

A passing error is tried again by the client library and then by Dask, so those on the way must let
it through. Only at the top is it known to have lasted.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from distrep.errors import DistrepError
from distrep.sources.files import without_secrets, without_secrets_in

_CLIENTS = {"adlfs", "aiobotocore", "aiohttp", "azure", "botocore", "fsspec", "gcsfs", "google"}


@contextmanager
def outages_told(place: str = "remote storage") -> Iterator[None]:
    try:
        yield
    except DistrepError:
        raise
    except Exception as error:
        if not _from_a_client(error):
            raise
        cause = without_secrets_in(str(error))
        raise DistrepError(f"{without_secrets(place)}: cannot be reached: {cause}") from None


def _from_a_client(error: BaseException | None) -> bool:
    return error is not None and (
        type(error).__module__.partition(".")[0] in _CLIENTS or _from_a_client(error.__cause__)
    )
