#!/usr/bin/env bash
# Usage: fuzz.sh [SECONDS [TARGET]...]
# Runs libFuzzer under ASan and UBSan on each target of tests/fuzz, for ten minutes by default.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/packages.sh
source scripts/packages.sh

seconds=${1:-600}
targets=("${@:2}")
((${#targets[@]} > 0)) || mapfile -t targets < <(ls tests/fuzz/inputs)

install_missing "${build_packages[@]}" "${sanitizer_packages[@]}"
configure_sanitized
cmake --build build/sanitized --target fuzzer

export UBSAN_OPTIONS=${UBSAN_OPTIONS:-halt_on_error=1:print_stacktrace=1}
for target in "${targets[@]}"; do
  work=build/sanitized/fuzzing/$target
  # Of many edits at once, one would always get the file refused.
  case $target in recording | profile) longest=128 ;; *) longest=12000 ;; esac
  mkdir -p "$work/corpus"
  # With this much code, the entropic schedule would take more time than the target.
  STALLPROF_FUZZ=$target STALLPROF_BUILD_THREADS=1 build/sanitized/tests/fuzz/fuzzer \
    -max_total_time="$seconds" -timeout=25 -rss_limit_mb=3000 -max_len="$longest" -len_control=0 \
    -entropic=0 -print_final_stats=1 \
    -artifact_prefix="$work/" "$work/corpus" "tests/fuzz/inputs/$target"
done
