"""Addresses from the registers of real timer samples on AArch64.

QEMU has no caches and no stalls. It interrupts between blocks of translated code, and under
-icount it ends a block wherever the timer is due, so samples fall evenly on all instructions. This
shows that registers are recorded and lead to the right address and bucket under each landing. It
cannot show where a CPU's samples land, or what a share is worth.
"""

import collections
import contextlib
import ctypes
import itertools
import json
import sqlite3

from tests.emulated_pmu.guest import GuestCase

# The bucket of each loop in arm_addressing.c, and the offset of its field.
LOOPS = {"post_index": ("post_index_8", 8), "pre_index": ("pre_index_16", 16),
         "pair": ("pair_32", 32), "negative_index": ("negative_index_48", 48),
         "overwritten_base": ("overwritten_base_64", 64), "page_offset": ("page_offset_72", 72),
         "heap_block": ("make_heap_80", 80), "chase": ("ring", None),
         "vector_offset": ("vector_offset_136", 136), "vector_step": ("vector_step_24", 24),
         "gather": ("gather_40", 40), "arm_addressing@plt": (".got", None),
         "thread_local_counter": ("thread-local", None)}
LANDINGS = ("", "after", "on")


def unpack(data):
    """The columns of a block of samples, as docs/profile.md describes them."""
    zstd = ctypes.CDLL("libzstd.so.1")
    buffer = ctypes.create_string_buffer(1 << 22)
    size = zstd.ZSTD_decompress(buffer, ctypes.c_size_t(len(buffer)), data,
                                ctypes.c_size_t(len(data)))
    numbers, number, shift = [], 0, 0
    for byte in buffer.raw[:size]:
        number, shift = number | (byte & 127) << shift, shift + 7
        if byte < 128:
            numbers.append(number)
            number = shift = 0
    rows = (len(numbers) - 1) // numbers[0]
    return [list(itertools.accumulate(n >> 1 ^ -(n & 1) for n in numbers[at:at + rows]))
            for at in range(1, len(numbers), rows)]


def places_by_function(path):
    """How often each function's samples have each bucket and offset in a record."""
    places: dict = collections.defaultdict(collections.Counter)
    with contextlib.closing(sqlite3.connect(path)) as profile:
        buckets = dict(profile.execute("SELECT id, name || ' ' || ifnull(site, '') FROM buckets"))
        functions = dict(profile.execute(
            "SELECT paths.id, name FROM paths JOIN locations ON locations.id = location_id "
            "JOIN functions ON functions.id = function_id"))
        for data, in profile.execute("SELECT data FROM sample_blocks"):
            for leaf, bucket, flags, _, offset in zip(*unpack(data)[4:9]):
                places[functions[leaf]][buckets[bucket], offset % 256 if flags & 8 else None] += 1
    return places


class Addresses(GuestCase):
    def test_timer_samples_have_the_address_of_their_access(self):
        self.cross_build("arm_addressing.c", "-march=armv8.2-a+sve", "-fno-builtin", "-Wl,-z,now")
        script = "set -e; "
        for landing in LANDINGS:
            event, seconds = ("time@f1000", 0.2) if landing else ("time", 0.7)
            script += (f"STALLPROF_LANDING={landing} stallprof run -q -o run{landing} "
                       f"-e {event} -m none --overhead 50 ./arm_addressing {seconds}; "
                       f"stallprof report run{landing} --view accesses --format json "
                       f">$OUT/accesses{landing}; cp run{landing}/profile.db $OUT/db{landing}; ")
        script += ("rm run/profile.db; touch libcapstone.so.4 libcapstone.so.5; "
                   "export LD_LIBRARY_PATH=$PWD; stallprof doctor --format json >$OUT/doctor; "
                   "stallprof report run --view data --format json >$OUT/undecoded")
        out = self.boot(script, shift=6, cpu="max,sve-max-vq=4,pauth=off")
        for landing in LANDINGS:
            places = places_by_function(out / f"db{landing}")
            for function, (bucket, offset) in LOOPS.items():
                with self.subTest(function, landing=landing):
                    self.check(places[function], bucket, offset)
        self.check_accesses(json.loads((out / "accesses").read_text()))
        self.check_without_capstone(*(json.loads((out / name).read_text())
                                      for name in ("undecoded", "doctor")))

    def check(self, places, bucket, offset):
        placed = {place: count for place, count in places.items()
                  if not place[0].startswith(("<not memory>", "<ambig", "<kernel>", "<no addr"))}
        self.assertGreaterEqual(sum(placed.values()), 2, places)
        # Where the landing is assumed, a sample at a loop's end can be one step past its array.
        strays = sum(count for (name, _), count in placed.items() if bucket not in name)
        self.assertLessEqual(strays, min(sum(placed.values()) // 10, 2), places)
        for _, found in placed:
            self.assertIn(offset, (None, found), places)

    def check_accesses(self, report):
        self.assertIn("assumed to land up to 3 instructions after", " ".join(report["notes"]))
        patterns = {row["name"].split(",")[0]: (row["pattern"], row["stride"])
                    for row in report["rows"]}
        for function in ("post_index", "pre_index", "pair", "heap_block"):
            self.assertEqual(patterns[function], ("strided", 256))
        self.assertEqual(patterns["overwritten_base"], ("strided", -256))
        self.assertEqual(patterns["chase"], ("pointer-chasing", None))

    def check_without_capstone(self, data, doctor):
        self.assertEqual(data["rows"][0]["name"], "<no address>")
        self.assertIn("Install Capstone", " ".join(data["notes"]))
        check, = [row for row in doctor["rows"] if row["name"] == "timer addresses"]
        self.assertEqual(check["status"], "limited")
        self.assertIn("Install Capstone", check["fix"])
