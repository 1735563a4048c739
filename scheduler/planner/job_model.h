#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/models/model_file.h"
#include "engine/pretrained/pretrained.h"
#include "proto/control.pb.h"
#include "scheduler/job/job_file.h"

namespace lockstep {

// A job's model, and the files that it starts from. Faults are kBadInput errors.
class JobModel {
 public:
  // It downloads a pretrained model that this host lacks. The job must outlive it.
  explicit JobModel(const proto::Job& job);

  const std::optional<Pretrained>& pretrained() const { return pretrained_; }
  // Null unless the model is an ONNX file, or has been traced.
  const ModelFile* file() const { return file_.get(); }
  const std::string& commit() const { return commit_; }  // Empty unless it is from the hub.
  std::optional<Lora> lora() const;
  bool takes_tokens() const;

  ModelConfig Config(const Origins& origins = Origins()) const;
  // The job's, with the model's own tokenizer and way to resize images.
  DataConfig Data() const;

  // For each of the model's tensors that its own files supply.
  std::vector<proto::Work::Source> Sources(const std::vector<NamedTensorType>& tensors) const;
  // Whether LoRA leaves it as the pretrained files have it.
  bool IsBase(const std::string& tensor) const;
  std::string PathOf(const proto::Work::Source& source) const;

 private:
  const proto::Job& job_;
  std::string commit_;
  std::optional<Pretrained> pretrained_;
  std::shared_ptr<const ModelFile> file_;
};

// The key that names the files of a job's model.
const char* KeyOfModelFiles(const proto::Job& job);
bool HasModelFile(const proto::Job& job);

}  // namespace lockstep
