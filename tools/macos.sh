# shellcheck shell=bash
# The toolchain of a Mac. Sourced by tools/setup.sh.

LEAST_MACOS=15
MACOS_COMPILER_FLAGS=(--no-default-config "--target=arm64-apple-macos$LEAST_MACOS.0")
MACOS_BAZEL_FLAGS=(
  "--macos_minimum_os=$LEAST_MACOS.0"
  # All code there is position-independent, and Bazel refuses to be asked for it.
  --noforce_pic
  # On arm64 clang would fuse a * b + c in some loops and not in others.
  --copt=-ffp-contract=off
  --copt=-Wno-unused-command-line-argument
)

is_macos() { [[ $SYSTEM == Darwin ]]; }

builds_mps() { is_macos; }

# Ends the command called $1 on a Mac.
needs_linux() {
  is_macos || return 0
  say "$1 needs Linux"
  exit 2
}

apple_sdk() { echo "${SDKROOT:-$(xcrun --sdk macosx --show-sdk-path)}"; }

# Stops before anything is downloaded, unless this Mac can build.
check_mac() {
  local version
  [[ $(uname -m) == arm64 ]] ||
    die "a Mac needs Apple silicon, and a shell that does not run under Rosetta"
  version=$(sw_vers -productVersion)
  ((${version%%.*} >= LEAST_MACOS)) || die "this is macOS $version, and $LEAST_MACOS is the least that works"
  xcode-select --print-path >/dev/null 2>&1 ||
    die "Apple's command line tools are missing. Install them with: xcode-select --install"
  version=$(xcrun --sdk "$(apple_sdk)" --show-sdk-version) ||
    die "xcrun finds no macOS SDK${SDKROOT:+ in $SDKROOT, which SDKROOT names}"
  ((${version%%.*} >= LEAST_MACOS)) ||
    die "the SDK is for macOS $version, and $LEAST_MACOS is the least that works." \
      "Update Xcode or the command line tools"
}

# Prints the path of environment.yml as a Mac needs it.
macos_environment_file() {
  mkdir -p "$ROOT/build"
  write_if_changed "$ROOT/build/environment.yml" "$(
    grep -v _linux-64 "$ROOT/environment.yml"
    grep '^  - ' "$ROOT/tools/environments/macos.yml"
  )"
  echo "$ROOT/build/environment.yml"
}

# Prints the path of a bash script with the text $1. Another text has another path, which is how
# Bazel learns of a change.
compiler_script() {
  local path
  path=$CACHE/compilers/cc-$(cksum <<<"$1" | cut -d' ' -f1)
  if [[ ! -x $path ]]; then
    mkdir -p "$CACHE/compilers"
    printf '#!/bin/bash\n%s\n' "$1" >"$path.$$" && chmod +x "$path.$$" && mv -f "$path.$$" "$path" || return
  fi
  echo "$path"
}

# Prints the words $@ as a shell would have to be given them.
quoted() { printf '%q ' "$@"; }

# conda-forge's clang compiles, for its OpenMP and its libc++. Apple's links, because only Apple's
# linker can read every SDK that Apple ships.
macos_compiler() {
  local sdk linker
  sdk=$(apple_sdk)
  linker=$(xcrun --find clang) || return
  compiler_script "for argument; do
  [[ \$argument != -[cES] && \$argument != -fsyntax-only ]] ||
    exec $(quoted "$LOCKSTEP_PREFIX/bin/clang" "${MACOS_COMPILER_FLAGS[@]}" -isysroot "$sdk")\"\$@\"
done
exec $(quoted "$linker" -arch arm64 -isysroot "$sdk")\"\$@\""
}

# Prints the lines of .toolchain.bazelrc that are a Mac's own.
macos_options() {
  local compiler lib=$LOCKSTEP_PREFIX/lib
  compiler=$(macos_compiler) || die "xcrun finds no clang"
  printf 'build --repo_env=%s\n' "CC=$compiler" LIBTOOL=/usr/bin/libtool \
    "BAZEL_CXXOPTS=-std=c++20:-isystem:$LOCKSTEP_PREFIX/include" \
    "BAZEL_LINKOPTS=-L$lib:-Wl,-rpath,$lib:-Wl,-no_warn_duplicate_libraries"
  echo "build ${MACOS_BAZEL_FLAGS[*]}"
  # A new SDK's warnings must not stop a user's build. ./dev check-macos takes them as errors.
  echo "build --copt=-Wno-error"
}
