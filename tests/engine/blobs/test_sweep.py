import asyncio
import json
from datetime import timedelta

import pytest
from azure.storage.blob import generate_account_sas
from azure.storage.blob.aio._list_blobs_helper import BlobPropertiesPaged

from gridtrigger.engine.blobs import storage
from gridtrigger.errors import GridtriggerError
from gridtrigger.operations.events.replay import replay
from gridtrigger.operations.events.sweep import sweep
from gridtrigger.operations.triggers.triggers import start_trigger, stop_trigger
from gridtrigger.store import retention
from gridtrigger.times import utc_now
from gridtrigger_emulator.storage import ACCOUNT, ACCOUNT_KEY
from tests.support.definitions import DELETED
from tests.support.lake import CONTENT, Lake, files_of, look, sweep_now, verdict, verdict_on
from tests.support.site import LOG_TARGET, until
from tests.support.stepped_events import on_both


async def next_second():
    """Storage gives times to the second."""
    await asyncio.sleep(1.01 - utc_now().microsecond / 1e6)


@pytest.mark.timeout(900)
async def test_2058_uploads_with_half_of_the_events_dropped_end_in_2058_runs(
    site, azurite_url, receiver, monkeypatch
):
    monkeypatch.setattr(storage, "_PAGE_SIZE", 1_000)
    parse, answer_sizes = BlobPropertiesPaged._extract_data_cb, set()

    async def parse_and_count(pages, response):
        marker, blobs = await parse(pages, response)
        answer_sizes.add(len(blobs))
        return marker, blobs

    monkeypatch.setattr(BlobPropertiesPaged, "_extract_data_cb", parse_and_count)
    wanted = [f"{number:04}.csv" for number in range(2_058)]
    async with Lake(azurite_url, drop=0.5, duplicates=0.1, reorder=0.1, seed=6) as lake:
        lake.define(site, 'sweep_every = "5s"\nsweep_min_age = "1s"', target=receiver.target())
        async with lake.worker(site) as live:
            waiting = iter(wanted)

            async def upload():
                for name in waiting:
                    await lake.heard.upload_blob(f"sales/{name}", CONTENT)

            await asyncio.gather(*(upload() for _ in range(16)))
            await lake.emulator.drained()
            await until(lambda: len(receiver.calls) >= 2_058, 300)
            assert await sweep_now(live) == {"has_run": 2_058}
            assert files_of(await live.finished(2_058, status="succeeded")) == wanted
            swept = [event for event in await live.events(outcome="fired") if event.via == "sweep"]
        assert 950 < lake.emulator.grid.counters.dropped <= len(swept)
    assert sorted(call["parameters"]["file"] for call in receiver.calls) == wanted
    assert max(answer_sizes) == 500, "the event loop does nothing else while the SDK parses an answer"


async def test_a_sweep_that_fails_is_tried_again_before_its_period_is_over(site, lake, monkeypatch):
    monkeypatch.setattr("gridtrigger.engine.background._SWEEP_LEASE", timedelta(seconds=0.3), raising=False)
    pages, refusals = storage.Accounts.level, []

    def refuse(*_):
        refusals.append(1)
        raise storage.StorageError("storage is away")

    monkeypatch.setattr(storage.Accounts, "level", refuse)
    async with lake.define(site, 'sweep_every = "1d"\nsweep_min_age = 0').worker() as live:
        await until(lambda: refusals)
        await lake.lose("sales/a.csv")
        monkeypatch.setattr(storage.Accounts, "level", pages)
        await until(lambda: live.runs(), 20)
        assert files_of(await live.finished(1)) == ["a.csv"]


async def lost(lake, how):
    """The event that announces sales/a.csv, and whose cause a sweep may not be able to work out."""
    event = await lake.lose("sales/a.csv")
    if how == "tagged":
        await lake.tag("sales/a.csv")
    return {
        "rename": lake.rename("tmp/a", "sales/a.csv"),
        "copy": lake.event("sales/a.csv", api="CopyBlob", size=1),
    }.get(how, event)


@pytest.mark.parametrize("how", ["put", "tagged", "rename", "copy"])
@pytest.mark.parametrize(
    "order", ["event, list, fire", "list, event, fire", "list, fire, event", "list, both"]
)
async def test_a_sweep_and_a_late_event_start_one_run(site, lake, how, order):
    async with lake.define(site, "renames = true").worker() as live:
        event = await lost(lake, how)
        for step in order.split(", "):
            if step == "event":
                await live.deliver(event)
            elif step == "list":
                swept = await look(live)
            else:
                await live.do(replay, events=swept.events + [json.dumps(event)] * (step == "both"))
        (run,) = await live.finished(1)
        if order.endswith("event"):
            said = await verdict(live, event["id"])
            assert (said.outcome, [each.id for each in said.runs]) == ("duplicate", [run.id])
            assert "(replay, " in said.reason
        await sweep_now(live)
        await live.finished(1)


@on_both
async def test_what_is_written_after_a_sweep_still_fires(any_site, lake):
    async with lake.worker(lake.define(any_site, "renames = true")) as live:
        await lake.lose("sales/a.csv")
        assert await sweep_now(live) == {"missed": 1}
        await lake.upload("sales/a.csv")
        await live.deliver(lake.rename("tmp/a", "sales/a.csv"))
        await live.finished(3)


@on_both
async def test_a_tagged_file_is_reported_and_fires_only_on_request(any_site, lake):
    async with lake.worker(lake.define(any_site)) as live:
        await lake.upload("sales/tagged.csv", "sales/grown.csv")
        await lake.tag("sales/tagged.csv")
        await lake.lose("sales/grown.csv", CONTENT * 2)
        assert (await look(live)).changed == [f"{lake.name}/sales/tagged.csv"]
        assert await sweep_now(live) == {"changed_without_event": 1, "missed": 1}
        assert files_of(await live.finished(3)) == ["grown.csv", "grown.csv", "tagged.csv"]
        requested = (await look(live, include_changed=True)).events
        assert [each.outcome for each in await live.do(replay, events=requested, dry_run=True)] == ["fired"]
        await sweep_now(live, include_changed=True)
        assert await sweep_now(live, include_changed=True) == {"has_run": 2}
        assert (await live.finished(4))[-1].parameters == {"file": "tagged.csv"}


async def test_a_tagged_file_does_not_fire_again_when_its_claim_is_forgotten(site, lake):
    async with lake.worker(lake.define(site)) as live:
        await lake.upload("sales/tagged.csv", "sales/plain.csv")
        await live.finished(2)
        cutoff = utc_now()
        await next_second()
        await lake.tag("sales/tagged.csv")
        await asyncio.to_thread(list, retention.prune(live.worker.store, cutoff))
        assert await sweep_now(live) == {"changed_without_event": 1, "forgotten": 1}
        assert await live.runs() == []
        assert (await look(live, include_forgotten=True)).counts == {"missed": 2}


async def test_a_sweep_passes_over_what_is_not_a_finished_matching_file(site, lake):
    lake.define(site, 'exclude = "**/_temporary/**"', lake.trigger(ignoreEmptyBlobs=False))
    async with site.worker() as live:
        await lake.lose("sales/folder.csv", b"", metadata={"hdi_isfolder": "true"})
        for name in ("sales/a.txt", "sales/_temporary/a.csv", "stock/a.csv", "sales/open.csv", "sales/a.csv"):
            await lake.lose(name)
        await live.deliver(lake.event("sales/open.csv", api="CreateFile"))
        assert await sweep_now(live, min_age_seconds=None) == {"still_open": 1, "too_young": 1}
        assert await sweep_now(live) == {"still_open": 1, "missed": 1}
        assert files_of(await live.finished(1)) == ["a.csv"]


@pytest.mark.parametrize(
    ("folder", "found"),
    [
        ("sales/eu/", ["SALES/Eu/b.csv", "sales/eu/a.csv"]),
        ("Sales", ["SALES/Eu/b.csv", "Sales_1.csv", "sales/c.csv", "sales/eu/a.csv", "salesforce/d.csv"]),
        ("sales/c", ["sales/c.csv"]),
        ("nothing/here/", []),
    ],
)
async def test_a_prefix_ignores_case_and_limits_the_listing(site, lake, monkeypatch, folder, found):
    listed, stored = [], storage._stored
    monkeypatch.setattr(storage, "_stored", lambda *each: listed.append(each[2].name) or stored(*each))
    async with lake.define(site, "", lake.trigger(folder=folder)).worker() as live:
        for name in ["sales/eu/a.csv", "SALES/Eu/b.csv", "sales/c.csv", "salesforce/d.csv", "Sales_1.csv"]:
            await lake.lose(name)
        await lake.lose("stock/e.csv")
        subjects = [json.loads(text)["subject"] for text in (await look(live)).events]
    assert sorted(subject.partition("/blobs/")[2] for subject in subjects) == found
    assert "stock/e.csv" not in listed


async def test_a_found_blob_has_an_address_without_the_sas_token(site, lake, azurite_url):
    account = f"{azurite_url}/{ACCOUNT}"
    token = generate_account_sas(ACCOUNT, ACCOUNT_KEY, "sco", "rl", utc_now() + timedelta(hours=1))
    lake.storage = f'[storage.{ACCOUNT}]\nurl = "{account}?{token}"\n'
    lake.define(site, "", lake.trigger(parameters={"url": "@triggerBody().event.data.url"}))
    async with site.worker() as live:
        await lake.lose("sales/a b.csv")
        await sweep_now(live)
        assert (await live.finished(1))[0].parameters == {"url": f"{account}/{lake.name}/sales/a%20b.csv"}


async def test_odd_names_have_the_same_cause_in_a_listing_as_in_an_event(site, lake):
    odd = ["a b+c%20d.csv", "été #1?.csv", "数据 📈.csv", "<&'>.csv", "blobs/x.csv"]
    async with lake.worker(lake.define(site)) as live:
        await lake.upload(*(f"sales/{name}" for name in odd))
        assert await sweep_now(live) == {"has_run": len(odd)}


@pytest.mark.parametrize("change", ["restart of the trigger", "filter", "restart of the worker"])
async def test_a_sweep_looks_back_to_the_latest_start_or_change_of_filter(site, lake, change):
    async with lake.define(site).worker() as live:
        await lake.lose("sales/a.csv")
        await next_second()
        if change == "restart of the trigger":
            await live.do(stop_trigger, name="Sales")
            await live.do(start_trigger, name="Sales")
    lake.define(site, 'exclude = "*.tmp"' if change == "filter" else "max_running = 5")
    async with site.worker() as live:
        assert (await look(live)).counts == {"missed" if change == "restart of the worker" else "older": 1}
        assert (await look(live, since=utc_now() - timedelta(hours=1))).counts == {"missed": 1}


async def test_a_sweep_for_one_trigger_leaves_the_others_alone(site, lake):
    lake.define(site, 'sweep_every = "0.1s"\nsweep_min_age = 0', lake.trigger(), lake.trigger("Audit"))
    async with site.worker() as live:
        await lake.lose("sales/a.csv")
        assert [run.trigger for run in await live.finished(1)] == ["Sales"]
        assert "on behalf of other triggers" in (await verdict_on(live, "a.csv", "Audit")).reason


async def test_found_files_queue_in_the_order_of_their_writing(site, lake):
    async with lake.define(site, 'overlap = "latest"').worker() as live:
        await lake.lose("sales/z-old.csv")
        await next_second()
        await lake.lose("sales/a-new.csv")
        await sweep_now(live)
        ended = [(run.parameters["file"], run.status) for run in await live.finished(2)]
    assert ended == [("z-old.csv", "skipped"), ("a-new.csv", "succeeded")]


async def test_a_sweep_says_what_it_lacks(site, lake):
    site.define(lake.trigger(), lake.trigger("Gone", events=[DELETED]))
    async with site.worker() as live:
        with pytest.raises(GridtriggerError, match=r"needs \[storage.devstoreaccount1\]"):
            await live.do(sweep)
        with pytest.raises(GridtriggerError, match="Gone does not fire on created blobs"):
            await live.do(sweep, triggers=["gone"])
    site.define(lake.trigger(), toml=LOG_TARGET + lake.storage.replace("AccountKey=Eby8", "AccountKey=Xby8"))
    async with site.worker() as live:
        (swept,) = await live.do(sweep)
    assert "devstoreaccount1 refused the login" in swept.error
    assert "by8" not in swept.error
