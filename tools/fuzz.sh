# shellcheck shell=bash
# The fuzz command of ./dev. Linux only.

# Builds build/fuzzer. libFuzzer comes with the linters' clang.
build_fuzzer() (
  lint=$(environment lint "$ROOT/tools/environments/lint.yml") || exit
  library=$(find "$lint/lib/clang" -name "libclang_rt.fuzzer-$(uname -m).a" -print -quit)
  use_toolchain
  cd "$ROOT" && bazel build --config=fuzz "--linkopt=$library" //tests/fuzz:fuzzer >&2 &&
    mkdir -p build && cp -f bazel-bin/tests/fuzz/fuzzer build/
)

# Runs the target $2 for $1 seconds, in the folder of the corpora.
fuzz_one() {
  if FUZZ_TARGET=$2 "$ROOT/build/fuzzer" "-max_total_time=$1" -timeout=30 -rss_limit_mb=4096 \
    -max_len=8192 "-artifact_prefix=$2-" "$2" >"$2.log" 2>&1; then
    echo "$2: $(grep -a '^Done' "$2.log")"
  else
    echo "$2: FAILED. See $PWD/$2.log"
    return 1
  fi
}

# Runs the targets $2..., or all, for $1 seconds each, with one on each core.
run_fuzzers() {
  local targets=("${@:2}") target all
  build_fuzzer || exit
  mkdir -p "$CACHE/fuzz"
  cd "$CACHE/fuzz" || exit
  # The prebuilt Protobuf grows containers without telling the sanitizer.
  export ROOT ASAN_OPTIONS=detect_container_overflow=0
  # libFuzzer keeps the input only if GCC's UBSan aborts.
  export UBSAN_OPTIONS=print_stacktrace=1:abort_on_error=1
  [[ ! -w /dev/shm ]] || export TMPDIR=/dev/shm
  "$ROOT/build/fuzzer"
  all=(*/)
  ((${#targets[@]} > 0)) || targets=("${all[@]}")
  for target in "${targets[@]}"; do
    [[ -e $target/seed-0 ]] || die "\"$target\" is no fuzz target. They are: ${all[*]%/}"
  done
  export -f fuzz_one
  printf '%s\n' "${targets[@]%/}" | xargs -P "$(nproc)" -n 1 bash -c 'fuzz_one "$@"' - "$1"
}
