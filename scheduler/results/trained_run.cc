#include "scheduler/results/trained_run.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "engine/models/models.h"
#include "kernels/base/os/cpus.h"
#include "kernels/devices.h"
#include "scheduler/checkpoint/archive.h"
#include "scheduler/checkpoint/shard_files.h"
#include "scheduler/report/run_state.h"

namespace lockstep {
namespace {

LoadedJob JobOfRun(const RunChoice& choice) {
  InspectRun({choice.run});  // It says why a folder is no run.
  return LoadJob(RunPaths{choice.run}.job(), choice.overrides);
}

int64_t ChosenStep(const RunChoice& choice, const CheckpointArchive& archive) {
  const std::vector<int64_t> steps = archive.steps();
  if (steps.empty())
    throw BadInput(choice.run,
                   " has no checkpoint yet. trainctl stop saves one, and so does checkpoint.every");
  if (choice.step.empty()) return steps.back();
  if (choice.step == "best") {
    if (const std::optional<int64_t> best = archive.BestStep()) return *best;
    throw BadInput("no checkpoint of ", choice.run, " has been evaluated, so none is the best");
  }
  int64_t step = 0;
  if (absl::SimpleAtoi(choice.step, &step) && std::ranges::count(steps, step) > 0) return step;
  throw BadInput("--step is \"", choice.step, "\", but must be best or a step that ", choice.run,
                 " has a sound checkpoint of: ", absl::StrJoin(steps, ", "));
}

}  // namespace

TrainedRun::TrainedRun(const RunChoice& choice) : loaded_(JobOfRun(choice)), model_(loaded_.job) {
  const RunPaths paths = {choice.run};
  const JobStatus status = InspectRun(paths).status;
  if (std::error_code ignored; choice.step.empty() && status.state == JobState::kDone &&
                               std::filesystem::exists(paths.model(), ignored)) {
    step_ = status.step;
    OpenFinalWeights(paths.model());
    return;
  }
  const CheckpointArchive archive(paths.checkpoints(), {});
  step_ = ChosenStep(choice, archive);
  OpenCheckpoint(archive.FolderOf(step_));
}

// Its files are opened first, since a live run may prune them.
void TrainedRun::OpenCheckpoint(const std::string& folder) {
  layout_ = ReadManifest(folder).layout;
  for (int rank = 0; rank < layout_.mesh.ranks(); ++rank)
    files_.emplace_back(ShardPath(folder, rank));
  VerifyShards(folder, 0, 1);
}

void TrainedRun::OpenFinalWeights(const std::string& path) {
  for (const auto& [name, entry] : files_.emplace_back(path).entries())
    layout_.tensors[name].type = {IsFloat(entry.encoding) ? DType::kF32 : DType::kI64, entry.shape};
}

std::unique_ptr<Module> TrainedRun::BuildModule() const {
  TensorType input = {DType::kI32, {1}};
  if (const std::optional<Pretrained>& pretrained = model_.pretrained();
      pretrained && !model_.takes_tokens()) {
    const int64_t side = pretrained->config().Size("image_size", 224);
    input = {DType::kF32, {pretrained->config().Size("num_channels", 3), side, side}};
  }
  return BuildModel(model_.Config(), input);
}

TensorSource TrainedRun::WeightsFor(const std::vector<NamedTensorType>& tensors) const {
  std::map<std::string, std::string> base;
  for (const proto::Work::Source& source : model_.Sources(tensors)) {
    if (source.is_base()) base[source.name()] = source.name_in_file();
  }
  for (const auto& [name, type] : tensors) {
    if (HasSaved(name) ? layout_.tensors.at(name).type != type : !base.contains(name))
      throw BadInput("the run's weights do not fit its model: they have no ", name, " of ",
                     ToString(type));
  }
  return [this, base](const std::string& name, int64_t offset, std::span<std::byte> to) {
    if (!HasSaved(name)) {
      const std::string& name_in_file = base.at(name);
      return model_.pretrained()
          .value()
          .weights()
          .ReaderOf(name_in_file)
          .Read(name_in_file, DType::kF32, offset, to);
    }
    const StateShards& shards = layout_.tensors.at(name);
    shards.Assemble(layout_.mesh, offset, to,
                    [&](int rank, int64_t first, std::span<std::byte> part) {
                      files_[rank].Read(name, shards.type.dtype, first, part);
                    });
  };
}

std::unique_ptr<Device> TrainedRun::OpenItsDevice() const {
  // A run may have been copied from a host with another kind of GPU.
  const DeviceInventory gpus = FindGpus(job().cluster().device() == "cpu" ? "cpu" : "auto");
  const bool suits = !gpus.devices.empty() && !(gpus.kind == "mps" && job().train().reproducible());
  return OpenDevice(suits ? gpus.kind : "cpu",
                    {.threads = UsableCpus(), .tf32 = job().train().tf32()});
}

}  // namespace lockstep
