#!/usr/bin/env bash
# Builds Lockstep, and copies it into the folder $1 as bin/ and lib/, for an image to take. It then
# needs only lib/ on LD_LIBRARY_PATH, the C library, and for GPUs NVIDIA's libraries.
set -euo pipefail
ROOT=$(readlink -f "$(dirname "${BASH_SOURCE[0]}")/../..")
# shellcheck source=tools/setup.sh
source "$ROOT/tools/setup.sh"
# shellcheck source=tools/bundle.sh
source "$ROOT/tools/bundle.sh"

(($# == 1)) || die "usage: install.sh FOLDER"
build_commands_if_stale
copy_commands "$1/bin" "$1/lib"
