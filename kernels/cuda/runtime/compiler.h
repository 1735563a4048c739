#pragma once

#include <span>
#include <string>
#include <vector>

namespace lockstep::cuda {

// For each source, an image that the driver loads on a GPU of that compute capability, such as 90.
// They compile side by side, and are kept in the user's cache folder.
std::vector<std::string> CompileKernels(std::span<const std::string> sources, int capability);

std::string CompilerVersion();

}  // namespace lockstep::cuda
