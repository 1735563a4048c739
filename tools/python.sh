# shellcheck shell=bash
# Builds the Python package. Sourced by ./dev, after setup.sh.

PACKAGES=$ROOT/build/python
# It holds only `python`, so that the environment's other programs shadow none of the user's.
PYTHON_BIN=$ROOT/build/python-bin
PACKAGE_STAMP=$ROOT/build/python-stamp

python_prefix() { environment python "$ROOT/tools/environments/python.yml"; }

# The package links to its sources, so that an edit of one needs no build.
link_package() {
  local prefix name
  prefix=$(python_prefix) || return
  mkdir -p "$PACKAGES/lockstep" "$PYTHON_BIN"
  ln -sfn ../../bin "$PACKAGES/lockstep/bin"
  for name in python python3; do
    ln -sfn "$prefix/bin/python" "$PYTHON_BIN/$name"
  done
  while IFS= read -r name; do
    [[ -e $name ]] || rm "$name"
  done < <(find "$PACKAGES/lockstep" -type l ! -name bin)
  while IFS= read -r name; do
    [[ $PACKAGES/$name -ef $ROOT/python/$name ]] && continue
    mkdir -p "$PACKAGES/${name%/*}"
    ln -sfn "$ROOT/python/$name" "$PACKAGES/$name"
  done < <(cd "$ROOT/python" && find lockstep -type f ! -name '*.pyc')
}

build_package() (
  locked package link_package || exit
  use_toolchain
  cd "$ROOT" || exit
  trap 'rm -f "$PACKAGE_STAMP.$$"' EXIT
  echo "$LOCKSTEP_PREFIX" >"$PACKAGE_STAMP.$$"
  bazel build //python:_core.abi3.so </dev/null >&2 || die "the build failed"
  # Renaming leaves a running interpreter its old file.
  cp -f bazel-bin/python/_core.abi3.so "$PACKAGES/.partial.$$"
  mv -f "$PACKAGES/.partial.$$" "$PACKAGES/lockstep/_core.abi3.so"
  mv -f "$PACKAGE_STAMP.$$" "$PACKAGE_STAMP"
)

package_is_current() {
  local prefix changed
  [[ -e $PACKAGES/lockstep/_core.abi3.so && -e $PACKAGE_STAMP ]] && read -r prefix <"$PACKAGE_STAMP" &&
    [[ $prefix == "$CACHE"/* && -e $prefix/.complete ]] &&
    changed=$(cd "$ROOT" && find .bazelrc WORKSPACE environment.yml engine kernels third_party \
      python/{BUILD.bazel,exports.map,src} tools/environments/python.yml \
      -newer "$PACKAGE_STAMP" -print -quit 2>&1) &&
    [[ -z $changed ]]
}

build_package_if_stale() {
  if package_is_current; then locked package link_package; else build_package; fi
}

# Builds the GPU plug-ins that run on the host, and tells the tests where they are.
use_emulator() {
  builds_cuda || return 0
  (
    use_toolchain
    cd "$ROOT" && bazel build //kernels/cuda/emulator:{driver,liblockstep_cuda.so} \
      //kernels/mps/emulator:liblockstep_mps.so </dev/null >&2
  ) || return
  EMULATOR_CXX=$(environment toolchain "$ROOT/environment.yml")/bin/x86_64-conda-linux-gnu-gcc
  export EMULATOR_CXX LOCKSTEP_EMULATOR=$ROOT/bazel-bin/kernels/cuda/emulator
  export LOCKSTEP_MPS_EMULATOR=$ROOT/bazel-bin/kernels/mps/emulator
}
