"""Defines BuildName() of build.h."""

_SourcesInfo = provider("The repository's own files that a target is made from.", fields = ["files"])

_OURS = Label("//:BUILD.bazel").workspace_name
_EDGES = ["deps", "hdrs", "srcs", "textual_hdrs"]

def _collect_sources(_target, ctx):
    files = []
    deeper = []
    for edge in _EDGES:
        files += [file for file in getattr(ctx.rule.files, edge, []) if file.is_source and file.owner.workspace_name == _OURS]
        deeper += [target[_SourcesInfo].files for target in getattr(ctx.rule.attr, edge, []) if _SourcesInfo in target]
    return [_SourcesInfo(files = depset(files, transitive = deeper))]

_sources = aspect(_collect_sources, attr_aspects = _EDGES)

def _build_name(ctx):
    files = depset(ctx.files.plugins, transitive = [target[_SourcesInfo].files for target in ctx.attr.of]).to_list()
    source = ctx.actions.declare_file(ctx.label.name + ".cc")
    ctx.actions.run_shell(
        inputs = files,
        outputs = [source],
        arguments = [source.path] + sorted([file.path for file in files]),
        command = """out=$1; shift
printf 'namespace lockstep {\\nconst char* BuildName() { return "%08x%06x"; }\\n}\\n' $(cat "$@" | cksum) >"$out"
""",
    )
    return [DefaultInfo(files = depset([source]))]

build_name = rule(_build_name, attrs = {
    "of": attr.label_list(aspects = [_sources]),
    "plugins": attr.label_list(allow_files = True),
})
