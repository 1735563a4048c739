#pragma once

#include <span>
#include <string_view>

namespace lockstep::gpu {

// A file that embed.bzl has put inside a plug-in.
struct EmbeddedFile {
  const char* path;
  std::string_view contents;  // A zero follows them.
};

}  // namespace lockstep::gpu
