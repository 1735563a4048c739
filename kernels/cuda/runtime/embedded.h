#pragma once

#include <span>
#include <string_view>

// Files that the build puts inside the plug-in.
namespace lockstep::cuda {

struct EmbeddedFile {
  const char* path;
  std::string_view contents;  // A zero follows them.
};

// What generated kernels include.
std::span<const EmbeddedFile> GeneratedKernelHeaders();
// One file: source/kernels.cu, compiled for each of the build's architectures.
std::span<const EmbeddedFile> OwnKernelImages();

}  // namespace lockstep::cuda
