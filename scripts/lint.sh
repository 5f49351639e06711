#!/usr/bin/env bash
# Checks every file that git knows or would add. `scripts/test.sh lint` prepares build/lint for it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

files() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

echo "clang-format, shellcheck, flake8, mypy"
files '*.cc' '*.h' '*.cpp' '*.c' | xargs -0 clang-format --dry-run -Werror
files '*.sh' .ci/run | xargs -0 shellcheck --external-sources
files '*.py' | xargs -0 flake8 --max-line-length=100
files '*.py' ':!tests' | xargs -0 mypy --strict --cache-dir build/mypy

echo "Prettier, ESLint, tsc"
files '*.js' '*.ts' '*.css' | xargs -0 node_modules/.bin/prettier --check --log-level warn
files '*.js' | xargs -0 node_modules/.bin/eslint --max-warnings 0
node_modules/.bin/tsc

echo "clang-tidy"
program=build/clang-tidy-22/bin/clang-tidy
[[ -x $program ]] || program=clang-tidy
# libstdc++ 12 calls deprecated functions of its own, and the build's flags are GCC's.
tidy=("$program" --quiet --extra-arg={-fno-caret-diagnostics,-Wno-deprecated-declarations}
  --extra-arg=-Wno-unknown-warning-option)
# The targets that are compiled as one file, and then each source that is in none of those.
mapfile -t wholes < <(grep -o '/[^" ]*/Unity/[^" ]*\.cxx"' build/lint/compile_commands.json |
  tr -d '"' | sort -u)
{
  printf '%s\0' "${wholes[@]}"
  files '*.cc' | grep -zvxFf <(sed -n "s|^#include \"$PWD/\(.*\)\"|\1|p" "${wholes[@]}")
} | xargs -0 -n 1 -P "$(nproc)" "${tidy[@]}" --config-file=.clang-tidy -p build/lint
# The programs that the tests compile for themselves.
files '*.cpp' | xargs -0 -I {} -P "$(nproc)" "${tidy[@]}" {} -- \
  -std=c++20 -isystem api -fsized-deallocation -Wall -Wextra -Wno-unknown-attributes
