"""Puts files inside a binary."""

_SOURCE = """
{{
  echo '#include "kernels/gpu/embedded.h"'
  n=0 entries=
  for file in $(SRCS); do
    n=$$((n + 1)) symbol={function}$$n
    echo "alignas(16) static const unsigned char $$symbol[] = {{"
    od -An -v -tu1 $$file | sed 's/[0-9][0-9]*/&,/g'
    echo '0}};'
    entries="$$entries {{\\"$$file\\", {{reinterpret_cast<const char*>($$symbol), sizeof($$symbol) - 1}}}},"
  done
  echo 'namespace {namespace} {{'
  echo 'std::span<const gpu::EmbeddedFile> {function}() {{'
  echo "  static const gpu::EmbeddedFile kFiles[] = {{$$entries}};"
  echo '  return kFiles;'
  echo '}}}}'
}} >$@
"""

def embed(name, srcs, namespace, function, **attributes):
    """Generates NAME.cc, in which `function` gives the files under their paths."""
    native.genrule(
        name = name,
        srcs = srcs,
        outs = [name + ".cc"],
        cmd = _SOURCE.format(namespace = namespace, function = function),
        **attributes
    )
