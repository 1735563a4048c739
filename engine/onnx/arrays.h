#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "engine/formats/stored_array.h"
#include "proto/onnx.pb.h"

// ONNX's tensors. Every float is computed as f32, and every integer as i64.
namespace lockstep::onnx {

// Throws kBadInput for strings, complex numbers, and types of under 8 bits or floats of under 16.
Encoding EncodingOfType(int64_t data_type);
DType ComputedType(Encoding encoding);

// The files that hold a model's external data.
class ExternalFiles {
 public:
  explicit ExternalFiles(std::string model_path) : model_path_(std::move(model_path)) {}

  // Throws kBadInput unless the data lies within a file of the model's folder.
  SharedBytes DataOf(const Tensor& tensor, int64_t bytes);
  const std::map<std::string, SharedBytes>& opened() const { return opened_; }

 private:
  std::string model_path_;
  std::map<std::string, SharedBytes> opened_;  // By path.
};

// `raw`, if it has an owner, stands for the tensor's raw_data. Throws kBadInput unless the data
// fills the shape.
StoredArray ArrayOf(const Tensor& tensor, SharedBytes raw = {}, ExternalFiles* files = nullptr);

std::vector<double> ValuesOf(const StoredArray& array);

}  // namespace lockstep::onnx
