"""Puts files inside a binary, as embedded.h declares them."""

_SOURCE = """
{{
  echo '#include "kernels/cuda/runtime/embedded.h"'
  n=0 entries=
  for file in $(SRCS); do
    n=$$((n + 1)) symbol={function}$$n
    echo "alignas(16) static const unsigned char $$symbol[] = {{"
    od -An -v -tu1 $$file | sed 's/[0-9][0-9]*/&,/g'
    echo '0}};'
    entries="$$entries {{\\"$$file\\", {{reinterpret_cast<const char*>($$symbol), sizeof($$symbol) - 1}}}},"
  done
  echo 'std::span<const lockstep::cuda::EmbeddedFile> lockstep::cuda::{function}() {{'
  echo "  static const EmbeddedFile kFiles[] = {{$$entries}};"
  echo '  return kFiles;'
  echo '}}'
}} >$@
"""

def embed(name, srcs, function, **attributes):
    """Generates NAME.cc, in which `function` gives the files under their paths."""
    native.genrule(
        name = name,
        srcs = srcs,
        outs = [name + ".cc"],
        cmd = _SOURCE.format(function = function),
        **attributes
    )
