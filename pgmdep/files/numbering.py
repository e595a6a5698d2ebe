"""Numbering the ids of an edge list, which is most of the time that a large one takes to read.

A hash table of a million ids waits for memory at every look-up. NumPy's gathers keep many look-ups under way at
once, so ids are turned into slots of a plain array wherever that can be done.
"""

from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from pgmdep.files.ids import plain_integers, text_buffers
from pgmdep.support.parallel import blocks, on_cores
from pgmdep.support.types import Ints

# Integers are their own slots if their range is at most this many times the number of ends.
_MAX_SLOTS_PER_END = 2
_IDS_PER_BLOCK = 2**17
# Text is compared as rows of 8-byte words, all as long as the longest id. One long id must not widen all rows.
_MAX_ID_BYTES = 64
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # Knuth's multiplier

type Words = NDArray[np.uint64]


def number_ends(source: pa.ChunkedArray, target: pa.ChunkedArray) -> tuple[pd.Index, Ints]:
    """The distinct ids of an edge list, and its ends as positions among them, shape (2, edges).

    Integers within a narrow range are sorted. Other ids come in the order of their first mentions.
    """
    if len(source) == 0:
        return pd.Index([], np.int64), np.zeros((2, 0), np.int32)
    if source.type != target.type or not pa.types.is_integer(source.type):
        source = source.cast(pa.string())
        target = target.cast(pa.string())
    chunks = [chunk for chunk in source.chunks + target.chunks if len(chunk)]
    stops = np.cumsum([len(chunk) for chunk in chunks])
    parts = [slice(stop - len(chunk), stop) for chunk, stop in zip(chunks, stops.tolist())]
    numbers = on_cores(_integers, chunks, parts[-1].stop)
    if all(values is not None for values in numbers):
        ids, ends = _number_integers(numbers, parts)
    else:
        ids, ends = _number_text(chunks, parts)
    return ids, ends.reshape(2, -1).astype(np.int32, copy=False)


def look_up(table: Ints, positions: Ints) -> Ints:
    """`table[positions]` as int32, on all cores. Positions in int32 are overwritten, which spares their memory."""
    table = table.astype(np.int32, copy=False)
    flat = positions.astype(np.int32, copy=False).reshape(-1)

    def replace(part: slice) -> None:
        flat[part] = table.take(flat[part])

    on_cores(replace, blocks(len(flat), _IDS_PER_BLOCK), len(flat))
    return flat.reshape(positions.shape)


def _integers(chunk: pa.Array) -> Ints | None:
    return plain_integers(chunk) if pa.types.is_string(chunk.type) else chunk.cast(pa.int64()).to_numpy()


def _number_integers(numbers: list[Any], parts: list[slice]) -> tuple[pd.Index, Ints]:
    size = parts[-1].stop
    low = min(int(values.min()) for values in numbers)
    high = max(int(values.max()) for values in numbers)
    if high - low > _MAX_SLOTS_PER_END * size:
        ends, ids = pd.factorize(np.concatenate(numbers))
        return pd.Index(ids), ends
    slots = np.empty(size, np.int32)
    is_used = np.zeros(high - low + 1, bool)

    def mark(chunk: int) -> None:
        own = numbers[chunk] - low
        is_used[own] = True
        slots[parts[chunk]] = own

    on_cores(mark, range(len(parts)), size)
    ids = pd.Index(np.flatnonzero(is_used) + low)
    return ids, slots if is_used.all() else look_up(np.cumsum(is_used, dtype=np.int32) - 1, slots)


def _number_text(chunks: list[pa.Array], parts: list[slice]) -> tuple[pd.Index, Ints]:
    """Each slot belongs to the first id that hashes to it. The few cells that hold another are left to Arrow."""
    size = parts[-1].stop
    longest = max(int(np.diff(text_buffers(chunk)[0]).max()) for chunk in chunks)
    if size < _IDS_PER_BLOCK or not 0 < longest <= _MAX_ID_BYTES:
        encoded = pa.chunked_array(chunks).cast(pa.large_string()).combine_chunks().dictionary_encode()
        return pd.Index(encoded.dictionary.to_pandas()), encoded.indices.to_numpy().copy()
    bits = size.bit_length() - 1
    ends = np.empty(size, np.int32)

    def hash_chunk(chunk: int) -> None:
        ends[parts[chunk]] = _hashes(_words(chunks[chunk], longest)) >> np.uint64(64 - bits)

    on_cores(hash_chunk, range(len(chunks)), size)
    table = np.full(2**bits, size, np.int32)
    for part in parts:
        np.minimum.at(table, ends[part], np.arange(part.start, part.stop, dtype=np.int32))
    firsts = np.sort(table[table < size])
    owners = _take(chunks, parts, firsts)
    owners_words = _words(owners, longest)
    table[ends[firsts]] = np.arange(len(firsts))

    def strangers_in(chunk: int) -> Ints:
        part = parts[chunk]
        ends[part] = table.take(ends[part])
        differences = _words(chunks[chunk], longest) ^ owners_words.take(ends[part], axis=0)
        return part.start + np.flatnonzero(reduce(np.bitwise_or, differences.T) != 0)

    strangers = np.concatenate(on_cores(strangers_in, range(len(chunks)), size))
    others = _take(chunks, parts, strangers).dictionary_encode()
    numbers = others.indices.to_numpy()
    ends[strangers] = len(owners) + numbers
    # Arrow numbers ids in the order of their first mentions, so the running maximum rises at each.
    is_first = np.diff(np.maximum.accumulate(numbers), prepend=-1) > 0
    order = np.argsort(np.concatenate([firsts, strangers[is_first]]), kind="stable")
    ids = pa.concat_arrays([owners, others.dictionary]).take(order)
    position = np.empty(len(order), np.int32)
    position[order] = np.arange(len(order))
    return pd.Index(ids.to_pandas()), look_up(position, ends)


def _take(chunks: list[pa.Array], parts: list[slice], places: Ints) -> pa.Array:
    """The cells at some places in order. Arrow's own `take` would first copy all the chunks into one."""
    by_chunk = np.split(places, np.searchsorted(places, [part.stop for part in parts[:-1]]))
    return pa.concat_arrays(
        [chunk.take(own - part.start) for chunk, part, own in zip(chunks, parts, by_chunk)]
    )


def _words(cells: pa.Array, longest: int) -> Words:
    """Each cell's bytes, padded with zeros to whole words, shape (cells, words)."""
    width = -(-longest // 8) * 8
    offsets, text = text_buffers(cells)
    padded = np.append(text[: offsets[-1]], np.zeros(width, np.uint8))
    windows = np.ndarray(len(padded) - width + 1, f"V{width}", padded, strides=(1,))
    words = windows[offsets[:-1]].view(np.uint64).reshape(len(cells), -1)
    mask_by_length = (np.tri(width + 1, width, -1, np.uint8) * np.uint8(255)).view(np.uint64)
    words &= mask_by_length.take(np.diff(offsets), axis=0)
    return words


def _hashes(words: Words) -> Words:
    """64 bits for each row, of which the highest are well mixed."""
    hashes = np.zeros(len(words), np.uint64)
    for column in words.T:
        hashes ^= column
        hashes *= _GOLDEN_RATIO
        hashes ^= hashes >> np.uint64(32)
    hashes *= _GOLDEN_RATIO
    return hashes
