#!/usr/bin/env bash
# Builds stallprof, profiles an example with it, and then profiles the fix that the report suggests.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/packages.sh
source scripts/packages.sh

install_missing "${build_packages[@]}"
configure -DCMAKE_BUILD_TYPE=Release
cmake --build build --target stallprof particles

rm -rf build/demo
show() {
  printf '\n$ %s\n' "$*"
  "$@" 2>&1
}
show build/bin/stallprof run -o build/demo/list build/examples/particles
printf '\nThe same program, with the particles in one array:\n'
show build/bin/stallprof run -o build/demo/packed build/examples/particles packed
