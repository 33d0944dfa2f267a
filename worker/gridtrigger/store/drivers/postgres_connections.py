"""The connections to PostgreSQL, which notice a silent server and send several statements in one trip."""

import time
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from psycopg.generators import send
from psycopg.pq import TransactionStatus

from gridtrigger.store.drivers.driver import Driver

T = TypeVar("T")

SILENT_SECONDS = 10
longest_silence: ContextVar[float] = ContextVar("longest_silence", default=SILENT_SECONDS)

_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED"


class WatchedConnection(psycopg.Connection[Any]):
    """A connection that closes itself when the server stays silent for too long.

    Neither TCP's timeouts nor the server's notice a backend that hangs on a machine which is still up.
    """

    driver: Driver

    def wait(self, gen: PQGen[T], *arguments: Any, **options: Any) -> T:
        return super().wait(self._watched(gen), *arguments, **options)

    def _watched(self, steps: PQGen[T]) -> PQGen[T]:
        """psycopg resumes this ten times a second, with no readiness while the socket is silent."""
        heard_at = time.monotonic()
        try:
            wanted = next(steps)
            while True:
                if ready := (yield wanted):
                    heard_at = time.monotonic()
                elif (silence := time.monotonic() - heard_at) > longest_silence.get() or self.driver.aborted:
                    self.pgconn.finish()
                    raise psycopg.OperationalError(f"the server has not answered for {silence:.0f} s")
                wanted = steps.send(ready)
        except StopIteration as finished:
            result: T = finished.value
            return result


@dataclass
class _Statement:
    sql: str
    values: Any = None
    rows: list[Any] | None = None
    """Set once the server has answered."""


class _PipelineEndingInSync(psycopg.Pipeline):
    """psycopg's pipeline mode, without the `Flush` message that psycopg sends after the final `Sync`.

    The server stops its `idle_in_transaction_session_timeout` at any message, and starts it only at `Sync`.
    A trailing `Flush` thus leaves the timeout off, and the server never ends a frozen replica's session.
    This overrides a private method, because the public `Pipeline.sync()` costs a second round trip.
    """

    def _fetch_gen(self, *, flush: bool) -> PQGen[None]:
        if flush and self.result_queue and self.result_queue[-1] is None:  # None stands for a `Sync`.
            yield from send(self.pgconn)
            flush = False
        yield from super()._fetch_gen(flush=flush)


class PipelinedConnection(WatchedConnection):
    """A connection that holds statements back until an answer is needed, and then sends them together.

    The server runs them in the order in which they were given. Open it with `autocommit`: it sends its own
    `BEGIN`, since psycopg waits for the answer to that even in pipeline mode.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._unsent: list[_Statement] = []
        self._prefetched: list[_Statement] = []

    def defer(self, sql: str, values: Any) -> None:
        self._unsent.append(_Statement(sql, values))

    def prefetch(self, sql: str, values: Any) -> None:
        self.defer(sql, values)
        self._prefetched.append(self._unsent[-1])

    def fetch(self, sql: str, values: Any) -> list[Any]:
        """Returns a statement's rows. If the same statement was prefetched, it does not run again."""
        wanted = next((each for each in self._prefetched if (each.sql, each.values) == (sql, values)), None)
        if wanted:
            self._prefetched.remove(wanted)
        else:
            self._unsent.append(wanted := _Statement(sql, values))
        if wanted.rows is None:
            self._send()
        return wanted.rows or []

    def discard(self) -> None:
        """Forgets the statements that have not been sent, and the prefetched rows."""
        self._unsent, self._prefetched = [], []

    def cursor(self, *arguments: Any, **options: Any) -> Any:
        """Returns a cursor for SQLAlchemy, whose statements must follow those that were held back."""
        self._send()
        return super().cursor(*arguments, **options)

    def commit(self) -> None:
        """Commits, or raises and leaves no transaction open, as SQLAlchemy expects."""
        try:
            if self._unsent:
                self.defer("COMMIT", None)
                self._send()
        except Exception:
            with suppress(psycopg.Error):
                self.rollback()
            raise
        self.discard()
        super().commit()

    def rollback(self) -> None:
        self.discard()
        super().rollback()

    def _send(self) -> None:
        statements, self._unsent = self._unsent, []
        if self.pgconn.transaction_status == TransactionStatus.IDLE:
            statements.insert(0, _Statement(_BEGIN))
        cursors = [self.cursor_factory(self) for _ in statements]
        if len(statements) == 1:
            cursors[0].execute(statements[0].sql, statements[0].values)
        elif statements:
            self._send_together(statements, cursors)
        for statement, cursor in zip(statements, cursors, strict=True):
            statement.rows = cursor.fetchall() if cursor.pgresult and cursor.pgresult.nfields else []

    def _send_together(self, statements: list[_Statement], cursors: list[psycopg.Cursor[Any]]) -> None:
        """Raises the first error. psycopg would also log a second, which says that the rest was skipped."""
        first: Exception | None = None
        self._pipeline = _PipelineEndingInSync(self)  # `pipeline()` uses this, and then clears it.
        try:
            with self.pipeline():
                try:
                    for statement, cursor in zip(statements, cursors, strict=True):
                        cursor.execute(statement.sql, statement.values)
                except Exception as error:
                    first = error
        except psycopg.Error as error:
            first = first or error
        if first:
            raise first
