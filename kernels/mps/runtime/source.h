#pragma once

#include <span>
#include <string>

#include "kernels/gpu/embedded.h"

// The text that Metal compiles. It has no files to include from, so ours are put in their place.
namespace lockstep::mps {

std::string WrittenSource();

// The kernels are called GeneratedName(0), GeneratedName(1) and so on.
std::string GeneratedSource(std::span<const std::string> kernels);
std::string GeneratedName(size_t number);

// The build puts them inside the plug-in.
std::span<const gpu::EmbeddedFile> SourceFiles();

}  // namespace lockstep::mps
