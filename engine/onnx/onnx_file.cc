#include "engine/onnx/onnx_file.h"

#include "engine/onnx/onnx_module.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

class OnnxFile final : public ModelFile {
 public:
  explicit OnnxFile(const std::string& path)
      : graph_(std::make_shared<const TrainableGraph>(AssignRoles(onnx::ReadGraph(path)))) {}

  std::unique_ptr<Module> Build() const override { return std::make_unique<OnnxModule>(graph_); }
  bool Supplies(const std::string& variable) const override {
    return graph_->initializers.contains(variable);
  }
  std::vector<std::string> paths() const override { return graph_->paths; }

  void Read(const std::string& variable, DType dtype, int64_t offset,
            std::span<std::byte> to) const override {
    const int64_t first = offset / SizeOf(dtype);
    const int64_t count = std::ssize(to) / SizeOf(dtype);
    // The file may have been replaced since another process checked it.
    if (!Supplies(variable) || first + count > NumElements(graph_->initializers.at(variable).shape))
      throw BadInput(graph_->paths[0], ": the tensor ", QuoteFileText(variable), " has changed");
    const StoredArray& array = graph_->initializers.at(variable);
    const int64_t size = SizeOf(array.encoding);
    const std::span from = array.data.bytes.subspan(first * size, count * size);
    if (dtype == DType::kF32) {
      Decode(array.encoding, from.data(), std::span(reinterpret_cast<float*>(to.data()), count));
    } else {
      std::vector<double> values(count);
      Decode(array.encoding, from.data(), std::span(values));
      for (int64_t i = 0; i < count; ++i) StoreElement(dtype, to.data(), i, values[i]);
    }
    array.data.Release(from);
  }

  std::vector<std::string> warnings() const override {
    const std::optional<std::string> lost = WarningOfLostParameters(*graph_);
    return lost ? std::vector{*lost} : std::vector<std::string>();
  }

 private:
  std::shared_ptr<const TrainableGraph> graph_;
};

}  // namespace

std::unique_ptr<ModelFile> OpenOnnxModel(const std::string& path) try {
  return std::make_unique<OnnxFile>(path);
} catch (const Error& error) {
  if (std::string_view(error.what()).starts_with(path + ":")) throw;
  throw Error(error.kind(), absl::StrCat(path, ": ", error.what()));
}

}  // namespace lockstep
