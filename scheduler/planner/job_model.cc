#include "scheduler/planner/job_model.h"

#include <filesystem>

#include "engine/onnx/onnx_file.h"
#include "engine/portable/traced_file.h"
#include "engine/text/text_encoder.h"
#include "scheduler/hub/hub_model.h"
#include "scheduler/job/engine_configs.h"

namespace lockstep {
namespace {

// The weights come last, once it is known that they can be used.
void FetchModel(const HubModel& model, const std::string& name) {
  model.Require(kConfigName);
  if (CheckedFamilyOf(Settings(model.folder() + "/" + kConfigName)).takes_tokens()) {
    model.Fetch(kTokenizerName);
    for (const char* file : kTokenizerCompanions) model.Fetch(file);
  } else {
    model.Fetch(kPreprocessorName);
  }
  if (model.Fetch(kWeightsName)) return;
  if (model.Fetch(kWeightsIndexName)) {
    for (const std::string& shard : ShardsInIndex(model.folder() + "/" + kWeightsIndexName))
      model.Require(shard);
    return;
  }
  if (model.Has("pytorch_model.bin") || model.Has("pytorch_model.bin.index.json"))
    throw BadInput(name, " has no safetensors. ", kConvertPickles);
  model.Require(kWeightsName);
}

}  // namespace

bool HasModelFile(const proto::Job& job) {
  return job.model().has_onnx() || job.model().has_traced();
}

const char* KeyOfModelFiles(const proto::Job& job) {
  return HasModelFile(job) ? "model.path" : "model.from";
}

JobModel::JobModel(const proto::Job& job) : job_(job) {
  if (job.model().has_onnx()) file_ = OpenOnnxModel(job.model().onnx().path());
  if (!job.model().traced().path().empty()) file_ = OpenTracedModel(job.model().traced().path());
  if (!job.model().has_pretrained()) return;
  const proto::Model::Pretrained& keys = job.model().pretrained();
  if (keys.from().starts_with('/')) {
    pretrained_.emplace(keys.from());
    return;
  }
  const HubModel model(keys.from(), keys.has_revision() ? keys.revision() : "main");
  FetchModel(model, keys.from());
  commit_ = model.commit();
  pretrained_.emplace(model.folder());
}

std::optional<Lora> JobModel::lora() const {
  if (!job_.model().pretrained().has_lora()) return std::nullopt;
  const proto::Model::Lora& keys = job_.model().pretrained().lora();
  return Lora{keys.rank(), keys.alpha(), {keys.targets().begin(), keys.targets().end()}};
}

bool JobModel::takes_tokens() const {
  return pretrained_ ? pretrained_->family().takes_tokens()
                     : job_.model().has_gpt2() || job_.model().has_llama();
}

ModelConfig JobModel::Config(const Origins& origins) const {
  if (file_) return ModelBuilder([file = file_](const TensorType&) { return file->Build(); });
  if (!pretrained_) return ModelConfigOf(job_, origins);
  const proto::Model::Pretrained& keys = job_.model().pretrained();
  return pretrained_->Builder(
      {keys.classes(), keys.has_dropout() ? std::optional(keys.dropout()) : std::nullopt}, lora());
}

DataConfig JobModel::Data() const {
  DataConfig config = DataConfigOf(job_);
  if (std::error_code ignored; std::filesystem::is_directory(config.tokenizer, ignored))
    config.tokenizer += std::string("/") + kTokenizerName;
  if (!pretrained_) return config;
  if (!takes_tokens()) {
    const int64_t size = config.fit.size;
    config.fit = pretrained_->image_fit();
    if (size > 0) config.fit.size = size;
  } else if (!job_.data().text().has_tokenizer() && !job_.data().jsonl().has_tokenizer()) {
    config.tokenizer = pretrained_->folder() + "/" + kTokenizerName;
  }
  return config;
}

bool JobModel::IsBase(const std::string& tensor) const {
  return pretrained_ && job_.model().pretrained().has_lora() && !IsAdapter(tensor) &&
         !pretrained_->IsOfClassifier(tensor);
}

std::vector<proto::Work::Source> JobModel::Sources(
    const std::vector<NamedTensorType>& tensors) const {
  std::vector<proto::Work::Source> sources;
  for (const NamedTensorType& tensor : tensors) {
    if (file_ && file_->Supplies(tensor.name)) sources.emplace_back().set_name(tensor.name);
  }
  if (!pretrained_) return sources;
  for (const auto& [name, name_in_file] : pretrained_->Match(tensors)) {
    proto::Work::Source& source = sources.emplace_back();
    source.set_name(name);
    source.set_name_in_file(name_in_file);
    source.set_file(pretrained_->weights().FileOf(name_in_file));
    source.set_is_base(IsBase(name));
  }
  return sources;
}

std::string JobModel::PathOf(const proto::Work::Source& source) const {
  return std::filesystem::path(pretrained_ ? pretrained_->folder() : "") / source.file();
}

}  // namespace lockstep
