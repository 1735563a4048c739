#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/nn/module.h"

namespace lockstep {

// A model that a file describes, with its first weights. Its faults are kBadInput errors that name
// the file.
class ModelFile {
 public:
  virtual ~ModelFile() = default;

  // The module refers to nothing of this object. Its Run takes a batch of any size.
  virtual std::unique_ptr<Module> Build() const = 0;
  // If not, the variable's initializer gives its first value.
  virtual bool Supplies(const std::string& variable) const = 0;
  // As SafetensorsReader::Read.
  virtual void Read(const std::string& variable, DType dtype, int64_t offset,
                    std::span<std::byte> to) const = 0;
  // Every file that it reads.
  virtual std::vector<std::string> paths() const = 0;
  virtual std::vector<std::string> warnings() const { return {}; }
  // Whether its module has an OwnLoss.
  virtual bool has_loss() const { return false; }
};

}  // namespace lockstep
