"""Finds the failures, waiting runs and missed events that may need a person."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import case, func, select

from gridtrigger.decisions.binding import RunOrigin
from gridtrigger.decisions.states import RunStatus, WindowStatus
from gridtrigger.matching.outcomes import Outcome
from gridtrigger.store import bloom
from gridtrigger.store.database import Tx
from gridtrigger.store.rows import EventRow, RunRow
from gridtrigger.store.schema import changes, events, payloads, runs, windows
from gridtrigger.store.statements import equals_literal, paged
from gridtrigger.store.tables import search_index
from gridtrigger.store.tables.resolutions import UNRESOLVED
from gridtrigger.store.tables.runs import WITH_TRIGGER

_FAILED = equals_literal(runs.c.status, RunStatus.FAILED)


class Failures(NamedTuple):
    """One trigger's unresolved failures with one kind of cause."""

    trigger_id: int
    origin: RunOrigin
    runs: int
    since: datetime
    latest_seq: int


class Waiting(NamedTuple):
    """One trigger's pending runs on one target."""

    target: str
    trigger_id: int
    runs: int
    since: datetime
    """When the longest wait began. A retry's wait begins when it is due, so this may lie ahead."""


class FileRun(NamedTuple):
    """A finished run, with the delivery that caused it."""

    id: str
    finished_at: datetime
    trigger_id: int
    pipeline: str
    position: int
    path: str
    event_seq: int


def latest_change(tx: Tx) -> int:
    """Returns a number that grows whenever a person changes something."""
    return int(tx.scalar(select(func.max(changes.c.seq))) or 0)


def stored_events(tx: Tx) -> int:
    """Estimates the number of stored events from the ends of their index."""
    stored = search_index.stored_range(tx)
    return stored.last - stored.first if stored else 0


def failed_runs(tx: Tx) -> int:
    return int(tx.scalar(select(func.count()).where(_FAILED)))


def unresolved_failures(tx: Tx) -> list[Failures]:
    # The limit keeps SQLite on the index of failed runs, which grouping would otherwise tempt it from.
    columns = runs.c.trigger_id, runs.c.origin, runs.c.finished_at, runs.c.seq
    each = select(*columns).where(UNRESOLVED).order_by(runs.c.seq).limit(2**62).subquery().c
    counted = select(
        each.trigger_id, each.origin, func.count(), func.min(each.finished_at), func.max(each.seq)
    )
    return tx.rows(Failures, counted.group_by(each.trigger_id, each.origin))


def run_by_seq(tx: Tx, seq: int) -> RunRow | None:
    return tx.row(RunRow, WITH_TRIGGER.where(runs.c.seq == seq))


def windows_with_failed_runs(tx: Tx) -> dict[int, int]:
    """Counts, by trigger, the failed windows whose run failed. The others timed out or never started."""
    counted = select(windows.c.trigger_id, func.count()).join_from(
        windows, runs, runs.c.id == windows.c.run_id
    )
    counted = counted.where(equals_literal(windows.c.status, WindowStatus.FAILED), _FAILED)
    return {row[0]: row[1] for row in tx.all(counted.group_by(windows.c.trigger_id))}


def waiting_runs(tx: Tx) -> list[Waiting]:
    first_queued = func.min(case((runs.c.due_at.is_(None), runs.c.seq)))  # It waits for its turn.
    counted = select(runs.c.target, runs.c.trigger_id, func.count(), func.min(runs.c.due_at), first_queued)
    counted = counted.where(equals_literal(runs.c.status, RunStatus.PENDING))
    found = []
    for target, trigger_id, count, due_at, seq in tx.all(counted.group_by(runs.c.target, runs.c.trigger_id)):
        queued_at = seq and tx.scalar(select(runs.c.created_at).where(runs.c.seq == seq))
        found.append(
            Waiting(target, trigger_id, count, min(filter(None, (due_at, queued_at)), default=tx.now))
        )
    return found


def error_of_deferred_run(
    tx: Tx, target: str, trigger_ids: Collection[int], due_after: datetime
) -> str | None:
    """Returns the error of a pending run whose calls used up no attempt. Such a run can wait for ever."""
    found = select(runs.c.error).where(
        equals_literal(runs.c.status, RunStatus.PENDING),
        runs.c.target == target,
        runs.c.trigger_id.in_(trigger_ids),
        runs.c.due_at > due_after,
        runs.c.attempts == 0,
        runs.c.error.is_not(None),
    )
    error: str | None = tx.scalar(found.limit(1)) if trigger_ids else None
    return error


def first_seq_since(tx: Tx, since: datetime) -> int | None:
    first = select(events.c.seq).where(events.c.received_at >= since).order_by(events.c.received_at)
    seq: int | None = tx.scalar(first.limit(1))
    return seq


def stopped_verdicts(tx: Tx, from_seq: int) -> list[tuple[str, int, int]]:
    """Returns each stored list of verdicts that has a `stopped`, with its first and last delivery."""
    found = select(events.c.detail, func.min(events.c.seq), func.max(events.c.seq)).where(
        events.c.seq >= from_seq,
        events.c.detail.contains(f":{Outcome.STOPPED}"),
        events.c.outcome != str(Outcome.REJECTED),
    )
    return [(row[0], row[1], row[2]) for row in tx.all(found.group_by(events.c.detail))]


def with_verdicts(tx: Tx, details: Collection[str], first: int, last: int, limit: int) -> list[EventRow]:
    """Returns the newest deliveries in a range of sequence numbers that have one of these verdict lists."""
    wanted = select(events).where(events.c.seq.between(first, last), events.c.detail.in_(details))
    chosen = paged(wanted, events.c.seq, None, limit).subquery()
    found = select(chosen, payloads.c.raw).join(payloads, payloads.c.seq == chosen.c.seq)
    return tx.rows(EventRow, found.order_by(chosen.c.seq.desc()))


_OF_EVENTS = (
    select(runs.c.id, runs.c.finished_at, runs.c.trigger_id, runs.c.pipeline, runs.c.position)
    .add_columns(events.c.path, events.c.seq)
    .join_from(runs, events, events.c.seq == runs.c.origin_id)
    .where(runs.c.origin == RunOrigin.EVENT)
)


def unresolved_file_runs(tx: Tx, limit: int) -> list[FileRun]:
    """Returns the newest unresolved failures that one event caused."""
    return tx.rows(FileRun, _OF_EVENTS.where(UNRESOLVED).order_by(runs.c.seq.desc()).limit(limit))


def succeeded_on_paths(tx: Tx, paths: Collection[str]) -> list[FileRun]:
    """Returns the runs that succeeded for these paths."""
    on_paths = select(events.c.seq).where(events.c.path.in_(paths)).correlate(None)
    succeeded = _OF_EVENTS.where(runs.c.status == RunStatus.SUCCEEDED)
    return [
        run
        for reach in search_index.reaches(tx, [*map(bloom.in_path, paths)], oldest_first=True)
        for run in tx.rows(FileRun, succeeded.where(runs.c.origin_id.in_(on_paths.where(reach))))
    ]
