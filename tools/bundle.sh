# shellcheck shell=bash
# The gpu-bundle command of ./dev. Linux only.

MOST_BUNDLE_BYTES=$((48 << 20))

# Prints the libraries that the files $@ load, but for the C library's and NVIDIA's.
bundled_libraries() {
  ldd "$@" | awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|rt|pthread|resolv|util|cuda|cudart|cublasLt|cudnn|nvrtc|nccl)\.so/ {
    print $3
  }' | sort -u
}

# Copies the commands and any CUDA plug-in into the folder $1, and the libraries they load into $2.
copy_commands() {
  local library
  enter_toolchain
  mkdir -p "$1" "$2"
  cp "$BIN"/{trainctl,traind} "$1"
  ! builds_cuda || cp "$BIN/liblockstep_cuda.so" "$1"
  while read -r library; do
    "$LOCKSTEP_PREFIX/bin/x86_64-conda-linux-gnu-strip" --strip-debug -o "$2/${library##*/}" "$library"
  done < <(bundled_libraries "$1"/*)
}

make_gpu_bundle() {
  local name=lockstep-gpu-bundle
  local folder=$ROOT/build/$name archive=$ROOT/build/$name.tar.xz
  build_commands_if_stale
  builds_cuda || die "the bundle needs the CUDA plug-in, which this build lacks:" \
    "$(sed -n 's/^# Without CUDA: //p' "$ROOT/.toolchain.bazelrc")"
  command -v xz >/dev/null || die "the bundle needs xz on PATH"
  rm -rf "$folder"
  mkdir -p "$folder"/{bin,python/gpu_bundle,python/peer}
  copy_commands "$folder/libexec" "$folder/lib"
  cp "$ROOT/tools/gpu_bundle/run" "$ROOT/LICENSE" "$folder"
  cp "$ROOT/tools/gpu_bundle/trainctl" "$folder/bin"
  cp "$ROOT"/tools/gpu_bundle/*.py "$folder/python/gpu_bundle"
  cp "$ROOT"/tools/peer/*.py "$folder/python/peer"
  cp "$ROOT"/benchmarks/training/*.py "$folder/python"
  tar -C "$ROOT/build" -c "$name" | xz -2 --threads=0 >"$archive"
  rm -rf "$folder"
  (($(stat -c %s "$archive") < MOST_BUNDLE_BYTES)) || die "$archive is over 48 MiB"
  echo "$archive"
}
