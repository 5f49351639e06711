#!/usr/bin/env bash
# Usage: build.sh DIR
# Makes the guest in DIR/guest, unless it has the right libraries already, and cross-builds stallprof
# against them in DIR/build.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=scripts/packages.sh
source "$here/../../scripts/packages.sh"
mkdir -p "$1"
dir=$(cd "$1" && pwd)
root=$dir/guest/root

mapfile -t libraries < <(printf '%s\n' "${build_packages[@]}" | grep -- '-dev$')
if [[ ! -s $dir/guest/base.cpio || $(cat "$dir/libraries" 2>/dev/null) != "${libraries[*]}" ]]; then
  "$here/prepare.sh" "$dir/guest" libc6-dev "${libraries[@]}"
  echo "${libraries[*]}" >"$dir/libraries"
fi
# Absolute links would lead to this machine's libraries.
find "$root" -type l -lname '/*' | while read -r link; do
  ln -sfnr "$root$(readlink "$link")" "$link"
done

# The build takes longer than the tests, so all but the sampler is not optimised.
cmake -S "$here/../.." -B "$dir/build" -G Ninja --log-level=WARNING \
  -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_SYSROOT="$root" \
  -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ \
  -DCMAKE_FIND_ROOT_PATH_MODE_PROGRAM=NEVER -DCMAKE_FIND_ROOT_PATH_MODE_PACKAGE=ONLY \
  -DCMAKE_BUILD_TYPE=Quick -DCMAKE_CXX_FLAGS="-O0 -DNDEBUG -Wno-psabi" \
  -DSTALLPROF_TESTS=OFF -DSTALLPROF_WERROR=ON
cmake --build "$dir/build" --target stallprof
