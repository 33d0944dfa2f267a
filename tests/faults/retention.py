"""Retention under load. The harness makes some rows a month older, and has every replica prune at once."""

import json
from datetime import UTC, datetime, timedelta

from gridtrigger_emulator.wire import timestamp
from tests.faults.isolation import long_calls, post_once
from tests.faults.waiting import RECOVERY_PATIENCE, seen

_AGE = timedelta(days=30)
_FEWEST, _MOST, _TO_A_REQUEST = 100, 2_500, 100


async def prune(harness, _chance):
    """The finished runs of `Expiring` must go. The open calls of `Long` are made as old, and must stay."""
    stored = harness.stored
    event_ids = await _send_expiring(harness, min(max(harness.options.events // 40, _FEWEST), _MOST))

    async def have_finished():
        runs = await stored.runs(only=["Expiring"])
        return len(runs) >= len(event_ids) and all(run.status == "succeeded" for run in runs)

    async def are_gone():
        return not await stored.runs(only=["Expiring"]) and not await stored.events(only=event_ids)

    # They wait behind whatever backlog the earlier faults have left, and another try would add to it.
    await seen("the runs that are to expire to finish", have_finished, RECOVERY_PATIENCE, every=1)
    async with long_calls(harness):
        await stored.remember("Expiring", event_ids)
        await stored.backdate("Long", _AGE, finished=False)
        await stored.backdate("Expiring", _AGE, finished=True)
        with harness.fleet.pruning():
            await harness.must("expired rows that retention left", "them to go", are_gone, every=0.25)
    return len(event_ids)


async def _send_expiring(harness, count):
    """Past the emulator, which might repeat one after its claim had gone. That would rightly fire again."""
    then = timestamp(datetime.now(UTC) - _AGE)
    made = [(event | {"eventTime": then}, cause) for event, cause in harness.sender.files("Expiring", count)]

    async def post(events):
        async def is_acknowledged():
            return await post_once(harness, harness.fleet.replicas[0], json.dumps(events)) == 200

        await harness.seen("the events that are to expire to be stored", is_acknowledged)

    for first in range(0, count, _TO_A_REQUEST):
        await harness.sender.hand_over(made[first : first + _TO_A_REQUEST], post)
    return {event["id"] for event, _ in made}
