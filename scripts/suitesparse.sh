#!/usr/bin/env bash
# Run a command where scikit-sparse, which Enterprise needs, can compile against SuiteSparse:
#   bash scripts/suitesparse.sh pip install .
# SuiteSparse is installed first if it is missing.
set -euo pipefail

# Where a user without root gets a copy from conda-forge. scikit-sparse goes on loading its libraries from there.
own=$PWD/.venv-suitesparse

headers_under() {
  local folder
  for folder in "$1/include/suitesparse" "$1/include"; do
    if [ -e "$folder/cholmod.h" ]; then echo "$folder" && return; fi
  done
  return 1
}

find_prefix() {
  local prefix
  for prefix in /usr /usr/local /opt/homebrew "${CONDA_PREFIX:-/usr}" "$own"; do
    if headers_under "$prefix" >/dev/null; then echo "$prefix" && return; fi
  done
  return 1
}

install() {
  local as_root=(env) conda
  [ "$(id -u)" = 0 ] || as_root=(sudo -n env)
  if command -v apt-get >/dev/null && "${as_root[@]}" true 2>/dev/null; then
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" DEBIAN_FRONTEND=noninteractive apt-get install -y -qq libsuitesparse-dev
  elif command -v brew >/dev/null && [ "$(uname)" = Darwin ]; then
    brew install suite-sparse
  elif conda=$(command -v micromamba || command -v mamba || command -v conda); then
    echo "Installing SuiteSparse from conda-forge into $own." >&2
    "$conda" create -q -y -p "$own" --override-channels -c conda-forge suitesparse
  fi
}

if [ -z "${SUITESPARSE_INCLUDE_DIR:-}" ]; then
  find_prefix >/dev/null || install
  if ! prefix=$(find_prefix); then
    cat >&2 <<'MESSAGE'
SuiteSparse's headers (cholmod.h) are missing. Do one of these, then try again:
  sudo apt-get install libsuitesparse-dev     (Debian, Ubuntu)
  sudo dnf install suitesparse-devel          (Fedora, RHEL)
  put conda, mamba or micromamba on the PATH  (no root needed)
  set SUITESPARSE_INCLUDE_DIR and SUITESPARSE_LIBRARY_DIR to a cluster's own copy
MESSAGE
    exit 1
  fi
  if [ "$prefix" != /usr ]; then
    SUITESPARSE_INCLUDE_DIR=$(headers_under "$prefix")
    export SUITESPARSE_INCLUDE_DIR SUITESPARSE_LIBRARY_DIR=$prefix/lib
  fi
fi

if [ -n "${SUITESPARSE_LIBRARY_DIR:-}" ]; then
  # The libraries must be found at run time too. A wheel that names their folder must not serve another install.
  export LDFLAGS="${LDFLAGS:-} \"-Wl,-rpath,$SUITESPARSE_LIBRARY_DIR\"" PIP_NO_CACHE_DIR=1
fi
exec "$@"
