# shellcheck shell=bash
# The lint of what only a Mac can compile. It finds our own slips, and is no check against Apple's
# SDK or Metal's compiler: the headers that it reads are stand-ins.

# Parses all the Objective-C++.
check_objective_cpp() (
  enter_toolchain
  local triple=x86_64-conda-linux-gnu
  clang-22 -x objective-c++ -std=c++20 -fobjc-arc -fobjc-runtime=macosx -fsyntax-only \
    -Wall -Wextra -Werror "--target=$triple" "--gcc-toolchain=$LOCKSTEP_PREFIX" \
    "--sysroot=$LOCKSTEP_PREFIX/$triple/sysroot" -I. -Ikernels/mps/metal/stand_in \
    kernels/mps/metal/*.mm
)

# Fails if the Metal source on stdin has what the host's compiler takes and Metal's would not.
check_metal_dialect() {
  local source faults clang=(clang-22 -fsyntax-only -nostdinc -isystem kernels/mps/emulator/include
    -Wall -Werror -Wno-unknown-attributes -Wno-unknown-pragmas -Wno-unused)
  source=$(sed 's/\[\[threadgroup(0)\]\]//')
  "${clang[@]}" -x c++ -std=c++14 -pedantic -Wno-c++17-extensions - <<<"$source" || return
  # A pointer or a reference with no address space gets OpenCL's generic one, which Metal lacks.
  faults=$("${clang[@]}" -x clcpp -cl-std=clc++1.0 -cl-no-stdinc --target=x86_64-linux \
    -cl-single-precision-constant -Xclang -ast-dump -Xclang -ast-dump-filter=lockstep::gpu \
      - <<<"$source") || return
  # What the compiler declares by itself has one position, and so no comma.
  faults=$(grep -E "LambdaExpr|(Var|Field|Function|CXXMethod)Decl .*'[^']*(double|long long)|\
(Var|Field)Decl [^>]*, [^']*'[^']*__generic" <<<"$faults") || return 0
  say "Metal has no lambda, no double or long long, and no pointer without an address space:"
  head -n 10 <<<"$faults" >&2
  return 1
}

# Checks the text that the device gives Metal, and that the check can fail, if any of the files $@
# goes into that text.
check_metal() (
  [[ " $*" == *" kernels/gpu/"* || " $*" == *" kernels/mps/"* ]] || exit 0
  local print=bazel-bin/kernels/mps/print_source which fault
  use_toolchain
  bazel build --noshow_progress --ui_event_filters=-info //kernels/mps:print_source || exit
  for which in written generated; do
    "$print" "$which" | check_metal_dialect || exit
  done
  for fault in 's/GPU_SHARED T\* slots/T* slots/' 's/GPU_SHARED int\* chunk/GPU_DEVICE int* chunk/' \
    's/float dloss =/double dloss =/' 's/float sum = 0;/float sum = [] { return 0; }();/'; do
    if "$print" written | sed "$fault" | check_metal_dialect 2>/dev/null; then
      die "the check of Metal source misses the planted fault $fault"
    fi
  done
)
