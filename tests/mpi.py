"""Builds and launches MPI programs with Debian's two MPIs, on this host alone."""

import shutil

from tests.harness import STALLPROF, TESTS

MPIS = ("openmpi", "mpich")
COMPILERS = {".c": "mpicc", ".f90": "mpif90", ".F90": "mpif90"}
LAUNCHERS = {
    "openmpi": ["mpirun.openmpi", "--oversubscribe", "--allow-run-as-root", "--bind-to", "none"],
    "mpich": ["mpirun.mpich", "-launcher", "fork", "-hosts", "127.0.0.1", "-localhost",
              "127.0.0.1"],
}
LOOPBACK = {
    "OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,vader", "OMPI_MCA_osc": "^ucx",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none", "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_ess_singleton_isolated": "1", "OMPI_MCA_mpi_yield_when_idle": "1",
    "UCX_TLS": "self,posix,sysv", "HWLOC_COMPONENTS": "-gl,-opencl,-pci,-linuxio",
}


def build(case, mpi, name, *flags):
    """Compile tests/programs/NAME for `case`, which is skipped if that MPI is not installed."""
    source = TESTS / "programs" / name
    compiler = f"{COMPILERS[source.suffix]}.{mpi}"
    if shutil.which(compiler) is None:
        case.skipTest(f"{compiler} is not installed")
    return case.build(name, *flags, compiler=compiler, output=f"{source.stem}-{mpi}")


def launcher(mpi, ranks):
    return [*LAUNCHERS[mpi], "-n", str(ranks)]


def run(case, mpi, ranks, *arguments, output="run", quiet=True, env=None, **options):
    """`mpirun stallprof run ARGUMENTS`."""
    return case.execute(*launcher(mpi, ranks), STALLPROF, "run", *(["-q"] if quiet else []), "-o",
                        output, *arguments, env=LOOPBACK | (env or {}), **options)
