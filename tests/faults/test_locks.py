"""What one replica's transaction can do to the others, on PostgreSQL."""

import asyncio
import threading
from contextlib import suppress

import pytest
from sqlalchemy import make_url, text

from gridtrigger.decisions.states import SourceState
from gridtrigger.errors import StoreUnavailableError
from gridtrigger.store.database import Store
from gridtrigger.store.drivers import postgres as driver
from gridtrigger.store.drivers.prepared import defer
from gridtrigger.store.rows import SourceRow
from gridtrigger.store.tables import claims, sources
from tests.support.site import until


@pytest.fixture
def url(postgres):
    return postgres.new_database()


def scalar(store, query):
    return store.read(lambda tx: tx.scalar(text(query)))


def sessions(store, condition):
    return scalar(
        store, f"SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND {condition}"
    )


async def test_taking_the_exclusive_lock_late_cannot_deadlock(url, tmp_path, monkeypatch):
    monkeypatch.setattr(driver.PostgresDriver, "is_conflict", lambda *_: False)  # A retry would hide it.
    claimed, locked = threading.Event(), threading.Event()

    def claim_then_lock(tx):
        lost = claims.take(tx, [(b"cause", 1, 1, 0, None, None)])
        claimed.set()
        locked.wait(60)
        tx.exclusive()
        return len(lost)

    def lock_then_claim(tx):
        claimed.wait(60)
        tx.exclusive()
        locked.set()
        return len(claims.take(tx, [(b"cause", 1, 2, 0, None, None)]))

    with Store.open(url, tmp_path, create=True) as store:
        changes = claim_then_lock, lock_then_claim
        assert await asyncio.gather(*(asyncio.to_thread(store.write, each) for each in changes)) == [1, 0]


async def test_the_time_is_read_after_waiting_for_the_lock(url, tmp_path):
    """Or a lease would be granted already lapsed, and a batch's quiet period would be over as it began."""

    def time_under_lock(tx):
        assert tx.now
        tx.exclusive()
        return tx.now

    with Store.open(url, tmp_path, create=True) as store, store.driver.engine.connect() as other:
        other.execute(text("SELECT id FROM control FOR UPDATE"))
        waiting = asyncio.create_task(asyncio.to_thread(store.write, time_under_lock))
        await until(lambda: sessions(store, "wait_event_type = 'Lock'"))
        released = store.read(lambda tx: tx.now)
        other.commit()
        assert await waiting >= released


async def test_a_save_of_source_health_replaces_an_abandoned_one_that_commits_late(url, tmp_path):
    saved, released = threading.Event(), threading.Event()

    def save(tx, waiting):
        sources.save(tx, 1, [SourceRow("queue", 1, "queue", SourceState.READY, None, waiting, None, tx.now)])

    def abandoned(tx):
        save(tx, 5)
        saved.set()
        released.wait(60)

    with Store.open(url, tmp_path, create=True) as store:
        first = asyncio.create_task(asyncio.to_thread(store.write, abandoned))
        await until(saved.is_set)
        second = asyncio.create_task(asyncio.to_thread(store.write, lambda tx: save(tx, 7)))
        await until(lambda: sessions(store, "wait_event_type = 'Lock'"))
        released.set()
        await asyncio.gather(first, second)
        assert scalar(store, "SELECT array_agg(waiting) FROM sources") == [7]


@pytest.mark.parametrize("ended_by", ["the server", "another replica"])
async def test_a_replica_that_freezes_in_a_transaction_loses_its_locks(url, tmp_path, monkeypatch, ended_by):
    """Either way must be enough: the server's timeout, or the check that every running worker makes."""
    monkeypatch.setattr(driver, "SILENT_SECONDS", 2)
    timeout = "2s" if ended_by == "the server" else "0"
    locked, thawed = threading.Event(), threading.Event()

    def freeze(tx):
        defer(tx.connection, f"SET LOCAL idle_in_transaction_session_timeout = '{timeout}'")
        tx.exclusive()
        locked.set()
        thawed.wait(60)

    with Store.open(url, tmp_path, create=True) as healthy, Store.open(url, tmp_path) as frozen:
        tasks = [asyncio.create_task(asyncio.to_thread(frozen.write, freeze))]
        if ended_by == "another replica":
            tasks.append(asyncio.create_task(asyncio.to_thread(healthy.driver.listen, list, thawed.is_set)))
        try:
            await until(locked.is_set)
            await until(lambda: not sessions(healthy, "backend_xid IS NOT NULL"))
            assert not tasks[0].done()
            await asyncio.to_thread(healthy.write, lambda tx: tx.exclusive())
        finally:
            thawed.set()
            outcomes = await asyncio.gather(*tasks, return_exceptions=True)
        assert isinstance(outcomes[0], StoreUnavailableError)


async def test_a_replica_that_stops_in_mid_statement_loses_its_locks(postgres, url, tmp_path, monkeypatch):
    """The server's own timeouts do not cover a statement that has only partly arrived."""
    monkeypatch.setattr(driver, "SILENT_SECONDS", 2)
    writers = []

    async def pipe(reader, writer, stops):
        writers.append(writer)
        with suppress(ConnectionError):
            while data := await reader.read(65_536):
                if stops and (at := data.find(b"the rest never arrives")) >= 0:
                    return writer.write(data[:at])
                writer.write(data)
        return writer.close()

    async def relay(reader, writer):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", postgres.port)
        await asyncio.gather(pipe(reader, to_server, True), pipe(from_server, writer, False))

    values = ["on the second try", "the rest never arrives"]

    def stall(tx):
        tx.exclusive()
        return tx.scalar(text("SELECT upper(:value)"), {"value": values.pop()})

    server = await asyncio.start_server(relay, "127.0.0.1", 0)
    relayed = make_url(url).set(port=server.sockets[0].getsockname()[1]).render_as_string()
    stopping = threading.Event()
    with (
        Store.open(url, tmp_path, create=True) as healthy,
        await asyncio.to_thread(Store.open, relayed, tmp_path) as stuck,
    ):
        stalled = asyncio.create_task(asyncio.to_thread(stuck.write, stall))
        await until(lambda: sessions(healthy, "query LIKE 'SELECT upper%' AND wait_event = 'ClientRead'"))
        listening = asyncio.create_task(asyncio.to_thread(healthy.driver.listen, list, stopping.is_set))
        try:
            await asyncio.to_thread(healthy.write, lambda tx: tx.exclusive())
            assert await stalled == "ON THE SECOND TRY"
        finally:
            stopping.set()
            server.close()
            for writer in writers:
                writer.close()
            await asyncio.gather(listening, stalled, return_exceptions=True)
