# mypy: disable-error-code="import, misc"
"""The recipe for Spack 1.0 or later. It builds the main branch of the checkout that holds it."""

from pathlib import Path

from spack.package import conflicts, depends_on, license, requires, resource, variant, version
from spack_repo.builtin.build_systems.cmake import CMakePackage


class Stallprof(CMakePackage):
    """A sampling profiler that names the code and the data that a program stalls on."""

    git = Path(__file__).resolve().parents[6].as_uri()

    license("Apache-2.0", when="~valgrind")
    license("Apache-2.0 AND GPL-2.0-or-later", when="+valgrind")

    version("main", branch="main")

    variant("mpi", default=True, description="Count the calls of Open MPI or MPICH")
    variant("papi", default=True, description="Sample papi:: events and the rarer presets")
    variant("otf2", default=True, description="Export traces as OTF2")
    variant("valgrind", default=True, when="target=x86_64:", description="Simulate caches")

    requires("platform=linux")
    conflicts("%gcc@:11", msg="stallprof needs C++20")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("cmake@3.22:", type="build")
    depends_on("cli11@2.1:", type="build")
    depends_on("nlohmann-json", type="build")
    depends_on("tomlplusplus@3:", type="build")
    depends_on("abseil-cpp cxxstd=20")
    depends_on("capstone@4:5")
    depends_on("curl")
    depends_on("elfutils")
    depends_on("fmt@9:")
    depends_on("hwloc@2")
    depends_on("libdeflate")
    depends_on("libpfm4")
    depends_on("libunwind")
    depends_on("sqlite")
    depends_on("xxhash")
    depends_on("zlib-api")
    depends_on("zstd")
    depends_on("zycore-c")
    depends_on("zydis@4")
    depends_on("mpi", when="+mpi", type="build")
    depends_on("otf2@3", when="+otf2")
    depends_on("papi", when="+papi")
    depends_on("valgrind", when="+valgrind", type=("build", "link", "run"))

    # Headers alone, for which Spack has no recipe.
    resource(name="protozero", git="https://github.com/mapbox/protozero.git", tag="v1.7.1",
             placement="protozero")

    def cmake_args(self) -> "list[str]":  # Spack runs on Python 3.6.
        return [
            self.define("STALLPROF_TESTS", False),
            self.define("protozero_INCLUDE_DIR", f"{self.stage.source_path}/protozero/include"),
            self.define_from_variant("STALLPROF_MPI", "mpi"),
            self.define_from_variant("STALLPROF_OTF2", "otf2"),
            self.define_from_variant("STALLPROF_PAPI", "papi"),
            self.define("STALLPROF_VALGRIND", self.spec.satisfies("+valgrind")),
        ]
