// The way of a job that goes well, from the last worker's joining. ending.cc has how one ends.
#include "scheduler/coordinator/coordinator.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "kernels/base/number_text.h"
#include "kernels/base/os/signals.h"

namespace lockstep {
namespace {

// Rank 0's heartbeats carry the metrics, so they come often enough for a progress bar.
Duration HeartbeatInterval(int rank, Duration failure_timeout) {
  return std::min<Duration>(std::chrono::milliseconds(rank == 0 ? 200 : 1000), failure_timeout / 4);
}

Error DivergenceError(const proto::StepMetrics& step) {
  const bool in_loss = !std::isfinite(step.loss());
  const float value = in_loss ? step.loss() : step.grad_norm();
  return Failure("the ", in_loss ? "loss" : "gradient", " is not finite (",
                 std::isnan(value) ? "NaN" : ExactText(value), ") at step ", step.step(),
                 ", which was not applied. Check the data for NaN and infinity, or lower "
                 "optimizer.lr");
}

}  // namespace

Coordinator::Coordinator(CoordinatorOptions options, Clock clock, Outbox& outbox,
                         JobObserver& observer)
    : options_(std::move(options)),
      clock_(std::move(clock), 2 * tick_interval()),
      outbox_(outbox),
      observer_(observer),
      deadline_(options_.join_timeout),
      hellos_(options_.workers),
      next_reminder_(std::min<Duration>(std::chrono::seconds(2), options_.join_timeout / 4)),
      members_(options_.workers),
      unfinished_(options_.workers) {
  status_.step = options_.step;
  status_.steps = options_.steps;
  status_.eval = options_.eval;
  status_.coordinator = options_.address;
  status_.launch = options_.launch;
  for (int rank = 0; rank < options_.workers; ++rank) {
    status_.workers.push_back({.rank = rank, .device = options_.equipment.device});
  }
}

Duration Coordinator::tick_interval() const {
  return std::min<Duration>(std::chrono::milliseconds(250), options_.failure_timeout / 8);
}

void Coordinator::OnReport(ConnectionId from, const proto::Report& report) {
  const auto known = ranks_.find(from);
  if (known == ranks_.end()) {
    if (report.has_hello()) Admit(from, report.hello());
    if (report.has_exit()) OnExit(report.exit());
    return;
  }
  const int rank = known->second;
  members_[rank].last_heard = clock_.Now();
  if (report.has_log()) return observer_.OnLog(rank, report.log());
  if (report.has_signal()) {
    return Stop(report.signal(), absl::StrCat(DescribeSignal(report.signal()), " to worker ", rank,
                                              " (", hellos_[rank].host(), ")"));
  }
  if (report.generation() != generation_) return;
  if (report.has_heartbeat()) {
    Absorb(rank, report.heartbeat());
  } else if (stage_ > Stage::kPlanning && stage_ < Stage::kEnding) {
    Handle(rank, report);
  }
}

void Coordinator::Seat() {
  try {
    places_ = SeatWorkers(hellos_, options_.equipment);
  } catch (const Error& error) {
    return Fail(error);
  }
  status_.state = JobState::kStarting;
  if (options_.workers > 1) status_.backend = places_.front().transport();
  for (proto::Command::Prepare& place : places_) {
    WorkerStatus& worker = status_.workers[place.rank()];
    worker.threads = place.threads();
    if (place.device() != "cpu") absl::StrAppend(&worker.device, ":", place.device_index());
    place.set_heartbeat_milliseconds(HeartbeatInterval(place.rank(), options_.failure_timeout) /
                                     std::chrono::milliseconds(1));
  }
  stage_ = Stage::kPlanning;
  observer_.OnMilestone(status_);
  if (!options_.work.empty()) Prepare(options_.work, 1);
}

void Coordinator::Survey(const proto::Command::Survey& survey) {
  surveys_.assign(options_.workers, "");
  StartGeneration(Stage::kSurveying, "", &survey);
}

void Coordinator::Prepare(const std::string& work, int holders) {
  holders_ = holders;
  StartGeneration(Stage::kPreparing, work, nullptr);
  if (stop_ && stage_ == Stage::kPreparing) BroadcastStop();
}

void Coordinator::StartGeneration(Stage stage, const std::string& work,
                                  const proto::Command::Survey* survey) {
  if (stage_ != Stage::kPlanning) return;
  stage_ = stage;
  unfinished_ = options_.workers;
  rendezvous_.emplace(++generation_, outbox_);
  for (size_t offset = 0; offset < work.size(); offset += kChunkBytes) {
    const auto command = NewCommand();
    command->set_work_chunk(work.substr(offset, kChunkBytes));
    Broadcast(command);
  }
  for (const auto& [connection, rank] : ranks_) {
    const auto command = NewCommand();
    *command->mutable_prepare() = places_[rank];
    if (survey != nullptr) *command->mutable_prepare()->mutable_survey() = *survey;
    outbox_.Send(connection, command);
    members_[rank].last_heard = clock_.Now();
  }
}

void Coordinator::Verify(const std::string& checkpoint) {
  if (stage_ != Stage::kReady) return;
  stage_ = Stage::kVerifying;
  unfinished_ = options_.workers;
  damage_.clear();
  for (Member& member : members_) member.finished = Stage::kReady;
  const auto command = NewCommand();
  command->set_verify(checkpoint);
  Broadcast(command);
}

void Coordinator::Train(const proto::Command::Train& start) {
  if (stage_ != Stage::kReady) return;
  stage_ = Stage::kTraining;
  status_.step = start.after_step();
  if (status_.eval && status_.eval->step() > status_.step) status_.eval.reset();
  unfinished_ = options_.workers;
  status_.state = JobState::kRunning;
  observer_.OnMilestone(status_);
  const auto command = NewCommand();
  *command->mutable_train() = start;
  Broadcast(command);
}

void Coordinator::Handle(int rank, const proto::Report& report) {
  switch (report.kind_case()) {
    case proto::Report::kStoreSet:
      rendezvous_->Set(report.store_set());
      break;
    case proto::Report::kStoreGet:
      rendezvous_->Get(*members_[rank].connection, report.store_get());
      break;
    case proto::Report::kSurveyed:
      if (stage_ == Stage::kSurveying) surveys_[rank] = report.surveyed();
      if (AllHaveFinished(rank, Stage::kSurveying)) stage_ = Stage::kPlanning;
      break;
    case proto::Report::kReady:
      if (!AllHaveFinished(rank, Stage::kPreparing)) break;
      stage_ = Stage::kReady;
      if (!options_.work.empty()) Train({});
      break;
    case proto::Report::kVerified:
      if (damage_.empty()) damage_ = report.verified();
      if (AllHaveFinished(rank, Stage::kVerifying)) stage_ = Stage::kReady;
      break;
    case proto::Report::kSaved:
      saved_.emplace_back(rank, report.saved());
      break;
    case proto::Report::kTrained:
      if (!AllHaveFinished(rank, Stage::kTraining)) break;
      stage_ = Stage::kTrained;
      if (stop_ && report.trained().step() < status_.steps) End(*stop_);
      break;
    case proto::Report::kWarning:
      if (warnings_.insert(report.warning()).second) observer_.OnWarning(report.warning());
      break;
    case proto::Report::kProfileChunk:
      profiles_[rank] += report.profile_chunk();
      break;
    case proto::Report::kState:
      ReceiveState(rank, report.state());
      break;
    case proto::Report::kDiverged:
      Fail(DivergenceError(report.diverged().step()));
      break;
    case proto::Report::kFailed: {
      // Bad input is never the echo of a peer's death.
      const bool bad_input = report.failed().bad_input();
      Blame({.rank = rank,
             .evidence = bad_input ? Evidence::kConclusive : Evidence::kReported,
             .what = "failed",
             .detail = report.failed().message(),
             .kind = bad_input ? ErrorKind::kBadInput : ErrorKind::kFailed});
      break;
    }
    default:
      break;
  }
}

bool Coordinator::AllHaveFinished(int rank, Stage stage) {
  if (stage_ != stage || std::exchange(members_[rank].finished, stage) == stage) return false;
  return --unfinished_ == 0 && !fault_;
}

void Coordinator::Absorb(int rank, const proto::Report::Heartbeat& heartbeat) {
  status_.workers[rank].peak_bytes = heartbeat.peak_bytes();
  status_.workers[rank].sent_bytes = heartbeat.sent_bytes();
  status_.step = std::max(status_.step, heartbeat.step());
  for (const proto::Metrics& metrics : heartbeat.metrics()) {
    if (metrics.has_eval()) status_.eval = metrics.eval();
    observer_.OnMetrics(metrics);
  }
}

void Coordinator::ReadState(int rank, const std::string& name, int64_t offset,
                            std::span<std::byte> to) {
  const std::optional<ConnectionId> holder = members_.at(rank).connection;
  read_from_ = rank;
  unread_ = to;
  if (stage_ != Stage::kTrained || !holder) return;
  const auto size = static_cast<int64_t>(to.size());
  for (int64_t done = 0; done < size; done += kChunkBytes) {
    const auto command = NewCommand();
    proto::StateRange& range = *command->mutable_read_state();
    range.set_name(name);
    range.set_offset(offset + done);
    range.set_size(std::min(kChunkBytes, size - done));
    outbox_.Send(*holder, command);
  }
}

void Coordinator::ReceiveState(int rank, const std::string& bytes) {
  if (rank != read_from_ || !reading() ||
      bytes.size() != std::min<size_t>(kChunkBytes, unread_.size())) {
    Blame({.rank = rank, .what = "sent state that was not asked for"});
    return;
  }
  std::memcpy(unread_.data(), bytes.data(), bytes.size());
  unread_ = unread_.subspan(bytes.size());
}

std::shared_ptr<proto::Command> Coordinator::NewCommand() const {
  auto command = std::make_shared<proto::Command>();
  command->set_generation(generation_);
  return command;
}

void Coordinator::Broadcast(const std::shared_ptr<const proto::Command>& command) {
  for (const auto& [connection, rank] : ranks_) outbox_.Send(connection, command);
}

}  // namespace lockstep
