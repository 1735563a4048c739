"""A test's `env` and `toolchains`, with which the emulator finds the build's compiler."""

EMULATOR_ENV = {"EMULATOR_CXX": "$(CC)"}
EMULATOR_TOOLCHAINS = ["@bazel_tools//tools/cpp:current_cc_toolchain"]

# The emulator switches between its threads' stacks in assembly.
NEEDS_EMULATOR = ["@platforms//os:linux", "@platforms//cpu:x86_64"]
