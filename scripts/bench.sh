#!/usr/bin/env bash
# Installs what is missing, builds, and measures stallprof beside perf, gperftools and heaptrack.
# It takes an hour or so, on a machine that is otherwise idle. `--help` lists its parts.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/packages.sh
source scripts/packages.sh

if [[ ${1:-} != --help ]]; then
  install_missing "${build_packages[@]}" "${test_packages[@]}" "${bench_packages[@]}"
  configure -DCMAKE_BUILD_TYPE=Release
  cmake --build build --target benchmarks >&2
fi
exec python3 -B bench/run_suite.py "$@"
