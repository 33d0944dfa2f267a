"""One run on one store: start everything, send, inject, let it settle, and reconcile."""

import asyncio
import sys
import time
from contextlib import AsyncExitStack, closing, suppress

from tests.faults import catalog, reconcile
from tests.faults.catalog import Need, Place
from tests.faults.disk import Disk, DiskError
from tests.faults.factory import serving_factory
from tests.faults.fleet import Fleet
from tests.faults.postgres_store import Postgresql
from tests.faults.project import Project, this_second
from tests.faults.queue_feed import feeding
from tests.faults.replica import WorkerDiedError
from tests.faults.report import Result, figures_of
from tests.faults.sender import Sender
from tests.faults.settling import settle
from tests.faults.sqlite_store import Sqlite
from tests.faults.store_reader import StoreReader
from tests.faults.target import Target
from tests.faults.uploads import uploading
from tests.faults.waiting import RECOVERY_PATIENCE, NotSeenError, seen

DATABASES = {"sqlite": Sqlite, "postgresql": Postgresql}
_EMPTY_DISK, _DISK_FOR_AN_EVENT = 3 << 30, 20_000  # Room for a primary and a standby, with their logs.
_TRIES = 3
_WINDOWS_TO_A_FAULT = 3
_MIN_SWEEP_SECONDS, _MAX_SWEEP_SECONDS = 4, 20
_EXECUTED_SHARE = 0.7  # About four events in five lead to an execution of their own.


class Harness:
    """Owns every part of one run. A fault is a function that is given this."""

    def __init__(self, store, seed, options, folder):
        self.options, self._store, self._seed, self._folder = options, store, seed, folder
        self.result = Result(DATABASES[store].name)
        self.store_files = asyncio.Lock()
        """Held by a command that opens the store, and by a power loss, which must unmount it."""
        kinds = catalog.kinds_for(store, options.only, options.lacking)
        self._planned = catalog.plan(seed, kinds, options.faults)
        self._began, self._cpu_before = time.monotonic(), time.process_time()

    async def run(self):
        try:
            async with AsyncExitStack() as stack:
                await self._start(stack)
                async with asyncio.TaskGroup() as tasks:
                    watching = tasks.create_task(self._watch())
                    await self._send_and_inject()
                    expected = await settle(self)
                    watching.cancel()
                await self._reconcile(expected)
        except* (WorkerDiedError, NotSeenError, DiskError) as errors:
            self.result.discrepancies["reasons that the run was cut short"] += _messages(errors)
        return self.result

    def seen(self, what, condition, **options):
        return seen(what, condition, self.options.patience, **options)

    async def must(self, kind, what, condition, patience=None, **options):
        """Waits for something that has to happen. If it does not, that is a discrepancy of this kind."""
        try:
            return await seen(what, condition, patience or self.options.patience, **options)
        except NotSeenError as error:
            self.report(kind, str(error))
            return None

    def report(self, kind, case):
        self.result.discrepancies[kind].append(case)

    async def _start(self, stack):
        options, enter = self.options, stack.enter_async_context
        needs = {fault.needs for fault, _ in self._planned}
        size = _EMPTY_DISK + _DISK_FOR_AN_EVENT * options.events
        self.disk = stack.enter_context(Disk(size)) if Need.DISK in needs else None
        database = DATABASES[self._store](self._folder, self.disk, syncs=options.broken != "syncing")
        self.database = await enter(database)
        self.target = await enter(Target({}))
        # For calls that last. It is spared the other target's faults, which would excuse a second start.
        self.slow_target = await enter(Target(self.target.executions))
        self.factory = await enter(serving_factory(self.target.executions))
        has_azurite = Need.AZURITE not in options.lacking
        self.uploads = await enter(uploading(self._seed)) if has_azurite else None
        self.queue = await enter(feeding(self._seed)) if has_azurite else None
        release = options.release if Need.FIRST_RELEASE in needs else None
        self.project = Project(
            began=this_second(),
            past_windows=_WINDOWS_TO_A_FAULT * (len(self._planned) + 1),
            sweep_seconds=min(max(len(self._planned) // 5, _MIN_SWEEP_SECONDS), _MAX_SWEEP_SECONDS),
            connection_string=self.uploads and self.uploads.emulator.connection_string,
            queue_connection_string=self.queue and self.queue.connection_string,
            target_url=self.target.url,
            slow_target_url=self.slow_target.url,
            factory_url=self.factory.url,
            begins_on_first_release=bool(release),
        )
        self.fleet = fleet = await enter(Fleet(self._folder, self.project, database, options.broken, release))
        self.ready = this_second()
        self.stored = stack.enter_context(closing(StoreReader(database.url, self._folder)))
        if options.broken == "unique-index":
            self.stored.drop_unique_index()
        self.sender = await enter(Sender(self._seed, not release).delivering_to(fleet.url))
        if self.queue:
            self.queue.sender = self.sender
        if self.uploads:
            await self.uploads.deliver_to(fleet.url)

    async def _watch(self):
        while True:
            await asyncio.sleep(0.5)
            for replica in self.fleet.started:
                replica.check_alive()

    async def _send_and_inject(self):
        options, sender, planned = self.options, self.sender, self._planned
        share = options.events / (len(planned) + 1)
        sources = [sender, *filter(None, [self.uploads, self.queue])]
        async with asyncio.TaskGroup() as tasks:
            for source in sources:
                tasks.create_task(source.run())
            lanes = {"silence": tasks.create_task(self._break_silence())}
            for number, (fault, chance) in enumerate(planned, 1):
                if fault.place in lanes:
                    await lanes[fault.place]
                await self._sent(share * number)
                if fault.place is Place.TARGET:
                    await self._executed(_EXECUTED_SHARE * share * number)
                sender.quota = share * (number + 1)  # The fault meets the full rate.
                lanes[fault.place] = tasks.create_task(self._inject(number, fault, chance))
                if fault.needs is Need.FIRST_RELEASE:
                    await lanes[fault.place]
            await self._sent(options.events)
            await asyncio.gather(*lanes.values())
            for source in sources:
                source.stop()

    async def _sent(self, count):
        self.sender.quota = count
        while len(self.sender.events) < count:
            await asyncio.sleep(0.02)

    async def _executed(self, count):
        """Otherwise the target would never be well, and most runs would start in the calm at the end."""
        with suppress(NotSeenError):
            await self.seen("the backlog to shrink", lambda: len(self.target.executions) >= count)

    async def _break_silence(self):
        await seen("the alert about a silence", self.silences, RECOVERY_PATIENCE, every=1)
        await self.sender.publish([self.sender.file("Silent", "at-last.csv")])

    def silences(self):
        executions = self.target.executions.values()
        return sum((each.trigger, each.pipeline) == ("Silent", "Alert") for each in executions)

    async def _inject(self, number, fault, chance):
        """A fault that is not seen to bite does not count, and is injected again."""
        for _ in range(_TRIES):
            began = time.monotonic()
            try:
                evidence = await fault.inject(self, chance)
            except NotSeenError as error:
                evidence, problem = 0, error
            if fault.place is Place.WORKERS_OR_STORE:
                await seen("every replica to be ready again", self.fleet.are_ready, RECOVERY_PATIENCE)
            outcome = f"{evidence:,} {fault.evidence}" if evidence else f"did not bite: {problem}"
            self.say(
                f"{number}/{len(self._planned)} {fault.name}, {time.monotonic() - began:.1f} s: {outcome}"
            )
            if evidence:
                self.result.bitten[fault.name] += 1
                self.result.evidence[fault.name] += evidence
                return
        self.report("faults that did not bite", f"{fault.name}: {problem}")

    async def _reconcile(self, expected):
        sender, stored, found = self.sender, self.stored, self.result.discrepancies
        await asyncio.gather(*(replica.stop() for replica in self.fleet.replicas))
        events = [*stored.remembered_events, *await stored.events()]
        runs = list({run.id: run for run in [*stored.remembered_runs, *await stored.runs()]}.values())
        excuses = {each.name: each.interruptions + each.partitions for each in self.fleet.started}
        records = reconcile.Records(
            sender.acknowledged, expected, events, runs, self.target.executions, excuses
        )
        records.first_release = self.fleet.first_release_workers
        durability = await stored.durability()
        others = {
            "events that were never acknowledged": list(sender.events.keys() - sender.acknowledged),
            "messages that stayed in the queue": ["a message"]
            * (await self.queue.length() if self.queue else 0),
            "groups that never closed": await stored.open_groups(),
            "run ids that were sent with two bodies": self.target.changed + self.slow_target.changed,
            "answers other than 200 and 503": list(self.fleet.answers.keys() - {200, 502, 503}),
            "answers that came after Event Grid would have given up": self.fleet.late_answers,
            "tracebacks in the workers' logs": list(self.fleet.tracebacks()),
            "connections that are not durable": [durability] * (durability != self.database.durable),
        }
        found.update(reconcile.discrepancies(records))
        found.update({kind: cases for kind, cases in others.items() if cases})
        seconds = time.monotonic() - self._began, time.process_time() - self._cpu_before
        self.result.figures = figures_of(self, records, durability, *seconds)

    def say(self, text):
        progress = f"{len(self.sender.events):,} events, {len(self.target.executions):,} executions"
        seconds = time.monotonic() - self._began
        print(f"{self.result.store}, seed {self._seed}, {seconds:.0f} s, {progress}: {text}", file=sys.stderr)


def _messages(error):
    if isinstance(error, BaseExceptionGroup):
        return [message for each in error.exceptions for message in _messages(each)]
    return [str(error)]
