#!/usr/bin/env bash
# Installs what is missing, builds, and runs the given suites in turn.
#
#   native         unit and end-to-end tests on this machine (the default)
#   emulated-pmu   an AArch64 build, in a guest whose PMU is emulated (Debian only)
#   sanitizers     the native tests, on a build by clang with ASan and UBSan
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

# For speedscope, and the viewer's linters.
fetch_from_npm() {
  [[ node_modules/.package-lock.json -nt package-lock.json ]] ||
    npm ci --ignore-scripts --no-audit --no-fund >&2
}

prepare() {
  case $1 in
    native)
      install_missing "${build_packages[@]}" "${test_packages[@]}"
      fetch_from_npm
      # Debian has no older glibc to offer. Without this one, the test that needs it is skipped.
      fetch_from_conda glibc-2.28 sysroot_linux-64=2.28
      ;;
    sanitizers)
      prepare native
      install_missing "${sanitizer_packages[@]}"
      ;;
    emulated-pmu) install_missing cmake ninja-build python3 "${emulated_pmu_packages[@]}" ;;
    lint)
      install_missing "${build_packages[@]}" "${test_packages[@]}" "${lint_packages[@]}"
      fetch_from_npm
      # It passes over system headers, and so takes less than half as long as Debian's.
      fetch_from_conda clang-tidy-22 clang-tools=22.1.0 clang-22=22.1.0
      ;;
    *)
      echo "test.sh: no suite is called $1. Choose native, sanitizers, emulated-pmu or lint." >&2
      exit 2
      ;;
  esac
}

run_suite() {
  case $1 in
    native)
      configure -DSTALLPROF_WERROR=ON
      cmake --build build
      # A busy host can spoil the sampled times of one run, so a test that fails gets a second try.
      # One that looks for harm to the program gets none.
      local harm='Transparency|Signals|OldGlibc|Guests|^[A-Z]'
      ctest --test-dir build --output-on-failure --no-tests=error -R "$harm"
      ctest --test-dir build --output-on-failure --no-tests=error -E "$harm" --repeat until-pass:2
      ;;
    sanitizers)
      configure_sanitized
      cmake --build build/sanitized
      # A report is a failure even where a test expects the command to fail. LeakSanitizer cannot
      # run under strace, and the launcher ends without freeing.
      local reports options status=0
      reports=$(mktemp -d)
      chmod 1777 "$reports"
      options=log_path=$reports/report:print_stacktrace=1
      ASAN_OPTIONS=$options:detect_leaks=0 UBSAN_OPTIONS=$options \
        ctest --test-dir build/sanitized --output-on-failure --repeat until-pass:2 || status=$?
      rmdir "$reports" 2>/dev/null || { cat "$reports"/* && status=1; }
      return "$status"
      ;;
    emulated-pmu)
      tests/emulated_pmu/build.sh build/aarch64
      # A guest's time follows its instructions, so two can run side by side.
      printf 'tests.emulated_pmu.%s\n' guest counters doctor papi addresses whole_node |
        STALLPROF_GUEST=$PWD/build/aarch64 xargs -n 1 -P 2 python3 -B -m unittest -v
      ;;
    lint)
      configure -B build/lint -DSTALLPROF_WERROR=ON -DSTALLPROF_BATCH=0
      scripts/lint.sh
      ;;
  esac
}

(($# > 0)) || set -- native
for suite in "$@"; do prepare "$suite"; done

# The later suites take only the CPU time that the first leaves, and report after it.
later=
if (($# > 1)); then
  mkdir -p build
  set -m # A process group of its own, to end it by.
  (
    chrt --idle --pid 0 "$BASHPID" 2>/dev/null || renice -n 19 "$BASHPID"
    for suite in "${@:2}"; do run_suite "$suite"; done
  ) >build/later-suites.log 2>&1 </dev/null &
  later=$!
  set +m
  trap 'kill -- "-$later" 2>/dev/null || true' EXIT
fi
run_suite "$1"

if [[ -n $later ]]; then
  status=0
  wait "$later" || status=$?
  cat build/later-suites.log
  exit "$status"
fi
