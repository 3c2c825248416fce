# shellcheck shell=bash
# Sourced by the other scripts. Installs only what is missing, and says so first: system packages with apt,
# and Python packages into .venv.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
venv=$PWD/.venv

step() { printf '\n== %s\n' "$*"; }

# The files that match these patterns and are not ignored. An empty repository makes this work in a tarball too.
project_files() {
  git init -q --bare build/empty.git
  git --git-dir=build/empty.git --work-tree=. ls-files -z --others --exclude-standard -- "$@"
}

install_system_packages() {
  if ! command -v dpkg-query >/dev/null; then
    step "This is not Debian or Ubuntu; assuming that you have the equivalents of: $*"
    return
  fi
  local package missing=() root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  step "Installing with apt: ${missing[*]}"
  ((EUID == 0)) || root=(sudo)
  "${root[@]}" apt-get update -qq
  "${root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}

# Takes pip's arguments, and remembers those that it has installed.
install_python_packages() {
  [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
  local wanted
  wanted=$({ echo "$*"; [[ $1 != -r ]] || cat "$2"; } | cksum)
  ! grep -qsxF "$wanted" "$venv/installed" || return 0
  step "Installing into .venv with pip: $(if [[ $1 == -r ]]; then grep -v '^#' "$2" | xargs; else echo "$*"; fi)"
  "$venv/bin/pip" install -q --disable-pip-version-check --no-compile "$@"
  echo "$wanted" >>"$venv/installed"
}

has_toolkit() {
  local root
  for root in "${CUDA_HOME:-}" "${CUDA_PATH:-}" /usr/local/cuda; do
    [[ -n $root && -f $root/include/cublasLt.h && -f $root/include/nvrtc.h ]] && return 0
  done
  return 1
}

# What building and running needs, with any further apt packages.
set_up() {
  install_system_packages g++ cmake ninja-build python3-venv libspdlog-dev libfmt-dev nlohmann-json3-dev libcli11-dev \
    libxxhash-dev libboost-context-dev "$@"
  has_toolkit || install_python_packages 'cuda-toolkit[nvrtc,cublas,cudart,crt,cccl,nvtx]==13.0.2'
}

# [cmake_source=FOLDER] configure FOLDER [CMAKE OPTIONS]
configure() {
  local python=()
  [[ ! -x $venv/bin/python ]] || python=("-DPython_EXECUTABLE=$venv/bin/python")
  cmake -S "${cmake_source:-.}" -B "$1" -G Ninja --log-level=WARNING "${python[@]}" "${@:2}" >/dev/null
}

# expect TEXT COMMAND...
expect() {
  local output
  output=$("${@:2}" 2>&1) && [[ $output == *"$1"* ]] && return
  printf '%s\n\nExpected success and "%s" from: %s\n' "$output" "$1" "${*:2}"
  return 1
}

# exports_only FILE PATTERN
exports_only() {
  local others
  others=$(nm -DC --defined-only "$1" | cut -d ' ' -f 3- | { grep -vE "$2" || true; })
  [[ -z $others ]] || { printf '%s\n\n%s must not export these.\n' "$others" "$1" && return 1; }
}

has_gpu() { [[ $(build/shapejit doctor --device cuda) == *"gpu       ok"* ]]; }
