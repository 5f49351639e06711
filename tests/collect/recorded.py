"""Reads a run's recordings as docs/recordings.md describes them, to test them without a profile."""

import ctypes
import json
import struct
from collections import namedtuple

from tests.collect.unpacking import unpacked

PROCESS_START, THREAD_START, MODULE, SAMPLE, LOSS, LAUNCH, STREAM = 2, 3, 5, 6, 10, 12, 1
LOST_SAMPLES, THROTTLED = 1, 3

# `frames` are pairs of a module's path, or None, and an address; the innermost comes first.
Sample = namedtuple("Sample", "pid tid cpu event weight in_kernel access frames complete")


def records(path):
    zstd = ctypes.CDLL("libzstd.so.1")
    data = path.read_bytes()[16:]
    while data:
        stored, size = struct.unpack_from("<II", data)
        chunk = ctypes.create_string_buffer(size)
        zstd.ZSTD_decompress(chunk, ctypes.c_size_t(size), data[16:], ctypes.c_size_t(stored))
        data = data[16 + stored:]
        yield from unpacked(chunk.raw)


class Recorded:
    def __init__(self, directory):
        launch = dict(records(directory / "rank0.launch"))[LAUNCH]
        self.launch = json.loads(launch.rstrip(b"\0"))
        self.events = [event["name"] for event in self.launch["events"]]
        self.notes = " ".join(self.launch["notes"])
        self.samples = []
        self.losses = {}
        for path in sorted(directory.glob("*.rec"), key=lambda path: int(path.suffixes[0][1:])):
            self.read_image(path)

    def read_image(self, path):
        modules, tids, paths = {}, {}, {}
        for kind, body in records(path):
            if kind == STREAM:
                stream, = struct.unpack("<Q", body)
            elif kind == PROCESS_START:
                pid, = struct.unpack_from("<I", body, 8)
            elif kind == THREAD_START:
                tids[stream], = struct.unpack_from("<Q", body, 8)
            elif kind == MODULE:
                number, = struct.unpack_from("<I", body, 8)
                modules[number] = body[88:].rstrip(b"\0").decode(errors="replace")
            elif kind == LOSS:
                cause, _, count = struct.unpack("<IIQ", body)
                self.losses[cause] = self.losses.get(cause, 0) + count
            elif kind == SAMPLE:
                _, weight, cpu, event, flags, kept, added, complete = struct.unpack_from(
                    "<QQIHHHHI", body)
                frames = [(modules.get(frame >> 48), frame % 2**48) for frame in
                          struct.unpack_from(f"<{added}Q", body, len(body) - 8 * added)]
                paths[stream] = frames + (paths[stream][-kept:] if kept else [])
                self.samples.append(Sample(
                    pid, tids[stream], cpu, self.events[event], weight, bool(flags & 1),
                    struct.unpack_from("<3Q", body, 32) if flags & 2 else None, paths[stream],
                    bool(complete)))

    def weights(self, event):
        return [sample.weight for sample in self.samples if sample.event == event]
