#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "engine/data/batch.h"
#include "engine/formats/safetensors.h"

namespace lockstep {

class Module;

struct OnnxExport {
  std::vector<Field> inputs;
  std::map<std::string, std::string> names_in_file;  // For inputs that are not to keep their own.
  // The inputs are rows of tokens, and the model takes any length from 2 up the same way.
  bool any_length = false;
  // A model with more weights keeps them in a second file. Protobuf's limit is 2 GiB.
  int64_t most_inline_bytes = int64_t{1} << 30;
};

// Writes what the module computes in evaluation, for a batch of any size, with the output "logits".
// Integer inputs become int64. Returns the files, which appear whole or not at all, and never over
// others. Throws kBadInput if the module cannot be written so.
std::vector<std::string> ExportOnnx(Module& module, const OnnxExport& request,
                                    const TensorSource& weights, const std::string& path);

}  // namespace lockstep
