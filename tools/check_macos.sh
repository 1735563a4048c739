# shellcheck shell=bash
# The check-macos command of ./dev, in which Bazel compiles for a Mac and links nothing. Linux only.

# zig leaves out libc++'s own configuration. With Apple's annotations, a function that the least
# macOS lacks is an error.
LIBCXX_SETTINGS=(ABI_VERSION=1 ABI_NAMESPACE=__1 HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE
  PSTL_BACKEND_SERIAL HAS_{THREADS,MONOTONIC_CLOCK,TERMINAL,FILESYSTEM,RANDOM_DEVICE}
  HAS_{LOCALIZATION,UNICODE,WIDE_CHARACTERS,VENDOR_AVAILABILITY_ANNOTATIONS})

# Prints the path of a compiler for macOS.
cross_compiler() {
  local prefix folder headers=()
  prefix=$(environment zig "$ROOT/tools/environments/zig.yml") || return
  for folder in libcxx/include libcxxabi/include include libc/include/any-macos-any; do
    headers+=(-isystem "$prefix/lib/zig/$folder")
  done
  compiler_script "exec $(quoted "$prefix/bin/x86_64-conda-linux-gnu-zig" clang "${MACOS_COMPILER_FLAGS[@]}" \
    "${LIBCXX_SETTINGS[@]/#/-D_LIBCPP_}" -nostdinc "${headers[@]}" -idirafter "$prefix/include")\"\$@\""
}

# Compiles the targets $@, or every library and program that is not only for tests.
check_macos() {
  local compiler targets=("$@")
  (($# > 0)) || python_prefix >/dev/null || exit
  use_toolchain
  cd "$ROOT" || exit
  compiler=$(cross_compiler) || exit
  if (($# == 0)); then
    # The objects that a genrule makes are Objective-C++, which needs Apple's frameworks.
    mapfile -t targets < <(bazel query --noshow_progress 'kind("cc_(library|binary)", //... + @python//:all)
      except attr(testonly, 1, //...) except attr(srcs, "[.]o\b", //...)')
    ((${#targets[@]} > 0)) || die "Bazel found nothing to check"
  fi
  bazel build --keep_going --skip_incompatible_explicit_targets --output_groups=compilation_outputs \
    --platforms=@macos_cross//cross:platform --extra_toolchains=@macos_cross//cross:toolchain \
    "--repo_env=LOCKSTEP_CROSS_CC=$compiler" "${MACOS_BAZEL_FLAGS[@]}" '--per_file_copt=.*@-O0' \
    --platform_suffix=macos --experimental_convenience_symlinks=ignore "${targets[@]}"
}
