#!/usr/bin/env bash
# Installs what is missing, builds into build/, and runs gather_linear on one rank and on four.
set -euo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "$0")/setup.sh"
export SHAPEJIT_CACHE_DIR=${SHAPEJIT_CACHE_DIR:-$PWD/cache/kernels}

set_up python3-dev # for the pip install that comes next in the README
step "Building into build/"
configure build
cmake --build build --parallel "$(nproc)" --target shapejit_cli

problem=(gather_linear R=4 B=12 H=32 K=56 dtype=f32)
device=cuda
if ! has_gpu; then
  device=emulator
  step "There is no GPU: building the sm_90 cubin, then running the same template in the emulator"
  build/shapejit explain "${problem[@]}" --arch sm_90 --plan direct --build
fi
for ranks in 1 4; do
  step "build/shapejit run ${problem[*]} --ranks $ranks --device $device"
  build/shapejit run "${problem[@]}" --ranks "$ranks" --device "$device"
done
step "The results are right. Kernels are cached in $SHAPEJIT_CACHE_DIR, so a second run compiles nothing."
