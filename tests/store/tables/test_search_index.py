"""The search index may only ever save reading: each search must find what a scan finds."""

import asyncio
import itertools
import random
import threading
from datetime import timedelta
from hashlib import sha256

import pytest
from sqlalchemy import event

from gridtrigger.engine import store_upkeep
from gridtrigger.store import bloom, schema
from gridtrigger.store.reports import listings
from gridtrigger.store.tables import events, search_index
from gridtrigger.store.tables.search_index import BLOCK
from tests.support.definitions import blob
from tests.support.events import arrival
from tests.support.ledger import Ledger
from tests.support.site import Site, until


@pytest.fixture
def ledger(any_site):
    with Ledger(any_site.define(blob())) as opened:
        yield opened


def add(tx, paths):
    seqs = events.allocate(tx, len(paths))
    rows = [
        (seq, 0, f"id {path}", "T", path, "no_match", "", 1, "")
        for seq, path in zip(seqs, paths, strict=True)
    ]
    events.add(tx, rows, [(seq, b"{}") for seq in seqs])


def store_paths(ledger, paths):
    ledger.store.write(lambda tx: add(tx, paths))


def index(ledger):
    asyncio.run(store_upkeep.index_for_search(ledger.store))


def found(ledger, text, limit=1_000, oldest_first=True):
    wanted, paths, past = listings.EventFilter(path=text, or_id=True), [], None
    while True:
        position = listings.Position(past, limit, oldest_first)
        rows, past = ledger.store.read(lambda tx, at=position: listings.of_events(tx, wanted, at))
        paths += [row.path for row in rows]
        if past is None:
            return paths


def numbered(count, name="file"):
    return [f"landing/{name}-{sha256(str(number).encode()).hexdigest()[:8]}.csv" for number in range(count)]


@pytest.mark.parametrize("stretch", [200, listings.STRETCH])
def test_any_part_of_a_path_finds_what_a_scan_finds(ledger, monkeypatch, stretch):
    monkeypatch.setattr(listings, "STRETCH", stretch)
    monkeypatch.setattr(search_index, "_FOUND_AT_ONCE", 3)
    monkeypatch.setattr(search_index, "_SHORTEST_SKIP", 2 * BLOCK)
    rng = random.Random(1)
    paths = ["".join(rng.choices("abcdEFGH01/_%\n é日", k=rng.randint(1, 14))) for _ in range(BLOCK * 12 + 9)]
    store_paths(ledger, paths)
    index(ledger)
    assert ledger.count(schema.search_blocks) == 12
    for path in rng.sample(paths, 25):
        start = rng.randrange(len(path))
        for text in (path[start : start + rng.randint(3, 9)].swapcase().replace("É", "é"), f"id {path}"):
            expected = [each for each in paths if text.lower() in each.lower() or text == f"id {each}"]
            assert expected
            assert found(ledger, text, 40) == found(ledger, text, 40, oldest_first=False)[::-1] == expected


def test_a_search_reads_the_matching_block_and_the_newest_events_only(ledger):
    store_paths(ledger, paths := numbered(BLOCK * 40))
    index(ledger)
    tail = (BLOCK * 40, search_index.LAST_SEQ)
    for term in (bloom.in_path(paths[300][13:21].upper()), bloom.named(f"id {paths[300]}")):
        read = ledger.store.read(lambda tx, term=term: list(search_index.spans(tx, [term])))
        assert read == [tail, (BLOCK * 2, BLOCK * 3 - 1)]
    assert ledger.store.read(lambda tx: list(search_index.spans(tx, [bloom.in_path("absent")]))) == [tail]


def test_an_event_that_joins_a_block_after_a_pass_is_found(ledger):
    store_paths(ledger, numbered(BLOCK + 5))
    index(ledger)
    store_paths(ledger, ["landing/late.csv"])
    assert found(ledger, "late.csv") == ["landing/late.csv"]
    store_paths(ledger, numbered(BLOCK))
    index(ledger)
    assert (ledger.count(schema.search_blocks), found(ledger, "late.csv")) == (2, ["landing/late.csv"])


def test_events_that_follow_pruned_ones_are_found_although_sqlite_reuses_their_numbers(ledger):
    ledger.admit(arrival("landing/sales/unfinished.csv"))
    store_paths(ledger, numbered(BLOCK * 3, "old"))
    index(ledger)
    ledger.now += timedelta(days=15)
    ledger.prune()
    assert ledger.count(schema.events) == 1
    assert set(ledger.column(schema.search_blocks.c.block)) <= {0}
    store_paths(ledger, new := numbered(BLOCK * 2, "new"))
    assert found(ledger, "landing/new") == new
    index(ledger)
    assert found(ledger, "landing/new") == new
    assert found(ledger, "unfinished") == ["landing/sales/unfinished.csv"]


async def test_a_block_waits_for_a_replica_that_has_yet_to_commit_to_it(postgres, tmp_path, monkeypatch):
    allocated, may_commit, asked, allocators = threading.Event(), threading.Event(), [], events.allocators
    monkeypatch.setattr(events, "allocators", lambda tx: asked.append(tx) or allocators(tx))

    def slow(tx):
        add(tx, ["landing/slow.csv"])
        allocated.set()
        assert may_commit.wait(30)

    with Ledger(Site(tmp_path, postgres.new_database()).define(blob())) as ledger:
        committing = asyncio.create_task(asyncio.to_thread(ledger.store.write, slow))
        await until(allocated.is_set)
        store_paths(ledger, numbered(BLOCK))
        indexing = asyncio.create_task(store_upkeep.index_for_search(ledger.store))
        await until(lambda: len(asked) > 2 or indexing.done())
        may_commit.set()
        await asyncio.gather(committing, indexing)
        assert (ledger.count(schema.search_blocks), found(ledger, "slow.csv")) == (1, ["landing/slow.csv"])


def prune_everything(ledger):
    ledger.now += timedelta(days=15)
    ledger.prune()


@pytest.mark.parametrize("rival", [index, prune_everything])
@pytest.mark.parametrize("queries_before", [1, 2, 3])
def test_another_replica_may_work_between_the_queries_of_a_pass(postgres, tmp_path, rival, queries_before):
    with Ledger(Site(tmp_path, postgres.new_database()).define(blob())) as ledger:
        store_paths(ledger, paths := numbered(BLOCK * 2 - 1))
        queries = itertools.count(1)

        def interrupted(tx):
            @event.listens_for(tx.connection, "after_execute")
            def let_the_rival_in(*_):
                if next(queries) == queries_before:
                    rival(ledger)

            return search_index.extend(tx, len(paths))

        ledger.store.write(interrupted)
        assert next(queries) > queries_before
        expected = (2, paths) if rival is index else (0, [])
        if rival is prune_everything:
            ledger.prune()
        assert (ledger.count(schema.search_blocks), found(ledger, "landing/")) == expected


async def test_a_worker_indexes_what_it_finds_in_the_store(any_site):
    with Ledger(any_site.define(blob())) as ledger:
        ledger.admit(*(arrival(f"landing/sales/{number}.csv") for number in range(BLOCK * 2)))
        async with any_site.worker():
            await until(lambda: ledger.count(schema.search_blocks) == 2)


def test_a_stored_filter_keeps_its_form():
    stored = bloom.build("landing/Straße.csv\nb", "42\nMicrosoft.Storage.BlobCreated")
    assert sha256(stored).hexdigest()[:16] == "9eaeb7adcffb00e4"
