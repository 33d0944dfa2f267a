"""Reads blob storage, for sweeps, settled files, v1 inputs and dead letters. It never writes."""

from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

from gridtrigger.decisions.catalog import LOCAL_ACCOUNT
from gridtrigger.errors import GridtriggerError
from gridtrigger.events.synthetic import StoredBlob
from gridtrigger.settings.addresses import is_loopback
from gridtrigger.settings.model import Storage
from gridtrigger.times import as_utc, utc_now

if TYPE_CHECKING:
    from azure.core.credentials_async import AsyncTokenCredential
    from azure.storage.blob.aio import BlobServiceClient, ContainerClient

Level = tuple[list[StoredBlob], list[str]]
"""Blobs, and folders with their closing slash."""

_LISTING: dict[str, Any] = {"include": ["metadata", "copy"], "results_per_page": 500}
"""Each request asks for only 500 blobs, because the SDK parses the answer on the event loop.

Parsing 5,000 at once would keep the worker from answering deliveries and renewing leases for seconds.
"""
_PAGE_SIZE = 5_000
"""Answers are gathered into pages of this size, since a sweep may scan the claims once for each page."""
_RETRY_OPTIONS: dict[str, Any] = {
    "retry_total": 3,
    "initial_backoff": 1,
    "increment_base": 2,
    "random_jitter_range": 1,
}


class StorageError(GridtriggerError):
    """A storage account refused, or did not answer."""


class Accounts:
    """The configured storage accounts. Clients open on first use, and failures raise `StorageError`."""

    def __init__(
        self,
        configured: Mapping[str, Storage],
        credential: Callable[[], "AsyncTokenCredential"],
        *,
        local: bool,
    ) -> None:
        self._configured = {name.lower(): storage for name, storage in configured.items()}
        self._credential, self._local = credential, local
        self._clients: dict[str, BlobServiceClient] = {}

    def in_scope(self, scope: str) -> list[str]:
        """Returns the configured accounts that a scope matches. Under `dev`, any scope means Azurite."""
        names = [LOCAL_ACCOUNT] if self._local else [scope.lower()] if scope else list(self._configured)
        return [name for name in names if name in self._configured]

    async def containers(self, account: str, prefix: str) -> list[str]:
        with _translated(account):
            return [each.name async for each in self._client(account).list_containers(prefix or None)]

    async def pages(
        self, account: str, container: str, prefix: str, *, missing_ok: bool = True
    ) -> AsyncIterator[list[StoredBlob]]:
        """Yields the blobs under `prefix` in pages. With `missing_ok`, a missing container is empty."""
        with _translated(account, missing_ok=missing_ok):
            client = self._client(account).get_container_client(container)
            listing = client.list_blobs(prefix or None, **_LISTING)
            async for blobs, _ in _paged(account, client, listing):
                yield blobs

    async def level(self, account: str, container: str, prefix: str) -> AsyncIterator[Level]:
        """Yields the blobs and folders directly under `prefix`, page by page."""
        with _translated(account, missing_ok=True):
            client = self._client(account).get_container_client(container)
            async for page in _paged(account, client, client.walk_blobs(prefix or None, **_LISTING)):
                yield page

    async def blob(self, account: str, path: str) -> StoredBlob | None:
        container, _, name = path.partition("/")
        with _translated(account, missing_ok=True):
            seen = utc_now()
            client = self._client(account).get_container_client(container)
            return _stored(account, client, await client.get_blob_client(name).get_blob_properties(), seen)
        return None

    async def download(self, account: str, path: str) -> bytes:
        container, _, name = path.partition("/")
        with _translated(account):
            return await (
                await self._client(account).get_blob_client(container, name).download_blob()
            ).readall()

    def address(self, account: str) -> str:
        """Returns the account's URL, without a SAS token."""
        with _translated(account):
            return str(self._client(account).url).partition("?")[0]

    async def probe(self, account: str, container: str) -> bool:
        """Lists one blob, or with no `container` one container. Returns False if `container` is missing."""
        from azure.core.exceptions import ResourceNotFoundError

        with _translated(account):
            client = self._client(account)
            lister = (
                client.get_container_client(container).list_blobs if container else client.list_containers
            )
            try:
                await anext(lister(results_per_page=1, retry_total=0).by_page())
            except ResourceNotFoundError as error:
                if getattr(error, "error_code", None) != "ContainerNotFound":
                    raise
                return False
        return True

    async def aclose(self) -> None:
        for client in self._clients.values():
            await client.close()

    def _client(self, account: str) -> "BlobServiceClient":
        from azure.storage.blob.aio import BlobServiceClient

        if account not in self._clients:
            storage = self._configured[account]
            if storage.connection_string:
                text = storage.connection_string.get_secret_value()
                self._clients[account] = BlobServiceClient.from_connection_string(text, **_RETRY_OPTIONS)
            elif storage.url:
                url = storage.url.get_secret_value()
                # A SAS token is its own credential, and no Entra token goes to this machine.
                credential = None if urlsplit(url).query or is_loopback(url) else self._credential()
                self._clients[account] = BlobServiceClient(url, credential, **_RETRY_OPTIONS)
        return self._clients[account]


async def _paged(account: str, container: "ContainerClient", listing: Any) -> AsyncIterator[Level]:
    from azure.storage.blob import BlobProperties

    blobs: list[StoredBlob] = []
    folders: list[str] = []
    seen = utc_now()  # Before each request: what happened by then is in the answer.
    async for answer in listing.by_page():
        async for each in answer:
            if isinstance(each, BlobProperties):
                blobs.append(_stored(account, container, each, seen))
            else:
                folders.append(each.name)
        if len(blobs) + len(folders) >= _PAGE_SIZE:
            yield blobs, folders
            blobs, folders = [], []
        seen = utc_now()
    if blobs or folders:
        yield blobs, folders


def _stored(account: str, container: "ContainerClient", blob: Any, seen: datetime) -> StoredBlob:
    marks = {name.lower(): str(value).lower() for name, value in (blob.metadata or {}).items()}
    return StoredBlob(
        account,
        f"{container.container_name}/{blob.name}",
        blob.etag.strip('"'),
        blob.size,
        as_utc(blob.last_modified),
        seen,
        is_directory=marks.get("hdi_isfolder") == "true" or blob.name.endswith("/"),
        copy_status=blob.copy.status,
        created=blob.creation_time and as_utc(blob.creation_time),
        url=f"{container.url.partition('?')[0]}/{quote(blob.name)}",  # Without a SAS token.
        content_type=blob.content_settings.content_type,
    )


@contextmanager
def _translated(account: str, *, missing_ok: bool = False) -> Iterator[None]:
    """Turns the SDK's errors into `StorageError`, since their messages may quote a SAS token."""
    from azure.core.exceptions import AzureError, ClientAuthenticationError, HttpResponseError

    try:
        yield
    except HttpResponseError as error:
        if missing_ok and error.status_code == 404:
            return
        code = getattr(error, "error_code", None) or error.reason
        answer = f"answered {error.status_code} {getattr(code, 'value', code)}"
        if isinstance(error, ClientAuthenticationError) or error.status_code == 403:
            answer = "refused the login; it needs the Storage Blob Data Reader role, or a right key or token"
        raise StorageError(f"storage account {account} {answer}") from None
    except AzureError as error:
        raise StorageError(f"storage account {account} did not answer ({type(error).__name__})") from None
    except ValueError:
        raise StorageError(f"[storage.{account}] is not a valid connection_string or url") from None
