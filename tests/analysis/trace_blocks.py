"""Reads and rewrites the blocks of a profile's trace, as docs/profile.md describes them."""

import ctypes
import sqlite3
from contextlib import closing

TIME, DURATION, SITE = range(3)
ZSTD = ctypes.CDLL("libzstd.so.1")
ZSTD.ZSTD_decompress.restype = ZSTD.ZSTD_compress.restype = ctypes.c_size_t


def convert(function, data, *level):
    room = ctypes.create_string_buffer(1 << 18)
    size = function(room, ctypes.c_size_t(len(room)), data, ctypes.c_size_t(len(data)), *level)
    return room.raw[:size]


def unpack(data, count):
    """A block's columns."""
    numbers, number, shift = [], 0, 0
    for byte in convert(ZSTD.ZSTD_decompress, data):
        number, shift = number | (byte & 127) << shift, shift + 7
        if byte < 128:
            numbers.append(number)
            number, shift = 0, 0
    columns = []
    for start in range(1, len(numbers), count):
        columns.append([])
        value = 0
        for number in numbers[start:start + count]:
            value += (number >> 1) ^ -(number & 1)
            columns[-1].append(value)
    return columns


def pack(columns):
    numbers = [len(columns)]
    for column in columns:
        changes = (value - before for before, value in zip([0, *column], column))
        numbers += ((change << 1) ^ (change >> 63) for change in changes)
    data = bytearray()
    for number in numbers:
        while number >= 128:
            data.append(number & 127 | 128)
            number >>= 7
        data.append(number)
    return convert(ZSTD.ZSTD_compress, bytes(data), 1)


def rewrite(profile, rank, change, host=None):
    """Call `change(columns)` on each block of a rank, and move the rank to `host`."""
    with closing(sqlite3.connect(profile)) as database, database:
        blocks = database.execute(
            "SELECT b.id, samples, data FROM trace_blocks b JOIN threads t ON t.id = thread_id "
            "JOIN processes p ON p.id = process_id WHERE rank = ?", [rank]).fetchall()
        for block, count, data in blocks:
            columns = unpack(data, count)
            change(columns)
            database.execute("UPDATE trace_blocks SET data = ? WHERE id = ?",
                             [pack(columns), block])
        if host:
            database.execute("UPDATE processes SET host = ? WHERE rank = ?", [host, rank])


def skew(profile, rank, clock, host=None):
    """As if the rank's clock had read `clock(t)` at `t` seconds."""
    def change(columns):
        for i, (end, duration) in enumerate(zip(columns[TIME], columns[DURATION])):
            begin, end = (round(1e9 * clock(1e-9 * ns)) for ns in (end - duration, end))
            columns[TIME][i], columns[DURATION][i] = end, end - begin
    rewrite(profile, rank, change, host)
    with closing(sqlite3.connect(profile)) as database, database:
        database.create_function("skewed", 1, lambda ns: round(1e9 * clock(1e-9 * ns)))
        database.execute(
            "UPDATE threads SET start_ns = skewed(start_ns), end_ns = skewed(end_ns) "
            "WHERE process_id IN (SELECT id FROM processes WHERE rank = ?)", [rank])
