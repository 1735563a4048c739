"""How a plug-in is linked."""

load("//third_party:platforms.bzl", "by_os")

def plugin(name, linkopts = [], **attributes):
    """A shared library that exports only its entry, and leaves no symbol for its host to supply."""
    native.cc_binary(
        name = name,
        additional_linker_inputs = ["//plugins:exports.map"],
        linkopts = linkopts + by_os(
            linux = ["-Wl,--version-script=$(location //plugins:exports.map)", "-Wl,-z,defs"],
            macos = ["-Wl,-exported_symbol,_LockstepPlugin"],
        ),
        linkshared = True,
        **attributes
    )
