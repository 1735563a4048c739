"""How a plug-in is linked."""

def plugin(name, **attributes):
    """A shared library that exports only its entry, and leaves no symbol for its host to supply."""
    native.cc_binary(
        name = name,
        additional_linker_inputs = ["//plugins:exports.map"],
        linkopts = ["-Wl,--version-script=$(location //plugins:exports.map)", "-Wl,-z,defs"],
        linkshared = True,
        **attributes
    )
