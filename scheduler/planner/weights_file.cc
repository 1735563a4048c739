#include "scheduler/planner/weights_file.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/strip.h"
#include "engine/formats/safetensors.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

constexpr std::string_view kGpt2Prefix = "transformer.";
constexpr const char* kGpt2Embedding = "transformer.wte.weight";
constexpr const char* kGpt2Head = "lm_head.weight";

std::string Gpt2NameInFile(const SafetensorsReader& file, const std::string& name) {
  const auto& entries = file.entries();
  const bool bare = entries.contains("wte.weight") || entries.contains("wpe.weight");
  const std::string usual(bare ? absl::StripPrefix(name, kGpt2Prefix) : std::string_view(name));
  const bool only_as_head =
      name == kGpt2Embedding && !entries.contains(usual) && entries.contains(kGpt2Head);
  return only_as_head ? kGpt2Head : usual;
}

bool IsGpt2Extra(const std::string& name) {
  return name == kGpt2Head || name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias");
}

bool HoldSameValues(const SafetensorsReader& file, const std::string& a, const std::string& b) {
  const Shape& shape = file.entries().at(a).shape;
  if (shape != file.entries().at(b).shape) return false;
  const int64_t bytes = TensorType{DType::kF32, shape}.bytes();
  std::vector<std::byte> from_a;
  std::vector<std::byte> from_b;
  for (int64_t offset = 0; offset < bytes && from_a == from_b; offset += kSafetensorsChunkBytes) {
    from_a.resize(std::min(kSafetensorsChunkBytes, bytes - offset));
    from_b.resize(from_a.size());
    file.Read(a, DType::kF32, offset, from_a);
    file.Read(b, DType::kF32, offset, from_b);
  }
  return from_a == from_b;
}

}  // namespace

std::map<std::string, std::string> MatchWeights(const std::string& path,
                                                const std::vector<ModelTensor>& tensors,
                                                WeightNaming naming) {
  const SafetensorsReader file(path);
  const bool gpt2 = naming == WeightNaming::kGpt2;
  std::vector<ExpectedTensor> expected;
  std::map<std::string, std::string> names_in_file;
  for (const ModelTensor& tensor : tensors) {
    const std::string name = gpt2 ? Gpt2NameInFile(file, tensor.name) : tensor.name;
    expected.push_back({name, tensor.type, name.ends_with(".num_batches_tracked")});
    if (file.entries().contains(name)) names_in_file[tensor.name] = name;
  }
  file.Check(expected, [&](const std::string& name) { return gpt2 && IsGpt2Extra(name); });

  if (gpt2 && file.entries().contains(kGpt2Head)) {
    const std::string& embedding = names_in_file.at(kGpt2Embedding);
    if (embedding != kGpt2Head && !HoldSameValues(file, embedding, kGpt2Head)) {
      throw BadInput(path, ": ", kGpt2Head, " differs from ", embedding,
                     ", but gpt2 ties the two. Remove the one that you do not want");
    }
  }
  return names_in_file;
}

std::set<std::string> BaseOf(const proto::Work& work) {
  std::set<std::string> names;
  for (const proto::Work::Source& source : work.sources()) {
    if (source.is_base()) names.insert(source.name());
  }
  return names;
}

std::map<std::string, StateShards> WithoutBase(std::map<std::string, StateShards> state,
                                               const proto::Work& work) {
  for (const std::string& name : BaseOf(work)) state.erase(name);
  return state;
}

}  // namespace lockstep
