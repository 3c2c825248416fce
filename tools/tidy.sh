#!/usr/bin/env bash
# tidy.sh [FILE.cpp...] runs clang-tidy on these sources, by default all.
# It needs what test.sh installs.
set -euo pipefail
sources=()
(($# == 0)) || mapfile -t sources < <(realpath -s -- "$@")
# shellcheck source=tools/setup.sh
source "$(dirname "$0")/setup.sh"

# Large units are quickest for everything, and small ones for a few files.
tree=build/tidy-each unity=OFF
if (($# == 0)); then
  tree=build/tidy unity=ON
  mapfile -d '' sources < <(project_files '*.cpp' ':!tests/compat') # a past release's programs never change
fi
configure "$tree" -DSHAPEJIT_PYTHON=ON -DSHAPEJIT_TESTS=ON "-DSHAPEJIT_UNITY=$unity" -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON
mapfile -t units < <(sed -n 's|^ *"file": "\(.*/Unity/.*\)",\?$|\1|p' "$tree/compile_commands.json")
for source in "${sources[@]}"; do
  grep -lF "/${source#"$PWD"/}\"" "${units[@]}" || echo "$source"
done | sort -u | xargs -d '\n' -P "$(nproc)" -n 1 "$venv/bin/clang-tidy" -p "$tree" --quiet
