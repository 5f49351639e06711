"""A second reader of packed chunks, after the tables in docs/recordings.md."""

import struct

HEADER, FRAME_COUNT, PATH, WEIGHT, FLAGS, ADDRESS, BYTES, FRAME, VALUE, OTHER = range(10)
TIMES, TEXT = 20, 21
SAMPLE, ALLOCATION, RELEASE = 6, 7, 8
WORD = 2**64


def numbers(column):
    number = shift = 0
    for byte in column:
        number, shift = number | (byte & 127) << shift, shift + 7
        if byte < 128:
            yield number
            number = shift = 0


def step(number):
    return -(number + 1) // 2 if number % 2 else number // 2


def place_of(kind, index, words):
    if kind == SAMPLE:
        return ([0, WEIGHT, FLAGS, PATH][index], 1) if index < 4 else (VALUE, (words - index) % 64)
    if kind == ALLOCATION and index < 5 or (kind, index) == (RELEASE, 1):
        return [0, ADDRESS, BYTES, FLAGS, PATH][index], 0
    return OTHER, (11 * kind + index) % 64


def unpacked(packed):
    """Yields the type and body of each record."""
    if packed[0] == 0:
        at = 1
        while at < len(packed):
            kind, length = struct.unpack_from("<II", packed, at)
            yield kind, packed[at + 8:at + length]
            at += length
        return
    columns, at = [], 1 + 4 * 22
    for size in struct.unpack_from("<22I", packed, 1):
        columns.append(packed[at:at + size])
        at += size
    text, count = columns[TEXT], len(list(numbers(columns[2 * HEADER])))
    columns = list(map(numbers, columns))
    known, slots, time = [[] for _ in range(10)], {}, 0

    def take(kind, slot=0):
        code = next(columns[2 * kind])
        if code >= 4:
            slots[kind, slot] = known[kind][code - 4]
        elif code > 0:
            base = [0, slots.get((kind, slot), 0), known[kind][-1] if known[kind] else 0][code - 1]
            slots[kind, slot] = (base + step(next(columns[2 * kind + 1]))) % WORD
            known[kind].append(slots[kind, slot])
        return slots.get((kind, slot), 0)

    for _ in range(count):
        words, kind = divmod(take(HEADER), 2**32)
        if kind in (5, 9, 12, 13, 24):
            yield kind, text[:8 * words]
            text = text[8 * words:]
            continue
        path = {SAMPLE: 3, ALLOCATION: 4}.get(kind)
        frames = next(columns[2 * FRAME_COUNT]) if path else 0
        body = []
        if kind in (3, 4, 6, 7, 8, 17, 27):
            time = (time + step(next(columns[TIMES]))) % WORD
            body.append(time)
        body += [take(*place_of(kind, index, words)) for index in range(len(body), words)]
        if path:
            body[path] ^= frames << 16
        body += [take(FRAME) for _ in range(frames)]
        yield kind, struct.pack(f"<{len(body)}Q", *body)
