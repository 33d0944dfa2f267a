"""The faults in which one part hangs or misbehaves, each with a check that the rest goes on meanwhile."""

import asyncio
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import islice

from tests.faults.fleet import ANSWER_WITHIN
from tests.faults.launcher import TRIGGER_ERROR
from tests.faults.project import LEASE, RECURRENCE, SHARED_CONCURRENCY, SLIDING, this_second
from tests.faults.reconcile import causes_of
from tests.faults.waiting import RECOVERY_PATIENCE, NotSeenError

_LONG_CALLS_EACH = 2
_TRIES_TO_CATCH_A_HOLDER = 10


async def stall_database(harness, chance):
    """Half of the stalls end before a worker would give up on its connection, so it sees no error."""
    async with long_calls(harness), harness.database.stalled():
        if chance.random() < 0.5:
            await _outlast_the_workers_patience(harness)
        else:
            await asyncio.sleep(LEASE + chance.uniform(0.5, 2))
        return await harness.seen("a lease to lapse", lambda: harness.stored.lapsed_leases("Long"))


async def hang_database(harness, _chance):
    async with long_calls(harness), harness.database.backends_stopped():
        answered = asyncio.create_task(_outlast_the_workers_patience(harness))
        await asyncio.sleep(LEASE)
        waiting = harness.fleet.waiting
        await answered
    if not waiting:
        raise NotSeenError("no delivery was left waiting")
    return waiting


async def _outlast_the_workers_patience(harness):
    """Each replica must answer a delivery in time, with either status, and the log must name the cause."""
    logged = harness.fleet.counter_of("is unavailable")
    replicas = harness.fleet.replicas
    statuses = await asyncio.gather(*(deliver(harness, replica) for replica in replicas))
    for replica, status in zip(replicas, statuses, strict=True):
        if status not in (200, 503):
            harness.report("replicas that did not answer while the database was silent", replica.name)
    await harness.must("silent databases that were not logged", "a log line", logged)


async def freeze_lock_holder(harness, chance):
    async with long_calls(harness):
        for _ in range(_TRIES_TO_CATCH_A_HOLDER):
            replica = chance.choice(harness.fleet.replicas)
            # It is frozen in the queue for the lock, and so gets the lock when the harness lets go.
            async with harness.database.global_lock():
                await asyncio.sleep(1.2)  # Every replica's clock has had something to do by then.
                replica.freeze()
            try:
                await asyncio.sleep(LEASE)
                if holder := await harness.database.idle_lock_holder():
                    await _check_plain_events(harness, replica, holder)
                    await _check_lock_is_taken_back(harness, holder)
                    return 1
            finally:
                replica.thaw()
    raise NotSeenError("the frozen replica never had the lock")


async def _check_plain_events(harness, frozen, holder):
    """Nothing is timed: each healthy replica must be done before the server takes the lock back."""

    async def check(replica):
        done = {
            "an event": await deliver(harness, replica) == 200,
            "/readyz": await harness.fleet.is_ready(replica),
        }
        if not all(done.values()) or await harness.database.idle_lock_holder() != holder:
            harness.report("replicas that waited for a lock that they did not need", (replica.name, done))

    await asyncio.gather(*(check(replica) for replica in harness.fleet.replicas if replica is not frozen))


async def _check_lock_is_taken_back(harness, holder):
    async def has_ended():
        return await harness.database.idle_lock_holder() != holder

    await harness.must("frozen replicas that kept the lock", "its session to be ended", has_ended, every=0.5)


async def hang_pipeline(harness, _chance):
    target, sender = harness.slow_target, harness.sender
    with target.holding_calls_of("Hanging") as held:
        made = sender.files("Hanging", SHARED_CONCURRENCY + 8)
        await sender.publish(made)
        await harness.seen(
            "its events to be stored", lambda: {event["id"] for event, _ in made} <= sender.acknowledged
        )
        await harness.seen(
            "its calls to fill most of the target", lambda: len(held) >= SHARED_CONCURRENCY * 3 / 4
        )
        await asyncio.sleep(1)  # It takes whatever else it may.
        ran = _executed_from_now(harness, "Neighbour")
        await sender.publish(sender.files("Neighbour", SHARED_CONCURRENCY))
        kind = "hanging pipelines that held up another trigger"
        for count in range(1, SHARED_CONCURRENCY + 1):  # The patience is for each, so speed does not count.
            if not await harness.must(
                kind, f"the other's run {count}", lambda count=count: len(ran()) >= count
            ):
                break
        return len(held)


async def break_trigger(harness, _chance):
    raised, set_aside = harness.fleet.counter_of(TRIGGER_ERROR), harness.fleet.counter_of("trigger set aside")

    async def list_triggers():
        async with harness.store_files:
            return await harness.fleet.triggers(harness.database.url)

    async def is_reported():
        listed = await list_triggers()
        return set_aside() and {name for name, each in listed.items() if each.get("fault")} == {RECURRENCE}

    async def is_cleared():
        listed = await list_triggers()
        return listed and not listed[RECURRENCE].get("fault")

    with harness.fleet.faulty_trigger(RECURRENCE):
        await harness.seen("the trigger to raise", raised, every=0.25)
        await harness.must(
            "faulty triggers that stopped the clock", "a window", _fires_again(harness, SLIDING)
        )
        await harness.must("faulty triggers that were not reported", "its fault", is_reported, every=1)
    for what, condition in (
        ("it to fire", _fires_again(harness, RECURRENCE)),
        ("its fault to go", is_cleared),
    ):
        await harness.must(
            "faulty triggers that did not recover", what, condition, RECOVERY_PATIENCE, every=0.5
        )
    return raised()


def _fires_again(harness, trigger):
    """A condition: the clock trigger has run for a time that is still to come now."""
    now, ran = this_second(), _executed_from_now(harness, trigger)
    return lambda: any(causes_of(each)[0][1] > now for each in ran())


def _executed_from_now(harness, trigger):
    """A function that lists the trigger's executions from now on."""
    executions, before = harness.target.executions, len(harness.target.executions)
    return lambda: [each for each in islice(executions.values(), before, None) if each.trigger == trigger]


@asynccontextmanager
async def long_calls(harness):
    """Keeps start calls open until their leases are live again, so that a wrong takeover repeats one."""

    async def are_leased():
        return not await harness.stored.lapsed_leases("Long")

    with harness.slow_target.holding_calls_of("Long") as held:
        # The replica that stores an event usually starts its run, so the calls are spread over them.
        replicas = harness.fleet.replicas * _LONG_CALLS_EACH
        await asyncio.gather(*(deliver(harness, replica, "Long") for replica in replicas))
        await harness.seen("the long calls to start", lambda: len(held) >= len(replicas))
        yield
        await harness.must("leases that stayed lapsed", "their renewal", are_leased, RECOVERY_PATIENCE)


async def deliver(harness, replica, trigger="Neighbour"):
    """Sends a plain event to one replica, and gives the status."""
    return await harness.sender.deliver(
        harness.sender.files(trigger, 1), partial(post_once, harness, replica)
    )


async def acknowledges(harness, replica):
    return await deliver(harness, replica) == 200


async def post_once(harness, replica, body):
    """Gives the status, or None if Event Grid would have given up."""
    with suppress(TimeoutError):
        return (await asyncio.wait_for(harness.fleet.post(replica, body), ANSWER_WITHIN)).status
