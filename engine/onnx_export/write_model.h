#pragma once

#include <string>
#include <vector>

#include "engine/formats/safetensors.h"
#include "proto/onnx.pb.h"

namespace lockstep::onnx_export {

// Streams the weights into the file as the graph's initializers or, with `external`, into PATH.data
// beside it. Returns the files.
std::vector<std::string> WriteModel(onnx::Model model, const std::vector<NamedTensorType>& weights,
                                    const TensorSource& source, bool external,
                                    const std::string& path);

}  // namespace lockstep::onnx_export
