"""The queries and the delivery, on the embedded store and on a real ClickHouse of two shards."""

import contextlib
import http.server
import json
import re
import shutil
import socket
import sqlite3
import ssl
import subprocess
import tempfile
import threading
import time
import unittest
import urllib.error
import urllib.request

from tests.fleet.node import AgentCase, FleetCase
from tests.harness import TESTS

DAY = 86400
MIDNIGHT = int(time.time()) // DAY * DAY
ODD_NAME = "f'); DROP TABLE minutes; --\\\t\"<é>"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
QUESTIONS = [["jobs"], *(["top", "--by", by] for by in "function binary job user host".split())]


class Shards:
    def __init__(self):
        if shutil.which("clickhouse-server", path="/usr/sbin:/usr/bin") is None:
            raise unittest.SkipTest("clickhouse-server is not installed")
        self.directory = tempfile.mkdtemp(prefix="stallprof-test-")
        self.port = next(port for port in range(18120, 19000, 3) if self.is_free(port))
        self.url = f"http://127.0.0.1:{self.port}"
        self.run("start")

    @staticmethod
    def is_free(port):
        with contextlib.ExitStack() as stack, contextlib.suppress(OSError):
            for own in range(port, port + 3):
                stack.enter_context(socket.socket()).bind(("127.0.0.1", own))
            return True

    def run(self, verb):
        subprocess.run([TESTS.parent / "packaging/two-shards.sh", verb, self.directory,
                        str(self.port)], check=True, stdout=subprocess.DEVNULL)

    def remove(self):
        self.run("stop")
        shutil.rmtree(self.directory)

    def ask(self, sql, shard=1):
        url = f"http://127.0.0.{shard}:{self.port}/?insert_distributed_sync=1"
        with DIRECT.open(url, sql.encode()) as reply:
            return reply.read().decode()


class Relay(http.server.ThreadingHTTPServer):
    """Before the first shard, it can lose or pad replies, ask for a password, or speak TLS."""

    replies_to_lose = 0
    authorisation = None
    padding = b""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            code, answer = 401, b"Wrong password: hunter2"
            try:
                if self.headers["Authorization"] == self.server.authorisation:
                    with DIRECT.open(self.server.target + self.path, body) as reply:
                        code, answer = 200, reply.read()
            except urllib.error.HTTPError as error:
                code, answer = error.code, error.read()
            except OSError:
                return
            is_inserted = code == 200 and body.startswith(b"INSERT INTO minutes")
            if is_inserted and self.server.replies_to_lose:
                self.server.replies_to_lose -= 1
                return
            answer += self.server.padding
            self.send_response(code)
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

        def log_message(self, *_):
            pass

    def __init__(self, case, target, certificate=None):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.target = target
        self.url = f"http{'s' if certificate else ''}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, daemon=True).start()
        case.addCleanup(self.server_close)
        case.addCleanup(self.shutdown)


def minute(start, host, job, seconds, **others):
    """A synthetic row: three quarters of its time in function 2, and the rest in 3."""
    us = int(seconds * 1e6)
    parts = [3 * us // 4, us // 4]
    batch = hash((start, host)) % 10**15 + 1
    return {"time": start, "host": host, "job": job, "user": "ada", "binary": "app", "batch": batch,
            "first_time": start, "last_time": start + 59, "samples": int(19 * seconds),
            "cpu_us": us, "kernel_us": 0, "mpi_us": 0, "cores": 4, "nodes": 0, "workers": 4,
            "work_us": us, "most_work_us": us // 4, "cycles": 0, "instructions": 0, "flips": 0,
            "flips_us": 0, "stack_hashes": [12, 13], "stack_us": parts, "function_hashes": [2, 3],
            "function_us": parts, "batches": [batch]} | others


def synthetic_tables(start):
    """Two minutes of five jobs, each with one trait."""
    minutes = []
    for at in (start, start + 60):
        minutes += [minute(at, f"n{i}", "good", 240, cycles=2e9, instructions=3e9, flips=6e9,
                           flips_us=120_000_000, mpi_us=24_000_000, kernel_us=12_000_000)
                    for i in range(4)]
        minutes += [minute(at, "n4", "idle", 60), minute(at, "n5", "one node of two", 240, nodes=2),
                    minute(at, "n6", "uneven", 240, work_us=120_000_000)]
        minutes += [minute(at, f"m{i}", "outlier", 240, cycles=2e9,
                           instructions=1e9 if i == 2 else 3e9 + 1e7 * i) for i in range(5)]
    seen = int(time.time())
    return {"minutes": minutes,
            "stacks": [{"hash": 10 + leaf, "frames": [1, leaf], "seen": seen} for leaf in (2, 3)] +
                      [{"hash": 99, "frames": [1], "seen": seen - 500 * DAY}],
            "functions": [{"hash": number, "name": name, "module": "app", "seen": seen}
                          for number, name in enumerate(["main", "solve", ODD_NAME], 1)]}


class BothStoresCase(AgentCase):
    @classmethod
    def setUpClass(cls):
        cls.shards = Shards()
        cls.addClassCleanup(cls.shards.remove)

    def setUp(self):
        super().setUp()
        self.database = self.id().rpartition(".")[2][:40]
        self.url = f"{self.shards.url}/{self.database}"
        self.stores = ["store", self.url]
        self.pass_by(roll_up_after="3650d", drop_after="3650d")

    def pass_by(self, until=lambda: True, **values):
        """Run an agent that sees nothing, for its tables and its upkeep."""
        self.start_agent(store=self.stores, **values)
        self.wait_until(until)
        self.stop_agent()

    def count(self, table):
        with contextlib.closing(sqlite3.connect(self.directory / "store/fleet.db")) as database:
            return [database.execute(f"SELECT count(*) FROM {table}").fetchone()[0],
                    int(self.shards.ask(f"SELECT count() FROM {self.database}.{table}"))]

    def answers(self, *filters):
        """Those of the embedded store, once ClickHouse has given the same."""
        own, clustered = ([self.fleet(*question, *filters, store=store) for question in QUESTIONS]
                          for store in self.stores)
        self.assertEqual(clustered, own)
        return own

    def insert(self, tables):
        with contextlib.closing(sqlite3.connect(self.directory / "store/fleet.db")) as database:
            for table, rows in tables.items():
                database.executemany(
                    f"INSERT OR REPLACE INTO {table} VALUES ({','.join('?' * len(rows[0]))})",
                    [[json.dumps(v) if isinstance(v, list) else v for v in row.values()]
                     for row in rows])
                self.shards.ask(f"INSERT INTO {self.database}.{table} FORMAT JSONEachRow\n" +
                                "\n".join(map(json.dumps, rows)))
            database.commit()


class Cluster(BothStoresCase):
    def test_synthetic_jobs_get_their_figures_and_flags(self):
        tables = synthetic_tables(MIDNIGHT - 7200)
        self.insert(tables)
        self.insert(tables)  # As after a lost reply.
        jobs, functions, *_, hosts = self.answers()
        self.assertEqual({name: job["flags"] for name, job in jobs.items()},
                         {"good": None, "idle": "idle_cores", "one node of two": "idle_cores",
                          "uneven": "imbalance", "outlier": "outlying_nodes"})
        self.assertEqual(jobs["outlier"]["outlying_nodes"], "m2")
        self.assertEqual(jobs["uneven"]["imbalance"], 0.5)
        for key, value in {"cpu_seconds": 1920, "utilisation": 1, "mpi_share": 0.1, "ipc": 1.5,
                           "kernel_share": 0.05, "mflips": 800, "nodes": 4, "cores": 16}.items():
            self.assertAlmostEqual(jobs["good"][key], value, msg=key)
        self.assertEqual({name: row["share"] for name, row in functions.items()},
                         {"solve": 0.75, ODD_NAME: 0.25})
        self.assertEqual(len(hosts), 12)
        for shard in (1, 2):
            self.assertNotEqual(
                self.shards.ask(f"SELECT count() FROM {self.database}.minutes_local", shard), "0\n")
        self.assertEqual(set(self.answers("--host", "n[0-5]", "--job", "*o*")[0]),
                         {"good", "one node of two"})
        first = self.answers("--until", f"@{MIDNIGHT - 7140}")[0]
        self.assertEqual(first["good"]["cpu_seconds"], 960)
        self.assertEqual(self.answers("--from", "5m")[0], {})
        for number, store in enumerate(self.stores):
            self.stallprof("fleet", "profile", "--store", store, "--function", ODD_NAME,
                           "-o", number)
            on_one_host = self.rows("functions", "--host", "n4", profile=number)
            self.assertEqual(on_one_host[ODD_NAME]["weight"], 30)
            misspelt = self.stallprof("fleet", "top", "--store", store, "--job", "god", status=1)
            self.assertIn("good", misspelt.stderr)

    def test_old_minutes_become_hours_with_the_same_totals_and_then_go(self):
        for days in (1, 9, 450):
            self.insert(synthetic_tables(MIDNIGHT - days * DAY + 600))
        kept = self.answers("--from", "30d")
        self.pass_by(lambda: self.count("stacks WHERE hash = 99") == [0, 0])
        self.assertEqual(self.count("minutes"), [24, 24])
        self.assertEqual(self.count("hours"), [12, 12])
        self.assertEqual(self.answers("--from", "500d"), kept)

    def test_totals_agree_after_an_outage_a_lost_reply_and_a_kill(self):
        relay = Relay(self, self.shards.url)
        relay.replies_to_lose = 1
        stores = ["store", f"{relay.url}/{self.database}"]
        self.shards.ask("SYSTEM STOP MERGES")
        self.shards.ask("SYSTEM STOP MERGES", shard=2)
        self.start_agent(store=stores)
        job = self.start_job(self.build("three_parts.c"), "100", SLURM_JOB_ID="1")
        self.wait_until(lambda: self.health()['delivered_batches_total{store="1"}'] >= 2)
        self.assertEqual(relay.replies_to_lose, 0)
        self.assertNotEqual(self.shards.ask(
            f"SELECT count() FROM (SELECT batch FROM {self.database}.minutes "
            "GROUP BY batch, time, job, binary HAVING count() > 1)"), "0\n")
        self.shards.run("stop")
        self.wait_until(lambda: self.health()["spool_batches"] >= 2)
        self.agent.kill()
        self.agent.wait()
        self.start_agent(store=stores)
        self.shards.run("start")
        job.kill()
        self.stop_agent()
        self.assertEqual(self.health()["spool_batches"], 0)
        jobs, functions, *_ = self.answers()
        self.assertGreater(jobs["1"]["cpu_seconds"], 2)
        self.assertEqual(next(iter(functions)), "solve")

    def test_a_shard_that_was_wiped_gets_its_tables_again(self):
        self.shards.ask(f"DROP DATABASE {self.database}", shard=2)
        self.pass_by()
        self.insert(synthetic_tables(MIDNIGHT - 7200))
        self.assertEqual(self.answers()[0]["good"]["cpu_seconds"], 1920)

    def test_a_reply_beyond_the_agents_memory_is_refused_and_then_it_goes_on(self):
        relay = Relay(self, self.shards.url)
        relay.padding = b"\n" * 11_000_000
        self.start_agent(store=f"{relay.url}/{self.database}", memory_mb=100)
        self.cpu_seconds(self.start_job("sh", "-c", "seq 3000000 | gzip"))
        self.wait_until(lambda: "its reply is over 10 MB" in self.log.read_text())
        relay.padding = b""
        self.wait_until(lambda: self.count("minutes")[1] > 0)
        self.stop_agent()

    def test_certificates_are_verified_and_passwords_stay_out_of_messages(self):
        self.execute("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj",
                     "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1",
                     "-keyout", "both.pem", "-out", "ca.pem")
        with (self.directory / "both.pem").open("a") as both:
            both.write((self.directory / "ca.pem").read_text())
        relay = Relay(self, self.shards.url, self.directory / "both.pem")
        relay.authorisation = "Basic bWU6cmlnaHQ="  # me:right
        (self.directory / "secret").touch(0o600)

        def ask(password, status, **values):
            (self.directory / "secret").write_text(f"me:{password}\r\n")
            self.settings(store=f"{relay.url}/{self.database}", credentials_file="secret", **values)
            return self.stallprof("fleet", "top", "--config", "agent.toml", status=status).stderr

        self.assertIn("ca_file", ask("right", 1))
        refusal = ask("hunter2", 1, ca_file="ca.pem")
        self.assertIn("credentials_file", refusal)
        self.assertNotIn("hunter2", refusal)
        ask("right", 0, ca_file="ca.pem")


class StoredFleet(FleetCase):
    def setUp(self):
        super().setUp()
        shutil.copytree(TESTS / "fleet/formats/1", self.directory / "store")

    def test_schema_1_still_opens_and_is_documented(self):
        """The sample is `three_parts.c 3` as job 7."""
        self.assertAlmostEqual(self.fleet("top", "--job", "7")["solve"]["cpu_seconds"], 0.9,
                               delta=0.15)
        manual = (TESTS.parent / "docs/fleet-store.md").read_text()
        with contextlib.closing(sqlite3.connect(self.directory / "store/fleet.db")) as database:
            for column, in database.execute("SELECT c.name FROM sqlite_master t, "
                                            "pragma_table_info(t.name) c WHERE t.type = 'table'"):
                self.assertIn(f"`{column}`", manual)
            query = re.search(r"```sql\n(.*?)```", manual, re.DOTALL)[1]
            self.assertEqual(database.execute(query).fetchone()[0], "root")
            database.execute("INSERT INTO marks VALUES ('schema', 99)")
            database.commit()
        self.assertIn("schema 99",
                      self.stallprof("fleet", "jobs", "--store", "store", status=1).stderr)

    def test_times_are_ages_or_dates(self):
        for moment, has_rows in [("2001-02-03", True), ("2001-02-03 04:05", True), ("now", False),
                                 ("2001-02-03T04:05:06+01:00", True)]:
            self.assertEqual(bool(self.fleet("top", "--from", moment, "--until", "2100-01-01")),
                             has_rows)
        for arguments in (["--from", "soon"], ["--from", "1h", "--until", "2h"], ["--rank", "1"]):
            self.stallprof("fleet", "top", "--store", "store", *arguments, status=2)
