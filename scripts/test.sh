#!/usr/bin/env bash
# Installs what is missing, builds, and runs the given suites in turn.
#
#   native         unit and end-to-end tests on this machine (the default)
#   emulated-pmu   an AArch64 build, in a guest whose PMU is emulated (Debian only)
#   lint           formatters, linters and type checks
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/packages.sh
source scripts/packages.sh

# Usage: fetch_from_conda NAME PACKAGE...
# Into build/NAME, if there is micromamba. The callers do without it if there is not.
fetch_from_conda() {
  local name=$1
  shift
  [[ $(uname -m) == x86_64 && ! -d build/$name ]] && command -v micromamba >/dev/null || return 0
  echo "Fetching $* from conda-forge into build/$name." >&2
  micromamba create -q -y -p "$PWD/build/$name" -c conda-forge "$@" || rm -rf "build/$name"
}

(($# > 0)) || set -- native
# The linters take only the CPU time that the other suites leave, and report after them.
linter=
if [[ " $* " == *" lint "* ]]; then
  install_missing "${build_packages[@]}" "${test_packages[@]}" "${lint_packages[@]}"
  configure -B build/lint -DSTALLPROF_WERROR=ON -DSTALLPROF_BATCH=0
  # It passes over system headers, and so takes less than half as long as Debian's.
  fetch_from_conda clang-tidy-22 clang-tools=22.1.0 clang-22=22.1.0
  (($# > 1)) || exec scripts/lint.sh
  set -m # A process group of its own, to end it by.
  chrt --idle 0 true 2>/dev/null && idly=(chrt --idle 0) || idly=(nice -n 19)
  "${idly[@]}" scripts/lint.sh >build/lint/output 2>&1 </dev/null &
  linter=$!
  set +m
  trap 'kill -- "-$linter" 2>/dev/null || true' EXIT
fi

for suite in "$@"; do
  case $suite in
    native)
      install_missing "${build_packages[@]}" "${test_packages[@]}"
      configure -DSTALLPROF_WERROR=ON
      cmake --build build
      # Debian has no older glibc to offer. Without this one, the test that needs it is skipped.
      fetch_from_conda glibc-2.28 sysroot_linux-64=2.28
      ctest --test-dir build --output-on-failure --no-tests=error
      ;;
    emulated-pmu)
      install_missing cmake ninja-build python3 "${emulated_pmu_packages[@]}"
      tests/emulated_pmu/build.sh build/aarch64
      # A guest's time follows its instructions, so two can run side by side.
      printf 'tests.emulated_pmu.%s\n' guest counters doctor papi addresses |
        STALLPROF_GUEST=$PWD/build/aarch64 xargs -n 1 -P 2 python3 -B -m unittest -v
      ;;
    lint) ;;
    *)
      echo "test.sh: no suite is called $suite. Choose native, emulated-pmu or lint." >&2
      exit 2
      ;;
  esac
done

if [[ -n $linter ]]; then
  status=0
  wait "$linter" || status=$?
  cat build/lint/output
  exit "$status"
fi
