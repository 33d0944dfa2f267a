"""The search index: a Bloom filter for each block of 128 deliveries, by which a search skips most blocks.

A background task adds a block's filter once no delivery can join that block. Deliveries beyond the last
filter are always read, so an event can be found as soon as it is committed.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    func,
    literal_column,
    select,
    text,
)

from gridtrigger.store import bloom
from gridtrigger.store.database import Tx
from gridtrigger.store.schema import events, search_blocks
from gridtrigger.store.statements import paged

BLOCK = 128
LAST_SEQ = 1 << 62

_BUILT_AT_ONCE = 32
_FOUND_AT_ONCE = 64
_SHORTEST_SKIP = 8 * BLOCK
"""Reading fewer rows than this takes less time than another query."""
_MOST_TERMS = 24
"""With more terms, testing the filters takes as long as reading the deliveries."""
_BITS_TESTED = 96
_QUICK_TESTS = 4
"""How many of a term's bits SQLite tests roughly first, which rules out most blocks."""
_BLOCK_OF_EVENT = events.c.seq // literal_column(str(BLOCK), BigInteger)
_BYTES_WITH_BIT = [bytes(byte for byte in range(256) if byte >> bit & 1).hex() for bit in range(8)]


class SeqRange(NamedTuple):
    """A range of sequence numbers, with both of its ends."""

    first: int
    last: int


def stored_range(tx: Tx, first: int = 0) -> SeqRange | None:
    """Returns the range of the stored deliveries from `first` on, if there are any.

    Both ends are read in one statement, so that another replica cannot prune between the two reads.
    Each has its own subquery, because SQLite scans the table when one query asks for both `min` and `max`.
    """
    seq = events.c.seq
    ends = (select(end(seq)).where(seq >= first).scalar_subquery() for end in (func.min, func.max))
    ((oldest, newest),) = tx.all(select(*ends))
    return None if oldest is None else SeqRange(oldest, newest)


def unindexed_through(tx: Tx) -> int | None:
    """Returns the newest delivery's sequence number, if a whole block before it has no filter."""
    newest: int = tx.scalar(select(func.max(events.c.seq))) or 0
    return newest if newest + 1 >= _first_unindexed(tx) + BLOCK else None


def extend(tx: Tx, through: int) -> bool:
    """Adds the next filters, and returns whether there were any.

    Every transaction that allocated a sequence number up to `through` must have ended.
    """
    if (unindexed := stored_range(tx, _first_unindexed(tx))) is None:
        return False
    oldest, newest = unindexed
    seq = events.c.seq
    end = min(oldest // BLOCK + _BUILT_AT_ONCE, (min(through, newest) + 1) // BLOCK) * BLOCK
    joined = (func.aggregate_strings(events.c[name], bloom.SEPARATOR) for name in ("path", "id", "type"))
    blocks = select(_BLOCK_OF_EVENT, *joined).where(seq >= oldest, seq < end).group_by(_BLOCK_OF_EVENT)
    rows = [
        (block, bloom.build(paths, ids + bloom.SEPARATOR + types))
        for block, paths, ids, types in sorted(tx.all(blocks))
    ]
    tx.insert_many(search_blocks, ("block", "bits"), rows, "ON CONFLICT DO NOTHING")
    return bool(rows)


def spans(
    tx: Tx, terms: Collection[bloom.Term], first: int = 0, last: int = LAST_SEQ, *, oldest_first: bool = False
) -> Iterator[SeqRange]:
    """Yields, in order, the parts of a range in which a delivery may match one of the terms."""
    if not (0 < len(terms) <= _MOST_TERMS and all(terms)):
        yield SeqRange(first, last)
        return
    unindexed = _first_unindexed(tx)
    tail = [SeqRange(max(first, unindexed), last)] if last >= unindexed else []
    if not oldest_first:
        yield from tail
    for blocks in _blocks(tx, terms, first // BLOCK, min(last, unindexed - 1) // BLOCK, oldest_first):
        found = [SeqRange(max(first, span.first), min(last, span.last)) for span in _joined(blocks)]
        yield from found if oldest_first else reversed(found)
    if oldest_first:
        yield from tail


def reaches(
    tx: Tx, terms: Collection[bloom.Term], first: int = 0, last: int = LAST_SEQ, *, oldest_first: bool = False
) -> Iterator[ColumnElement[bool]]:
    """Yields each of the `spans` as a condition on `events`."""
    return (events.c.seq.between(*span) for span in spans(tx, terms, first, last, oldest_first=oldest_first))


def _first_unindexed(tx: Tx) -> int:
    block: int | None = tx.scalar(select(func.max(search_blocks.c.block)))
    return 0 if block is None else (block + 1) * BLOCK


def _blocks(
    tx: Tx, terms: Collection[bloom.Term], first: int, last: int, oldest_first: bool
) -> Iterator[list[int]]:
    """Yields the blocks whose filter has one of the terms, a page at a time."""
    block = search_blocks.c.block
    has_terms = " OR ".join(_has_term(tx, term) for term in terms)
    wanted, past = select(block).where(block.between(first, last), text(f"({has_terms})")), None
    while page := [row.block for row in tx.all(paged(wanted, block, past, _FOUND_AT_ONCE, oldest_first))]:
        yield page
        if len(page) < _FOUND_AT_ONCE:
            return
        past = page[-1]


def _has_term(tx: Tx, term: bloom.Term) -> str:
    """Spells the test in SQL. It holds only numbers, and is too long to build quickly from expressions."""
    bits = sorted(term)[:_BITS_TESTED]
    if tx.connection.dialect.name != "sqlite":
        return " AND ".join(f"get_bit(bits, {bit}) = 1" for bit in bits)
    # SQLite cannot turn a byte into a number, but can look for it among the bytes that have this bit.
    # That is slow, so a rough test comes first: a byte with a bit set is at least that bit's value.
    # The highest bits rule out the most.
    places = sorted(((bit % 8, f"substr(bits, {bit // 8 + 1}, 1)") for bit in bits), reverse=True)
    quick = [f"{byte} >= x'{1 << place:02x}'" for place, byte in places[:_QUICK_TESTS]]
    return " AND ".join(quick + [f"instr(x'{_BYTES_WITH_BIT[place]}', {byte})" for place, byte in places])


def _joined(blocks: list[int]) -> list[SeqRange]:
    found: list[SeqRange] = []
    for first in sorted(block * BLOCK for block in blocks):
        is_near = found and first - found[-1].last < _SHORTEST_SKIP
        found.append(SeqRange(found.pop().first if is_near else first, first + BLOCK - 1))
    return found
