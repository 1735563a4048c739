#include "scheduler/worker/trainer.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <future>
#include <utility>

#include "comm/transports.h"
#include "engine/formats/gzip.h"
#include "engine/formats/safetensors.h"
#include "engine/training/plan_mesh.h"
#include "kernels/base/os/network.h"
#include "kernels/devices.h"
#include "proto/plan.pb.h"
#include "scheduler/job/engine_configs.h"
#include "scheduler/planner/inputs.h"
#include "scheduler/worker/parse.h"

namespace lockstep {
namespace {

void ThrowIfStopped(const std::stop_token& stop) {
  if (stop.stop_requested()) throw Error(ErrorKind::kAborted, "training was stopped");
}

}  // namespace

Trainer::Trainer(const proto::Work& work, const proto::Command::Prepare& place, int64_t generation,
                 Store& store, Uplink& uplink)
    : uplink_(uplink),
      sends_metrics_(place.rank() == 0),
      profiles_(work.profile()),
      job_(ParseFromCoordinator<proto::Job>(work.job())),
      timetable_(job_, work.train_samples(), work.eval_samples(), work.eval_batch()) {
  if (work.has_classes()) limits_.classes = work.classes();
  if (work.has_vocabulary()) limits_.vocabulary = work.vocabulary();
  // Compressed data takes a while to inflate, and connecting is mostly waiting.
  std::future<void> data = std::async(std::launch::async, [&] { OpenData(work); });
  device_ = OpenDevice(
      place.device(),
      {.threads = place.threads(), .index = place.device_index(), .tf32 = job_.train().tf32()});
  const proto::Cluster& cluster = job_.cluster();
  const std::string address =
      cluster.has_interface() ? AddressOfInterface(cluster.interface()) : place.address();
  const auto plan = ParseFromCoordinator<proto::Plan>(Inflate(work.plan(), "the plan").text());
  groups_ = JoinGroups(
      plan, {place.rank(), place.workers(), absl::StrCat("generation-", generation), address},
      [&](GroupOptions group) {
        group.warn = [this](const std::string& warning) {
          proto::Report report;
          report.set_warning(warning);
          uplink_.Send(std::move(report));
        };
        return Connect(place.transport(), group, store, device_.get());
      });
  replica_ = std::make_unique<Replica>(plan, *device_, groups_);
  layout_.mesh = MeshOf(plan);
  for (const proto::StateTensor& tensor : plan.state())
    layout_.tensors[tensor.name()] = ShardsOf(tensor);
  if (job_.model().has_weights()) LoadWeights(work);
  if (!work.checkpoint_prefix().empty())
    saver_.emplace(work, layout_, groups_.rank(), *replica_, uplink_);
  NoteDeviceMemory();
  data.get();
}

// Freeing a device's memory waits for its work, which may be a collective that no peer will join.
Trainer::~Trainer() {
  if (interrupted_) groups_.Abort();
}

void Trainer::NoteDeviceMemory() {
  if (const std::optional<DeviceMemory> memory = device_->memory())
    uplink_.NoteDevicePeak(memory->peak_bytes);
}

void Trainer::OpenData(const proto::Work& work) {
  CheckInputs(job_, work);
  train_data_ = OpenDataset(job_, Split::kTrain);
  eval_data_ = OpenDataset(job_, Split::kEval);
}

void Trainer::LoadWeights(const proto::Work& work) {
  const SafetensorsReader file(job_.model().weights());
  for (const proto::Work::Source& source : work.sources()) {
    const StateShards& shards = layout_.tensors.at(source.name());
    // The file may have been replaced since the coordinator checked it.
    file.Check({{source.name_in_file(), shards.type}}, [](const std::string&) { return true; });
    shards.Deal(
        layout_.mesh, groups_.rank(),
        [&](int64_t offset, std::span<std::byte> to) {
          file.Read(source.name_in_file(), shards.type.dtype, offset, to);
        },
        [&](int64_t offset, std::span<const std::byte> from) {
          replica_->WriteState(source.name(), offset, from);
        });
  }
}

std::string Trainer::Verify(const std::string& checkpoint) const {
  try {
    VerifyShards(checkpoint, groups_.rank(), layout_.mesh.ranks());
  } catch (const DamagedCheckpoint& error) {
    return error.what();
  }
  return "";
}

void Trainer::StartFrom(const proto::Command::Train& start) {
  start_ = start;
  if (start.after_step() == 0) return;
  LoadShards(start.checkpoint(), layout_, groups_.rank(),
             [this](const std::string& name, int64_t offset, std::span<const std::byte> from) {
               replica_->WriteState(name, offset, from);
             });
}

LoaderOptions Trainer::LoaderOptionsFor(Phase phase, int64_t first, int64_t last) const {
  return {first, last, limits_,
          [this, phase](int64_t global_size) { return replica_->Share(phase, global_size); }};
}

Trainer::Result Trainer::Train(const std::stop_token& stop, const std::stop_token& vote) {
  using Time = std::chrono::steady_clock;
  const std::stop_callback abort(stop, [this] { groups_.Abort(); });
  const LearningRateSchedule schedule =
      ScheduleOf(job_, start_.schedule_steps() > 0 ? start_.schedule_steps() : timetable_.steps());
  const int64_t first_step = start_.after_step() + 1;
  SaveTimes saves(job_.checkpoint(), start_.has_best_eval_loss()
                                         ? std::optional(start_.best_eval_loss())
                                         : std::nullopt);
  Time::time_point last_end = Time::now();
  Loader loader(train_data_.value(), timetable_.train(),
                LoaderOptionsFor(Phase::kTrain, first_step, timetable_.steps()));
  // A device that runs behind the host gets the next step before this one's metrics are read.
  const int64_t lead = device_->is_host() || profiles_ ? 0 : 1;
  int64_t started = first_step - 1;
  std::array<int64_t, 2> samples = {};
  proto::StepMetrics metrics;
  interrupted_ = true;
  int64_t last_step = timetable_.steps();
  // The run has been cut to the length of its checkpoint.
  if (started == last_step && timetable_.eval() && !start_.is_evaluated())
    Evaluate(last_step, stop);
  for (int64_t step = first_step; step <= last_step; ++step) {
    // The first step pays for touching its memory, so it is profiled only if it is the only one.
    if (profiles_ && step == std::min(first_step + 1, last_step)) StartProfile();
    const Time::time_point begin = Time::now();
    const bool needs_state = timetable_.EvaluatesAfter(step) || saves.IsDueAfter(step);
    const int64_t last_to_start = needs_state ? step : std::min(step + lead, last_step);
    while (started < last_to_start) {
      ThrowIfStopped(stop);
      const Batch& batch = NextBatch(loader);
      replica_->SetVote({vote.stop_requested(), sends_metrics_ && saves.IsTimeUp()});
      samples[++started % samples.size()] = batch.global_size;
      replica_->StartStep(started, schedule.At(started), batch);
    }
    const StepResult result = replica_->FinishStep();
    if (timeline_) timeline_->OnTrainingStep(begin);
    metrics.set_step(step);
    metrics.set_learning_rate(schedule.At(step));
    metrics.set_samples(samples[step % samples.size()]);
    const Time::time_point end = Time::now();
    metrics.set_loss(result.loss);
    metrics.set_grad_norm(result.grad_norm);
    metrics.set_seconds(std::chrono::duration<double>(end - std::exchange(last_end, end)).count());
    if (!result.applied) {
      interrupted_ = started > step;
      return {step - 1, metrics};
    }
    // Every rank is as far ahead as this one.
    if (result.carried.stop) last_step = started;
    if (result.carried.save && !saves.is_agreed()) saves.AgreeOn(started);

    if (sends_metrics_) uplink_.Note(metrics);
    uplink_.NoteProgress(step, replica_->sent_bytes());
    if (step == first_step) {
      NoteDeviceMemory();
      uplink_.Flush();
    }
    // A step's time leaves out an evaluation, but not a wait for a checkpoint.
    std::optional<double> eval_loss;
    if (timetable_.EvaluatesAfter(step)) {
      eval_loss = Evaluate(step, stop);
      last_end = Time::now();
    }
    const bool is_best = eval_loss && saves.IsNewBest(*eval_loss);
    if (is_best || step == last_step || saves.IsDueAfter(step)) {
      Save(step, eval_loss, /*is_last=*/step == last_step, stop);
      saves.NoteSaved(step);
    }
  }
  interrupted_ = false;
  if (timeline_) SendProfile();
  return {last_step};
}

void Trainer::Save(int64_t step, std::optional<double> eval_loss, bool is_last,
                   const std::stop_token& stop) {
  if (!saver_) return;
  proto::Report::Saved what;
  what.set_step(step);
  if (eval_loss) what.set_eval_loss(*eval_loss);
  if (is_last) return saver_->Write(what, stop);
  saver_->Start(what, stop);
}

const Batch& Trainer::NextBatch(Loader& loader) {
  const Timeline::Clock::time_point begin = Timeline::Clock::now();
  const Batch& batch = loader.Next();
  if (timeline_) timeline_->OnBatch(begin);
  return batch;
}

void Trainer::StartProfile() {
  timeline_ = std::make_unique<Timeline>();
  replica_->Observe(timeline_.get());
}

void Trainer::SendProfile() {
  const std::string bytes = timeline_->profile().SerializeAsString();
  for (size_t offset = 0; offset < bytes.size(); offset += kChunkBytes) {
    proto::Report report;
    report.set_profile_chunk(bytes.substr(offset, kChunkBytes));
    uplink_.Send(std::move(report));
  }
}

double Trainer::Evaluate(int64_t step, const std::stop_token& stop) {
  const Sampler& sampler = timetable_.eval().value();
  Loader loader(eval_data_.value(), sampler,
                LoaderOptionsFor(Phase::kEvaluate, 1, sampler.steps_per_epoch()));
  EvalSums total;
  for (int64_t index = 0; index < sampler.steps_per_epoch(); ++index) {
    ThrowIfStopped(stop);
    replica_->Evaluate(loader.Next(), total);
  }
  proto::EvalMetrics metrics;
  metrics.set_step(step);
  metrics.set_loss(total.loss / total.targets);
  if (LossOf(job_) != Loss::kMse) metrics.set_accuracy(total.correct / total.targets);
  metrics.set_samples(sampler.samples_per_epoch());
  if (sends_metrics_) uplink_.Note(metrics);
  uplink_.NoteProgress(step, replica_->sent_bytes());
  return metrics.loss();
}

std::string Trainer::ReadState(const proto::StateRange& range) {
  std::string bytes(range.size(), '\0');
  replica_->ReadState(range.name(), range.offset(), std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

}  // namespace lockstep
