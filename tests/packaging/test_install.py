"""What `cmake --install` and CPack deliver, used after it has been moved."""

import json
import os
import pty
import re
import select
import shutil
import signal

from tests import mpi
from tests.harness import BUILD, TESTS, Case

VERSION = re.search(r"VERSION (\S+) LANGUAGES", (TESTS.parent / "CMakeLists.txt").read_text())[1]


class InstalledCase(Case):
    def setUp(self):
        super().setUp()
        self.execute("cmake", "--install", BUILD, "--prefix", self.directory / "first")
        self.prefix = (self.directory / "first").rename(self.directory / "moved")
        self.program = self.prefix / "bin/stallprof"

    def need(self, *programs):
        for program in programs:
            if shutil.which(program) is None:
                self.skipTest(f"{program} is not installed")

    def options_in_help(self, *command):
        return set(re.findall(r"(?:^ +|,)(--[a-z-]+)", self.stallprof(*command, "--help").stdout,
                              re.MULTILINE))

    def commands(self):
        listed = self.stallprof("--help").stdout.split("Subcommands:")[1]
        return re.findall(r"^  ([a-z]+) ", listed, re.MULTILINE)


class MovedPrefix(InstalledCase):
    def test_it_has_every_part_of_the_build_and_uses_its_own(self):
        parts = [{path.relative_to(root) for path in (root / "lib/stallprof").rglob("*")
                  if path.name != "COPYING"} for root in (BUILD, self.prefix)]
        self.assertEqual(*parts)
        self.assertEqual(self.execute(self.program, "--version").stdout, f"stallprof {VERSION}\n")
        preloaded = self.execute(self.program, "run", "-q", "printenv", "LD_PRELOAD").stdout
        self.assertTrue(preloaded.startswith(f"{self.prefix}/lib/stallprof/"), preloaded)

    def test_the_loader_never_looks_in_the_current_directory(self):
        for program in (self.program, BUILD / "bin/stallprof"):
            [paths] = re.findall(r"rpath: \[(.*)\]", self.execute("readelf", "-d", program).stdout)
            for path in paths.split(":"):
                self.assertRegex(path, r"^(/|\$ORIGIN/)")

    def test_cmake_finds_the_api_for_c_and_fortran(self):
        self.need("gfortran")
        (self.directory / "CMakeLists.txt").write_text(f"""
            cmake_minimum_required(VERSION 3.22)
            project(user C Fortran)
            find_package(stallprof 0.1 REQUIRED)
            add_executable(in_c {TESTS}/programs/regions.c)
            target_link_libraries(in_c stallprof::stallprof pthread)
            add_executable(in_fortran ${{stallprof_FORTRAN_SOURCE}} {TESTS}/programs/regions.f90)
            """)
        self.execute("cmake", "-B", "made", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={self.prefix}")
        self.execute("cmake", "--build", "made")
        self.execute(self.program, "run", "-q", "-o", "run", "made/in_c", "faults")
        self.assertIn("inner", self.rows("regions"))

    def test_pkg_config_finds_the_api(self):
        self.need("pkg-config")
        found = {"PKG_CONFIG_PATH": str(self.prefix / "share/pkgconfig")}
        self.build("regions.c", self.execute("pkg-config", "--cflags", "stallprof",
                                             env=found).stdout.strip())
        self.assertEqual(self.execute("pkg-config", "--modversion", "stallprof", env=found).stdout,
                         f"{VERSION}\n")

    def test_the_module_loads_in_place_or_through_a_link(self):
        self.need("modulecmd")
        own = self.prefix / "share/stallprof/modulefiles"
        (self.directory / "site/stallprof").mkdir(parents=True)
        (self.directory / "site/stallprof/1").symlink_to(own / "stallprof" / VERSION)
        for modules in (own, self.directory / "site"):
            found = self.execute("sh", "-c", 'eval "$(modulecmd sh load stallprof)" && '
                                 "command -v stallprof", env={"MODULEPATH": str(modules)})
            self.assertEqual(found.stdout, f"{self.program}\n")


class Manuals(InstalledCase):
    def test_each_command_has_a_page_with_all_its_options(self):
        self.need("groff")
        self.assertGreater(len(self.commands()), 10)
        for command in ["", *self.commands()]:
            page = self.prefix / f"share/man/man1/stallprof{command and '-'}{command}.1"
            shown = self.execute("groff", "-man", "-Tascii", "-P-cbou", "-ww", page)
            self.assertEqual(shown.stderr, "")
            self.assertLessEqual(self.options_in_help(*command.split()),
                                 set(re.findall(r"--[a-z-]+", shown.stdout)))

    def offered_by_bash(self, *words):
        script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _stallprof; ' \
                 'echo "${COMPREPLY[@]}"'
        return set(self.execute(
            "bash", "-c", script, self.prefix / "share/bash-completion/completions/stallprof",
            "stallprof", *words).stdout.split())

    def test_bash_completes_commands_options_and_choices(self):
        self.assertEqual(self.offered_by_bash(""), set(self.commands()))
        for command in self.commands():
            self.assertEqual(self.offered_by_bash(command, "--"), self.options_in_help(command))
        for words, expected in (
                (["report", "--format", ""], {"text", "json", "csv"}),
                (["report", "--view", "=", "shar"], {"sharing"}),
                (["fleet", "top", "--by", "j"], {"job"}),
                (["run", "-e", "time", "@", "f100", "--no"], {"--no-heap"}),
                (["run", "-o", "out", "printen"], {"printenv"}),
                (["run", "./app", "--no"], set())):
            self.assertEqual(self.offered_by_bash(*words), expected, words)

    def test_zsh_completes_them_too(self):
        self.need("zsh")
        (self.directory / ".zshrc").write_text(
            f"fpath=({self.prefix}/share/zsh/site-functions $fpath)\n"
            "autoload compinit; compinit -u -D\nstallprof() { print -r \"got=($*)\" }\n")
        pid, terminal = pty.fork()
        if pid == 0:
            os.execvpe("zsh", ["zsh", "-d"], {"PATH": os.environ["PATH"], "TERM": "xterm",
                                              "ZDOTDIR": str(self.directory)})
        self.addCleanup(os.close, terminal)
        self.addCleanup(os.waitpid, pid, 0)
        self.addCleanup(os.kill, pid, signal.SIGKILL)
        for typed, expected in (("rep\t--view shar\t", "report --view sharing"),
                                ("fle\tto\t--by j\t", "fleet top --by job"),
                                ("run --no\tprinten\t", "run --no-heap printenv")):
            os.write(terminal, f"stallprof {typed}\n".encode())
            shown = ""
            while not re.search(r"got=\(.*\)", shown) and select.select([terminal], [], [], 60)[0]:
                shown += os.read(terminal, 4096).decode(errors="replace")
            self.assertIn(f"got=({expected})", shown)


class Packages(Case):
    def package(self, generator, pattern):
        self.execute("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", generator, "-B",
                     self.directory / "packages")
        [package] = (self.directory / "packages").glob(pattern)
        return package

    def test_the_deb_depends_on_what_it_links_and_loads(self):
        if shutil.which("dpkg-shlibdeps") is None:
            self.skipTest("dpkg-dev is not installed")
        package = self.package("DEB", "stallprof_*.deb")
        needed = {entry.split()[0] for entry in
                  self.execute("dpkg-deb", "-f", package, "Depends").stdout.split(",")}
        self.assertLessEqual({"libc6", "libsqlite3-0", "libzstd1", "libpfm4", "libunwind8"}, needed)
        self.assertEqual([name for name in needed if "mpi" in name], [])
        listed = self.execute("dpkg-deb", "-c", package).stdout
        self.assertIn("./usr/share/man/man1/stallprof-run.1.gz", listed)
        self.assertNotIn("/runtime/", listed)

    def test_the_tarball_brings_its_libraries_and_profiles_mpi(self):
        self.execute("tar", "xf", self.package("TGZ", "*.tar.gz"))
        [unpacked] = self.directory.glob("stallprof-*")
        program = unpacked.rename(self.directory / "moved here") / "bin/stallprof"
        foreign = re.findall(rf"(\S+)\.so\S* => (?!{self.directory})",
                             self.execute("ldd", program).stdout)
        self.assertLessEqual(set(foreign), {"libc", "libm", "libgcc_s", "libstdc++", "libasan",
                                            "libubsan"})
        job = mpi.build(self, "openmpi", "../faults/tiny_messages.c")
        self.execute(*mpi.launcher("openmpi", 2), program, "run", "-q", "-o", "run", job,
                     env=mpi.LOOPBACK)
        calls = json.loads(
            self.execute(program, "report", "run", "--view", "mpi", "--format", "json").stdout)
        self.assertIn("MPI_Init", [row["call"] for row in calls["rows"]])
        self.assertIn("<html", self.execute(program, "view", "run", "-o", "-").stdout)
