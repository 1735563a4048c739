#pragma once

#include <memory>
#include <string>

#include "engine/models/model_file.h"

namespace lockstep {

// Throws kBadInput for a file that is damaged, or has operators that are not supported.
std::unique_ptr<ModelFile> OpenOnnxModel(const std::string& path);

}  // namespace lockstep
