# shellcheck shell=bash
# Installs the pinned toolchain into the user's cache folder, with no root.
# Sourced by ./dev and ./trainctl, which set ROOT to the checkout.

CACHE=${LOCKSTEP_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/lockstep}
BIN=$ROOT/build/bin
STAMP=$ROOT/build/stamp

# shellcheck source=tools/cuda.sh
source "$ROOT/tools/cuda.sh"

say() { printf 'lockstep: %s\n' "$*" >&2; }
die() {
  say "$@"
  exit 1
}

# Runs a command while holding the lock called $1, so that two set-ups do not interleave.
locked() {
  mkdir -p "$CACHE/locks"
  (
    flock 9
    "${@:2}" 9>&-
  ) 9>"$CACHE/locks/$1"
}

create_environment() {
  local file=$1 prefix=$2 tool
  [[ -e $prefix/.complete ]] && return
  tool=$(command -v micromamba || command -v mamba || command -v conda) ||
    die "the toolchain comes from conda-forge, which needs micromamba, mamba or conda on PATH." \
      "See https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
  say "installing the packages of ${file#"$ROOT"/} into $prefix"
  rm -rf "$prefix"
  "$tool" env create --yes --quiet --prefix "$prefix" --file "$file" </dev/null >&2 ||
    die "could not install the packages of $file"
  touch "$prefix/.complete"
}

# Prints the prefix of the environment called $1 that the file $2 describes.
environment_prefix() { echo "$CACHE/$1-$(grep -v '^#' "$2" | cksum | cut -d' ' -f1)"; }

# The same, creating it if needed.
environment() {
  local prefix
  prefix=$(environment_prefix "$1" "$2")
  [[ -e $prefix/.complete ]] || locked "$1" create_environment "$2" "$prefix" || return
  echo "$prefix"
}

unpack_debian_packages() {
  local target=$1 work=$CACHE/apt archive
  [[ -d $target ]] && return
  command -v apt-get >/dev/null && command -v dpkg >/dev/null || return
  say "fetching Debian's ${*:2}"
  local apt=(apt-get -qq "-oDir::State::Lists=$work/lists" "-oDir::Cache=$work/cache"
    "-oAPT::Sandbox::User=$(id -un)" -oDebug::NoLocking=1)
  rm -rf "$work/download"
  mkdir -p "$work/lists/partial" "$work/cache/archives/partial" "$work/download/root"
  # One unreachable source fails the update, though the others may be enough.
  "${apt[@]}" update >&2 || true
  (cd "$work/download" && "${apt[@]}" download "${@:2}" >&2) || return
  for archive in "$work"/download/*.deb; do
    dpkg -x "$archive" "$work/download/root" || return
  done
  mv "$work/download/root" "$target"
}

# Unpacks the Debian packages $2... into the folder $1, unless it exists.
debian_packages() {
  [[ -d $1 ]] || locked apt unpack_debian_packages "$@"
}

# Prints the prefix that holds Gloo, which conda-forge lacks, or nothing where none can be had.
gloo_prefix() {
  if debian_packages "$CACHE/libgloo" libgloo-dev libgloo0 '?name(^libhiredis[0-9.]+$)'; then
    echo "$CACHE/libgloo/usr"
  elif [[ -e /usr/include/gloo/context.h ]]; then
    echo /usr
  else
    say "Gloo is neither installed nor to be had from apt: a job of this build stays on one host." \
      "./dev build looks for it again."
  fi
}

# Prints the prefix of the Open MPI that LOCKSTEP_MPI names, by default conda-forge's, or nothing.
mpi_prefix() {
  case ${LOCKSTEP_MPI:-} in
    off) ;;
    "") environment mpi "$ROOT/tools/environments/mpi.yml" ;;
    *) echo "$LOCKSTEP_MPI" ;;
  esac
}

# Prints the lines of .toolchain.bazelrc that build the MPI plug-in.
mpi_options() {
  local prefix include lib debian=lib/x86_64-linux-gnu/openmpi
  prefix=$(mpi_prefix) || return
  [[ -n $prefix ]] || return 0
  if ! include=$(folder_with mpi.h "$prefix"/{,$debian/}include) || ! grep -q 'define OPEN_MPI' "$include/mpi.h" ||
    ! lib=$(folder_with libmpi.so "$prefix"/{lib,lib64,$debian/lib}); then
    die "$prefix holds no Open MPI with its headers. Set LOCKSTEP_MPI to a folder that does, or to off"
  fi
  printf 'build --repo_env=LOCKSTEP_MPI_%s\n' "PREFIX=$prefix" "INCLUDE=$include" "LIB=$lib"
}

# Prints the folders in which Gloo is to find libibverbs, which it links but never calls. A process
# has only one, and MPI and NCCL need the one that fits their drivers. So ours is the last choice.
verbs_folders() {
  local mpi
  mpi=$(mpi_prefix) || return
  if [[ -n $mpi && -e $mpi/lib/libibverbs.so.1 ]]; then
    echo "$mpi/lib"
  elif [[ $(PATH=$PATH:/sbin ldconfig -p) != *libibverbs.so.1* ]] &&
    debian_packages "$CACHE/libibverbs" libibverbs1 libnl-3-200 libnl-route-3-200; then
    echo "$CACHE/libibverbs/usr/lib/x86_64-linux-gnu:$CACHE/libibverbs/lib/x86_64-linux-gnu"
  fi
}

builds_mpi() { grep -q LOCKSTEP_MPI_PREFIX= "$ROOT/.toolchain.bazelrc"; }

# Installs the toolchain and puts it on PATH.
enter_toolchain() {
  LOCKSTEP_PREFIX=$(environment toolchain "$ROOT/environment.yml") || exit
  export LOCKSTEP_PREFIX JAVA_HOME=$LOCKSTEP_PREFIX/lib/jvm PATH=$LOCKSTEP_PREFIX/bin:$PATH
}

# The same, and points Bazel at the toolchain, Gloo, MPI, CUDA, and Python if that is installed.
use_toolchain() {
  enter_toolchain
  local prefix=$LOCKSTEP_PREFIX gloo verbs mpi cuda python options
  python=$(environment_prefix python "$ROOT/tools/environments/python.yml")
  [[ -e $python/.complete ]] || python=
  gloo=$(gloo_prefix)
  mpi=$(mpi_options) || exit
  verbs=$(verbs_folders) || exit
  cuda=$(cuda_options) || exit
  # Old-style RPATHs apply to dependencies too, so the system's libraries stay out of the process.
  options="# Written by ./dev.
build --repo_env=LOCKSTEP_PREFIX=$prefix
build --repo_env=LOCKSTEP_GLOO=$gloo
build --repo_env=LOCKSTEP_VERBS=$verbs
build --repo_env=LOCKSTEP_PYTHON=$python
build --repo_env=CC=$prefix/bin/x86_64-conda-linux-gnu-gcc
build --repo_env=AR=$prefix/bin/x86_64-conda-linux-gnu-ar
build --repo_env=BAZEL_CXXOPTS=-std=c++20:-isystem:$prefix/include
build --repo_env=BAZEL_LINKOPTS=-L$prefix/lib:-Wl,-rpath,$prefix/lib:-Wl,-rpath-link,$prefix/lib:-Wl,--allow-shlib-undefined:-Wl,--disable-new-dtags
build --disk_cache=$CACHE/bazel
$mpi
$cuda"
  [[ $(cat "$ROOT/.toolchain.bazelrc" 2>/dev/null) == "$options" ]] ||
    echo "$options" >"$ROOT/.toolchain.bazelrc"
}

build_settings() { echo "${LOCKSTEP_CUDA:-} ${LOCKSTEP_CUDA_ARCHITECTURES:-} ${LOCKSTEP_MPI:-}"; }

# Whether BIN holds commands built from today's sources. The stamp dates from the start of the
# last build, and names the toolchain whose libraries the commands load, and the settings.
commands_are_current() {
  local prefix changed
  [[ -x $BIN/trainctl && -x $BIN/traind && -e $STAMP ]] && read -r prefix <"$STAMP" &&
    [[ $prefix == "$CACHE"/* && -e $prefix/.complete ]] &&
    [[ $(tail -n 1 "$STAMP") == "$(build_settings)" ]] &&
    changed=$(cd "$ROOT" && find .bazelrc .toolchain.bazelrc WORKSPACE environment.yml comm engine \
      kernels plugins proto scheduler third_party tools/{cuda.sh,setup.sh,environments/mpi.yml} \
      -newer "$STAMP" -print -quit 2>&1) &&
    [[ -z $changed ]]
}

# Builds trainctl, traind and the plug-ins into BIN. The subshell keeps the toolchain off the caller's PATH.
build_commands() (
  use_toolchain
  cd "$ROOT" || exit
  mkdir -p "$BIN"
  trap 'rm -f "$STAMP.$$"' EXIT
  printf '%s\n' "$LOCKSTEP_PREFIX" "$(build_settings)" >"$STAMP.$$"
  local targets=(scheduler/cli:trainctl scheduler/cli:traind) target plugin
  for plugin in cuda mpi; do
    if "builds_$plugin"; then
      targets+=("plugins:liblockstep_$plugin.so")
    else
      rm -f "$BIN/liblockstep_$plugin.so"
    fi
  done
  bazel build "${targets[@]/#///}" </dev/null >&2 || die "the build failed"
  # Renaming leaves a running job its old files.
  for target in "${targets[@]}"; do
    cp -f "bazel-bin/${target/://}" "$BIN/.partial.$$"
    mv -f "$BIN/.partial.$$" "$BIN/${target#*:}"
  done
  mv -f "$STAMP.$$" "$STAMP"
)

# Starting Bazel takes seconds, so it is skipped when nothing has changed.
build_commands_if_stale() { commands_are_current || build_commands; }

# Links Fashion-MNIST into its example's folder, unless the user has put the files there.
fetch_fashion_mnist() {
  local link=$ROOT/examples/fashion-mnist/data files=usr/share/datasets/fashion-mnist
  [[ -e $link ]] && return
  if [[ -d /$files ]]; then
    ln -sfn "/$files" "$link"
  elif debian_packages "$CACHE/fashion-mnist" dataset-fashion-mnist; then
    ln -sfn "$CACHE/fashion-mnist/$files" "$link"
  else
    say "could not fetch Debian's dataset-fashion-mnist. Download the four .gz files from" \
      "https://github.com/zalandoresearch/fashion-mnist into $link and launch again."
    return 2
  fi
}

# Puts the files of PyPI's packages $2... into the folder $1, without what they depend on.
unpack_wheel() {
  local target=$1 python=python3
  [[ -d $target ]] && return
  say "fetching ${*:2} from PyPI"
  if ! python3 -m pip --version &>/dev/null; then
    python=$(environment pip "$ROOT/tools/environments/pip.yml")/bin/python || return
  fi
  rm -rf "$target.partial"
  "$python" -m pip install --quiet --no-deps --no-compile --only-binary :all: --python-version 3.13 \
    --platform manylinux_2_28_x86_64 --platform manylinux2014_x86_64 --target "$target.partial" "${@:2}" </dev/null >&2 &&
    mv "$target.partial" "$target"
}
