"""What another Bazel workspace calls, to depend on Lockstep."""

load("@bazel_tools//tools/cpp:cc_configure.bzl", "cc_configure")
load("@bazel_tools//tools/osx:xcode_configure.bzl", "xcode_configure")
load("@bazel_tools//tools/sh:sh_configure.bzl", "sh_configure")
load("//third_party:cuda.bzl", "cuda_repository")
load("//third_party:repositories.bzl", "gloo_repository", "mpi_repository", "toolchain_repository")

def _rules_cc_repository(ctx):
    ctx.symlink(ctx.path(Label("//third_party:BUILD.bazel")).dirname.get_child("rules_cc/cc"), "cc")

_rules_cc = repository_rule(_rules_cc_repository, local = True)

def _host_platform_repository(ctx):
    ctx.file("BUILD.bazel")
    constraints = ["cpu:aarch64", "os:macos"] if ctx.os.name == "mac os x" else ["cpu:x86_64", "os:linux"]
    ctx.file("constraints.bzl", "HOST_CONSTRAINTS = {}".format(["@platforms//" + one for one in constraints]))

_host_platform = repository_rule(_host_platform_repository)

def _define_bazel_defaults(embedded_dir):
    for platforms in ["platforms", "internal_platforms_do_not_use"]:
        native.local_repository(name = platforms, path = embedded_dir + "/platforms")
    native.local_config_platform(name = "local_config_platform")
    _host_platform(name = "host_platform")
    _rules_cc(name = "rules_cc")
    cc_configure()
    xcode_configure("@bazel_tools//tools/osx:xcode_locator.m")
    sh_configure()

# buildifier: disable=unnamed-macro
def lockstep_workspace(embedded_dir = None):
    """Defines the repositories that Lockstep needs: deps, gloo, mpi and cuda.

    Args:
      embedded_dir: `__embedded_dir__`, in a WORKSPACE that drops Bazel's default repositories.
        Those that C++ needs are then defined too, from files at hand.
    """
    if embedded_dir:
        _define_bazel_defaults(embedded_dir)
    toolchain_repository(name = "deps")
    gloo_repository(name = "gloo")
    mpi_repository(name = "mpi")
    cuda_repository(name = "cuda")
