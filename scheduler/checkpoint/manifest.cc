#include "scheduler/checkpoint/manifest.h"

#include <libdeflate.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "engine/formats/stored_array.h"
#include "engine/graph/op_def.h"
#include "kernels/base/file/mapped_file.h"

namespace lockstep {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kLargestManifestBytes = size_t{64} << 20;
constexpr int kDeepestManifest = 8;
constexpr int kMostShardFiles = 1 << 20;
// The last key holds the checksum of all the bytes before it.
constexpr std::string_view kSeal = ",\n \"manifest_crc32\": ";

std::string Sealed(std::string_view open_object) {
  FileDigest digest;
  digest.Add(open_object);
  return absl::StrCat(open_object, kSeal, digest.checksum, "\n}\n");
}

Json TensorJson(const std::string& name, const StateShards& shards) {
  Json tensor = {{"name", name},
                 {"dtype", NameOf(shards.type.dtype)},
                 {"shape", shards.type.shape},
                 {"stage", shards.stages.front()},
                 {"rows_shared", shards.over_data}};
  if (const Placement& cut = shards.over_tensor; cut.sharded())
    tensor["split"] = {{"dim", cut.dim}, {"outer", cut.outer}, {"bounds", cut.bounds.List()}};
  return tensor;
}

void Require(bool holds, std::string_view what) {
  if (!holds) throw Failure("it has impossible ", what);
}

StateShards TensorOf(const Json& tensor, const Parallelism& mesh) {
  const std::optional<DType> dtype = ParseDType(tensor.at("dtype").get<std::string>());
  if (!dtype) throw Failure("it has an unknown dtype");
  StateShards shards = {.type = {*dtype, tensor.at("shape").get<Shape>()},
                        .stages = {tensor.at("stage").get<int>()},
                        .over_data = tensor.at("rows_shared")};
  const Shape& shape = shards.type.shape;
  CheckShape(shape);
  Require(shards.stages[0] >= 0 && shards.stages[0] < mesh.pipeline, "stages");
  Require(!shards.over_data || !shape.empty(), "rows");
  if (!tensor.contains("split")) return shards;
  const Json& split = tensor.at("split");
  const Placement cut = {Placement::Kind::kSharded, split.at("dim"), split.at("outer"),
                         Bounds::Of(split.at("bounds"))};
  Require(cut.dim >= 0 && cut.dim < std::ssize(shape) && cut.bounds.parts() == mesh.tensor &&
              cut.outer > 0 && shape[cut.dim] % cut.outer == 0 &&
              shape[cut.dim] / cut.outer == cut.bounds.extent(),
          "splits");
  shards.over_tensor = cut;
  return shards;
}

Manifest ManifestOf(const Json& json) {
  Manifest manifest = {
      {json.at("step"), json.at("final"), json.at("schedule_steps"), json.at("train_samples")}};
  if (!json.at("eval_loss").is_null())
    manifest.summary.eval_loss = json.at("eval_loss").get<double>();
  Require(manifest.summary.step > 0 && manifest.summary.schedule_steps > 0, "steps");
  Parallelism& mesh = manifest.layout.mesh;
  mesh = {json.at("mesh").at("data"), json.at("mesh").at("tensor"), json.at("mesh").at("pipeline")};
  int64_t ranks = 1;
  for (const int size : {mesh.data, mesh.tensor, mesh.pipeline}) {
    ranks *= size;
    Require(size > 0 && ranks <= kMostShardFiles, "sizes of its mesh");
  }
  for (const Json& file : json.at("files"))
    manifest.files.push_back({file.at("size"), file.at("crc32")});
  Require(std::ssize(manifest.files) == ranks, "files");
  for (const Json& tensor : json.at("tensors"))
    manifest.layout.tensors[tensor.at("name")] = TensorOf(tensor, mesh);
  return manifest;
}

}  // namespace

void FileDigest::Add(std::string_view bytes) {
  size += std::ssize(bytes);
  if (!bytes.empty()) checksum = libdeflate_crc32(checksum, bytes.data(), bytes.size());
}

std::string ShardPath(const std::string& folder, int rank) {
  return absl::StrCat(folder, "/shard-", rank, ".safetensors");
}

std::string ManifestJson(const Manifest& manifest) {
  const CheckpointSummary& summary = manifest.summary;
  const Parallelism& mesh = manifest.layout.mesh;
  const Json head = {
      {"format", kCheckpointFormat},
      {"step", summary.step},
      {"final", summary.is_final},
      {"schedule_steps", summary.schedule_steps},
      {"train_samples", summary.train_samples},
      {"eval_loss", summary.eval_loss ? Json(*summary.eval_loss) : Json()},
      {"mesh", {{"data", mesh.data}, {"tensor", mesh.tensor}, {"pipeline", mesh.pipeline}}}};
  std::string text = "{";
  for (const auto& [key, value] : head.items())
    absl::StrAppend(&text, "\n \"", key, "\": ", value.dump(), ",");
  // A line for each file and each tensor.
  const auto add_item = [&](const Json& item) {
    absl::StrAppend(&text, text.back() == '[' ? "" : ",", "\n  ", item.dump());
  };
  text += "\n \"files\": [";
  for (const FileDigest& file : manifest.files)
    add_item({{"size", file.size}, {"crc32", file.checksum}});
  text += "\n ],\n \"tensors\": [";
  for (const auto& [name, shards] : manifest.layout.tensors) add_item(TensorJson(name, shards));
  return Sealed(text + "\n ]");
}

Manifest ReadManifest(const std::string& folder) {
  const std::string path = absl::StrCat(folder, "/", kManifestName);
  if (std::error_code error; !std::filesystem::exists(path, error) && !error)
    throw DamagedCheckpoint(path + " is missing");
  const SharedBytes file = MapFile(path);
  const std::string_view text = file.text();
  if (text.size() > kLargestManifestBytes) throw DamagedCheckpoint(path + " is over 64 MiB");
  const Json json = Json::parse(
      text, [](int depth, Json::parse_event_t, Json&) { return depth <= kDeepestManifest; },
      /*allow_exceptions=*/false);
  if (json.contains("format") && json["format"].is_number() && json["format"] > kCheckpointFormat) {
    throw BadInput(folder, " has checkpoint format ", json["format"].dump(),
                   ", and this Lockstep reads up to ", kCheckpointFormat,
                   ". Install a newer one to resume it");
  }
  if (text != Sealed(text.substr(0, text.rfind(kSeal))))
    throw DamagedCheckpoint(path + " does not match its checksum");
  try {
    return ManifestOf(json);
  } catch (const std::exception& error) {
    throw DamagedCheckpoint(absl::StrCat(path, ": ", QuoteFileText(error.what())));
  }
}

}  // namespace lockstep
