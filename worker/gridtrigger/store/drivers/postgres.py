"""The PostgreSQL driver, which lets any number of replicas share a store with no leader."""

import secrets
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from typing import Any, TypeVar

import psycopg
from sqlalchemy import URL, BigInteger, Connection, Dialect, Table, create_engine, event, literal_column
from sqlalchemy.dialects import postgresql

from gridtrigger.errors import GridtriggerError, StoreUnavailableError
from gridtrigger.logs import log
from gridtrigger.store.deadlines import BRIEF_LOCK_WAIT, Deadlines
from gridtrigger.store.drivers.driver import Driver, Rows
from gridtrigger.store.drivers.postgres_connections import (
    SILENT_SECONDS,
    PipelinedConnection,
    WatchedConnection,
    longest_silence,
)
from gridtrigger.store.drivers.prepared import defer, prefetch, run

C = TypeVar("C", bound=WatchedConnection)

_CHANNEL = "gridtrigger"
_SCHEMA_LOCK = 0x67726964
_RESERVED_CONNECTIONS = 4
"""One for each of the worker's own store threads: two writers, lease renewal and the heartbeat."""
_SHARED_CONNECTIONS = 3
# A replica that froze or lost its network must not keep its locks.
_SESSION = (
    f"SET idle_in_transaction_session_timeout = '{SILENT_SECONDS}s';"
    f" SET lock_timeout = '{BRIEF_LOCK_WAIT}s'; SET application_name = 'gridtrigger'; SET jit = off"
)
# That timeout does not run while a statement has only partly arrived, or its result is partly read.
# Some other messages stop it too, though the session still shows as idle in a transaction.
_END_STALLED = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = session_user AND application_name = 'gridtrigger'
    AND state <> 'idle' AND wait_event IN ('ClientRead', 'ClientWrite') AND backend_xid IS NOT NULL
    AND state_change < now() - make_interval(secs => %s)
"""
_CONNECTION = {"connect_timeout": "5", "keepalives_idle": "10", "tcp_user_timeout": "20000"}


class PostgresDriver(Driver):
    clock = literal_column("(extract(epoch FROM clock_timestamp()) * 1000000)::bigint", BigInteger)

    def __init__(self, url: URL, password: Callable[[], str] | None = None) -> None:
        """`password` is called for each new connection, the listener's included."""
        self._password = password
        # A token must not cross a network in the clear, which libpq's default would allow.
        encrypted = {"sslmode": "require"} if password and not _is_on_this_machine(url) else {}
        self.label = url.set(query={}).render_as_string(hide_password=True)
        self._name = secrets.token_hex(8)
        self.engine = create_engine(
            url.set(drivername="postgresql+psycopg", query=_CONNECTION | encrypted | dict(url.query)),
            hide_parameters=True,
            pool_size=_RESERVED_CONNECTIONS,
            max_overflow=_SHARED_CONNECTIONS,
            pool_timeout=20,
            pool_use_lifo=True,
        )
        self._shared = threading.Semaphore(_SHARED_CONNECTIONS)
        event.listen(
            self.engine,
            "do_connect",
            lambda _dialect, _record, _, options: self._connect(PipelinedConnection, **options),
        )
        event.listen(self.engine, "connect", _configure)

    def _connect(self, kind: type[C], **options: Any) -> C:
        if self._password:
            options["password"] = self._password()
        connection = kind.connect(autocommit=True, **options)
        connection.driver = self
        return connection

    def _connect_outside_pool(self) -> WatchedConnection:
        _, options = self.engine.dialect.create_connect_args(self.engine.url)
        return self._connect(WatchedConnection, prepare_threshold=None, **options)

    def check_server(self) -> None:
        """Refuses a pooler that hands out server connections for one transaction at a time."""
        try:
            with self._connect_outside_pool() as first:
                backends = {_backend_of(first), _backend_of(first)}
                if backends == {first.info.backend_pid}:  # Only the server itself announces its true id.
                    return
                with self._connect_outside_pool() as second:
                    others = {_backend_of(second), _backend_of(second)}
        except psycopg.Error as error:
            raise self._unavailable(error) from None
        if len(backends) > 1 or len(others) > 1 or backends == others:
            raise GridtriggerError(
                f"the store {self.label} is behind a transaction pooler, which drops the session settings"
                " that keep commits synced and locks short, and the notices between replicas. Connect to"
                " the server itself (on Azure, port 5432 and not 6432), or set pool_mode = session"
            )

    @contextmanager
    def session(self, deadlines: Deadlines, *, writes: bool) -> Iterator[None]:
        previous = longest_silence.set(deadlines.answer)
        try:
            with nullcontext() if deadlines.reserved else self._holding(self._shared, deadlines):
                yield
        finally:
            longest_silence.reset(previous)

    def allow_silence(self, seconds: float) -> None:
        longest_silence.set(seconds)

    def wait_for_locks(self, connection: Connection, seconds: float) -> None:
        defer(connection, "SELECT set_config('lock_timeout', %s, true)", (f"{seconds * 1000:.0f}",))
        self.allow_silence(longest_silence.get() + seconds)  # The server says nothing while it waits.

    def exists(self) -> bool:
        return True

    def check_may_create(self) -> None:
        question = (
            "SELECT has_schema_privilege(current_schema(), 'CREATE')"
            " AND current_setting('transaction_read_only') = 'off'"
        )
        try:
            with self._connect_outside_pool() as connection:
                answer = connection.execute(question).fetchone()
        except psycopg.Error as error:
            raise self._unavailable(error) from None
        if answer != (True,):
            raise GridtriggerError(
                f"cannot create tables in the store {self.label}; `store` must name the primary server, and"
                " its role needs `GRANT CREATE ON SCHEMA public TO ROLE`, or a schema of its own"
            )

    def _unavailable(self, error: psycopg.Error) -> StoreUnavailableError:
        cause = str(error).partition("\n")[0]
        return StoreUnavailableError(f"the store {self.label} is unavailable: {cause}")

    def begin(self, connection: Connection) -> None:
        """Does nothing, since the connection begins with the first statement."""

    def lock_schema(self, connection: Connection) -> None:
        connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})")

    def prefetch_allocation(self, connection: Connection, table: Table, count: int) -> None:
        prefetch(connection, _allocation(table), (count,))

    def allocate(self, connection: Connection, table: Table, count: int) -> Sequence[int]:
        return sorted(run(connection, _allocation(table), (count,))[0][0])

    def allocators(self, connection: Connection, table: Table) -> frozenset[str]:
        # `nextval` keeps a lock on its sequence until the transaction has ended.
        holders = (
            f"SELECT virtualtransaction FROM pg_locks WHERE relation = '{table.name}_seq_seq'::regclass"
            " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
            " AND mode = 'RowExclusiveLock'"
        )
        return frozenset(holder for (holder,) in run(connection, holders))

    def inserts(
        self, table: Table, columns: tuple[str, ...], rows: Rows, tail: str
    ) -> Iterator[tuple[str, Any]]:
        yield _insert(table, columns, tail, self.engine.dialect), tuple(map(list, zip(*rows, strict=True)))

    def upsert(self, table: Table) -> postgresql.Insert:
        return postgresql.insert(table)

    def durability(self, connection: Connection) -> dict[str, str]:
        names = ("fsync", "synchronous_commit")
        return {name: str(connection.exec_driver_sql(f"SHOW {name}").scalar()) for name in names}

    def notify(self, connection: Connection) -> None:
        defer(connection, "SELECT pg_notify(%s, %s)", (_CHANNEL, self._name))

    def listen(self, wake: Callable[[], object], stopping: Callable[[], bool]) -> None:
        """Waits for other replicas' notices, and ends the sessions of any that stalled holding locks."""
        logged = None
        while not stopping():
            try:
                with self._connect_outside_pool() as listener:
                    listener.execute(f"LISTEN {_CHANNEL}")
                    while not stopping():
                        if ended := listener.execute(_END_STALLED, (SILENT_SECONDS,)).rowcount:
                            log.warning("ended the sessions of a stalled replica", sessions=ended)
                        logged = None
                        self._relay_notices(listener, wake, stopping)
            except (psycopg.Error, StoreUnavailableError) as error:  # The loops also poll, so they go on.
                if (reason := str(error).partition("\n")[0]) != logged:
                    log.warning("cannot listen for other replicas; trying again", reason=reason)
                logged = reason
                time.sleep(0 if stopping() else 0.5)

    def _relay_notices(
        self, listener: WatchedConnection, wake: Callable[[], object], stopping: Callable[[], bool]
    ) -> None:
        """Calls `wake` for each notice, until it is time to look for stalled sessions again."""
        until = time.monotonic() + SILENT_SECONDS / 5
        while time.monotonic() < until and not stopping():
            for notice in listener.notifies(timeout=0.25):
                if notice.payload != self._name:
                    wake()

    def is_lock_timeout(self, error: BaseException | None) -> bool:
        return isinstance(error, psycopg.errors.LockNotAvailable)

    def is_conflict(self, error: BaseException | None) -> bool:
        return isinstance(error, psycopg.errors.DeadlockDetected | psycopg.errors.SerializationFailure)


def _is_on_this_machine(url: URL) -> bool:
    return url.host in ("localhost", "127.0.0.1", "::1") and not {"host", "hostaddr"} & url.query.keys()


def _backend_of(connection: WatchedConnection) -> int:
    return int(connection.execute("SELECT pg_backend_pid()").fetchall()[0][0])


def _allocation(table: Table) -> str:
    return f"SELECT array_agg(nextval('{table.name}_seq_seq')) FROM generate_series(1, %s::int)"


@lru_cache(maxsize=64)
def _insert(table: Table, columns: tuple[str, ...], tail: str, dialect: Dialect) -> str:
    arrays = ", ".join(f"%b::{table.c[name].type.compile(dialect)}[]" for name in columns)
    return f"INSERT INTO {table.name} ({', '.join(columns)}) SELECT * FROM unnest({arrays}) {tail}"


def _configure(connection: psycopg.Connection[Any], _record: object) -> None:
    connection.execute(_SESSION)
    # A server or role that defaults to asynchronous commits would make a 200 a guess.
    connection.execute(
        "SELECT set_config('synchronous_commit', 'on', false)"
        " WHERE current_setting('synchronous_commit') = 'off'"
    )
    connection.commit()
