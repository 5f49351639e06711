# shellcheck shell=bash disable=SC2034
# The Debian and Ubuntu packages for each job, and the steps that the scripts share. Sourced.

build_packages=(
  cmake g++ libabsl-dev libcapstone-dev libcli11-dev libcurl4-openssl-dev libdeflate-dev libdw-dev
  libelf-dev libfmt-dev libmpich-dev libopen-trace-format2-dev libopenmpi-dev libpapi-dev
  libpfm4-dev libprotozero-dev libsqlite3-dev libtomlplusplus-dev libunwind-dev libxxhash-dev
  libzstd-dev libzydis-dev ninja-build nlohmann-json3-dev zlib1g-dev libhwloc-dev valgrind
)
test_packages=(
  binutils clang gfortran golang-go heaptrack libgmock-dev libgtest-dev libjemalloc-dev
  libomp-dev mpich openmpi-bin openssl otf2-tools procps protobuf-compiler python3 python3-pandas
  python3-selenium sqlite3 strace xz-utils zstd
  dpkg-dev environment-modules file groff-base pkgconf time zsh
)
command -v npm >/dev/null || test_packages+=(npm)
# On AArch64 the machine's own compiler goes by the same name.
if [[ $(uname -m) != aarch64 ]]; then test_packages+=(g++-aarch64-linux-gnu); fi
if grep -qs '^ID=ubuntu' /etc/os-release; then
  test_packages+=(linux-tools-generic) # Its Chromium is a snap, so the browser tests are skipped.
else
  test_packages+=(chromium chromium-driver fonts-dejavu-core linux-perf)
fi
# Debian 13 has no ClickHouse, so its tests are skipped there.
if grep -qs '^VERSION_CODENAME=bookworm' /etc/os-release; then test_packages+=(clickhouse-server); fi
bench_packages=(
  curl hpcc iproute2 lammps libbenchmark-dev libgoogle-perftools4 mopac munge
  slurm-client slurmctld slurmd
)
lint_packages=(clang-format clang-tidy flake8 git libbenchmark-dev mypy shellcheck)
sanitizer_packages=(clang libclang-rt-dev libgmock-dev libgtest-dev llvm python3)
emulated_pmu_packages=(cpio g++-aarch64-linux-gnu qemu-system-arm)

install_missing() {
  local package missing=() as_root=()
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu. Going on; make sure that you have the likes of: $*" >&2
    return
  fi
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)); then as_root=(sudo); fi
  echo "Installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}" >&2
  if ((EUID != 0)) && ! command -v sudo >/dev/null; then
    echo "There is no sudo here. Ask an administrator for those packages, then run this again." >&2
    return 1
  fi
  "${as_root[@]}" apt-get -qq update || echo "Some package lists could not be fetched." >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get -qq -y --no-install-recommends install "${missing[@]}" >&2
}

# Takes further arguments for CMake.
configure() {
  cmake -S . -B build -G Ninja --log-level=WARNING "$@"
}

# With clang, into build/sanitized.
configure_sanitized() {
  CC=clang CXX=clang++ configure -B build/sanitized -DCMAKE_BUILD_TYPE=Checked \
    -DSTALLPROF_SANITIZE=address,undefined,fuzzer-no-link \
    -DCMAKE_CXX_FLAGS="-O1 -gline-tables-only -DNDEBUG" -DCMAKE_C_FLAGS=-O2
}
