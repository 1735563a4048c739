#pragma once

#include "kernels/gpu/embedded.h"

// Files that the build puts inside the plug-in.
namespace lockstep::cuda {

// What generated kernels include.
std::span<const gpu::EmbeddedFile> GeneratedKernelHeaders();
// One file: source/kernels.cu, compiled for each of the build's architectures.
std::span<const gpu::EmbeddedFile> OwnKernelImages();

}  // namespace lockstep::cuda
