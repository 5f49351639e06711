"""What the preload library links to, exports and can reach from its signal handler."""

import os
import re
import shlex
import shutil
import sqlite3
import unittest

from tests.harness import BUILD, LIBRARY, ON_X86, STALLPROF, TESTS, Case

OLD_GLIBC = BUILD / "glibc-2.28/x86_64-conda-linux-gnu/sysroot"

# The handler may call through a pointer only here, and only to what is named.
INDIRECT_CALLS = {
    "ReadClock": "the vDSO",
    "CurrentCpu": "the vDSO",
    "AskLoader": "_dl_find_object, which glibc documents as async-signal-safe",
    "TakeSamples": "SampleOnOwnStack, which is followed as a root",
    "SetRealAction": "sigaction, which POSIX lists as async-signal-safe",
    "PassToProgram": "the program's own handler",
    "EnterAddOn": "PAPI, for papi:: events alone, with a C library and a heap of its own",
}


def reachable_exits(listing, roots):
    """Follow calls in a disassembly. Returns the functions reached, those of other libraries that
    they call, and those that call through a pointer."""
    bodies = {}
    for name, body in re.findall(r"^[0-9a-f]+ <(.+)>:\n((?:.+\n)+)", listing, re.M):
        bodies[name] = bodies.get(name, "") + body
    reached = {name for name in bodies if any(root + "(" in name for root in roots)}
    open_names, external, indirect = list(reached), set(), set()
    while open_names:
        name = open_names.pop()
        for line in bodies[name].splitlines():
            if re.search(r"\s(call\s+\*|jmp\s+\*.*%rip|blr\s)", line):
                indirect.add(name)
            elif target := re.search(r"\s(?:call|j\w+|b|bl|b\.\w+)\s+[0-9a-f]+ <(.+)>$", line):
                callee = re.sub(r"\+0x[0-9a-f]+$", "", target[1])
                if callee.endswith("@plt"):
                    external.add(callee)
                elif callee not in reached:
                    reached.add(callee)
                    open_names.append(callee)
    return reached, external, indirect


class Library(Case):
    def disassemble(self, path):
        return self.execute("objdump", "-d", "-C", "--no-show-raw-insn", path).stdout

    def test_handler_reaches_only_async_signal_safe_code(self):
        reached, external, indirect = reachable_exits(self.disassemble(LIBRARY),
                                                      ["OnSignal", "SampleOnOwnStack"])
        for expected in ("FindRules", "AskLoader", "PerfSource::ReadAt"):
            self.assertTrue(any(expected in name for name in reached), expected)
        self.assertEqual(external, set())
        for name in indirect:
            self.assertTrue(any(f"::{allowed}(" in name for allowed in INDIRECT_CALLS), name)

    def test_that_check_sees_a_call_to_malloc(self):
        listing = self.disassemble(self.build("containers.cpp"))
        self.assertIn("malloc@plt", reachable_exits(listing, ["FromPool"])[1])

    def test_links_to_glibc_alone_and_to_nothing_newer_than_2_28(self):
        headers = self.execute("objdump", "-p", LIBRARY).stdout
        for library in re.findall(r"NEEDED\s+(\S+)", headers):
            self.assertRegex(library, r"^(libc\.so|libpthread\.so|ld-linux)")
        self.assertLessEqual(max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers))), 28)

    def test_exports_only_what_it_interposes(self):
        def exports(path):
            listing = self.execute("nm", "-D", "--defined-only", path).stdout
            return {line.split()[-1].partition("@")[0] for line in listing.splitlines()}

        api = ("region_begin", "region_end", "name_data", "value", "pause", "resume")
        interposed = {"__asan_default_options", "ompt_start_tool",
                      *(f"stallprof_{name}" for name in api)}
        for library in ("libc.so.6", "libstdc++.so.6", "libgfortran.so.5", "libgomp.so.1"):
            interposed |= exports(self.execute("g++", f"-print-file-name={library}").stdout.strip())
        self.assertEqual(exports(LIBRARY) - interposed, set())


def check_transparency(case, *names, run_args="", **options):
    """A busy host can starve a thread of ticks, so a profile gets a second try. Harm gets none."""
    def check(names):
        output = case.execute(TESTS / "transparency/check.py", "--stallprof", STALLPROF,
                              "--build-dir", "cases", "--run-args", run_args, *names, status=None,
                              **options)
        print(output.stdout, output.stderr)
        case.assertRegex(output.stdout, r"behaviour ([1-9]\d*)/\1, profile \d+/\1\n$")
        return re.findall(r"^(\w+) .*profile FAIL", output.stdout, re.M)

    if spoiled := check(names):
        case.assertEqual(check(spoiled), [])


class Transparency(Case):
    def test_at_the_defaults_and_with_perf_events_and_a_trace(self):
        check_transparency(self)
        self.need_perf_events()
        check_transparency(self, run_args="-e task-clock@f2000 --trace")


@unittest.skipUnless(ON_X86 and OLD_GLIBC.exists(), "scripts/test.sh fetches it with micromamba")
class OldGlibc(Case):
    def test_cases_hold_on_glibc_2_28(self):
        """A gcc first in PATH builds the cases against that glibc, and for its loader."""
        libraries = OLD_GLIBC / "lib64"
        flags = [shutil.which("gcc"), f"--sysroot={OLD_GLIBC}", f"-B{OLD_GLIBC}/usr/lib64",
                 f"-L{OLD_GLIBC}/usr/lib64", f"-Wl,--disable-new-dtags,-rpath,{libraries}",
                 f"-Wl,--dynamic-linker,{libraries}/ld-2.28.so"]
        compiler = self.directory / "gcc"
        compiler.write_text(f'#!/bin/sh\nexec {shlex.join(flags)} "$@"\n')
        compiler.chmod(0o755)
        cases = ["baseline", "dlopen_churn", "dlopen_same_address", "exec_chain",
                 "fork_malloc_threads", "jit_code", "exit_with_threads", "own_sigurg"]
        check_transparency(self, *cases, env={"PATH": f"{self.directory}:{os.environ['PATH']}"})

        self.stallprof("run", "-o", "run", "cases/baseline")
        database = sqlite3.connect(self.directory / "run/profile.db")
        self.addCleanup(database.close)
        self.assertIn((str(libraries / "libc.so.6"),), database.execute("SELECT path FROM modules"))
