#include "scheduler/coordinator/simulated_cluster.h"

#include <algorithm>

namespace lockstep {

SimulatedCluster::SimulatedCluster(const CoordinatorOptions& options)
    : workers_(options.workers), coordinator_(options, [this] { return now_; }, *this, *this) {}

void SimulatedCluster::Join(ConnectionId connection, int slot) {
  proto::Report report;
  report.mutable_hello()->mutable_seat()->set_slot(slot);
  report.mutable_hello()->set_host(absl::StrCat("node-", slot));
  report.mutable_hello()->set_pid(1000 + slot);
  coordinator_.OnReport(connection, report);
  Settle();
}

void SimulatedCluster::JoinAll() {
  for (int rank = static_cast<int>(workers_.size()) - 1; rank >= 0; --rank) Join(rank, rank);
}

void SimulatedCluster::Report(int rank, const std::function<void(proto::Report&)>& fill) {
  proto::Report report;
  report.set_generation(workers_[rank].generation);
  fill(report);
  coordinator_.OnReport(rank, report);
}

void SimulatedCluster::Kill(int rank) {
  workers_[rank].alive = false;
  proto::WorkerExit exit;
  exit.set_slot(rank);
  exit.set_host(absl::StrCat("node-", rank));
  exit.set_pid(1000 + rank);
  exit.set_how("was killed by signal 9");
  coordinator_.OnExit(exit);
}

void SimulatedCluster::FinishTraining(std::optional<int64_t> step) {
  for (int rank = 0; std::cmp_less(rank, workers_.size()); ++rank) {
    workers_[rank].step = step.value_or(coordinator_.status().steps);
    Heartbeat(rank);
    Report(rank,
           [&](proto::Report& report) { report.mutable_trained()->set_step(workers_[rank].step); });
  }
}

void SimulatedCluster::Settle() {
  while (!in_flight_.empty()) {
    const auto [to, command] = std::move(in_flight_.front());
    in_flight_.pop_front();
    if (!command->dismiss().refusal().empty()) {
      refusals_.push_back(command->dismiss().refusal());
    } else if (workers_[to].alive) {
      Obey(static_cast<int>(to), *command);
    }
  }
}

void SimulatedCluster::RunFor(Duration time) {
  for (const Duration end = now_ + time; now_ < end;) {
    now_ += coordinator_.tick_interval();
    for (int rank = 0; std::cmp_less(rank, workers_.size()); ++rank) {
      if (workers_[rank].alive) Heartbeat(rank);
    }
    coordinator_.Tick();
    Settle();
  }
}

void SimulatedCluster::PauseFor(Duration time) {
  now_ += time;
  coordinator_.Tick();
}

void SimulatedCluster::Send(ConnectionId to, std::shared_ptr<const proto::Command> command) {
  largest_command_ = std::max(largest_command_, command->ByteSizeLong());
  in_flight_.emplace_back(to, std::move(command));
}

void SimulatedCluster::Obey(int rank, const proto::Command& command) {
  Worker& worker = workers_[rank];
  worker.generation = command.generation();
  worker.work += command.work_chunk();
  worker.training = worker.training || command.has_train();
  worker.votes_to_stop = worker.votes_to_stop || command.has_stop();
  if (command.has_prepare()) worker.place = command.prepare();
  if (command.has_halt()) {
    Heartbeat(rank);
    Report(rank, [&](proto::Report& report) { report.mutable_halted()->set_step(worker.step); });
  } else if (command.has_prepare() && worker.place.rank() >= worker.place.workers()) {
    Report(rank, [](proto::Report& report) { report.mutable_ready(); });
  } else if (command.has_prepare()) {
    // Around a ring, so that some ask before their neighbour has spoken, and some after.
    const int place = worker.place.rank();
    Report(rank, [&](proto::Report& report) {
      report.mutable_store_set()->set_key(absl::StrCat(place));
      report.mutable_store_set()->set_value(absl::StrCat("address of ", place));
    });
    Report(rank, [&](proto::Report& report) {
      report.set_store_get(absl::StrCat((place + 1) % worker.place.workers()));
    });
  } else if (command.has_store_value()) {
    worker.neighbour = command.store_value().value();
    Report(rank, [](proto::Report& report) { report.mutable_ready(); });
  } else if (command.has_read_state()) {
    Report(rank, [&](proto::Report& report) {
      for (int64_t i = 0; i < command.read_state().size(); ++i) {
        *report.mutable_state() += static_cast<char>(StateAt(command.read_state().offset() + i));
      }
    });
  } else if (command.has_dismiss()) {
    Heartbeat(rank);
    worker.dismissed = true;
    worker.alive = false;
    coordinator_.OnDisconnect(rank);
  }
}

void SimulatedCluster::Heartbeat(int rank) {
  Report(rank, [&](proto::Report& report) {
    report.mutable_heartbeat()->set_step(workers_[rank].step);
    report.mutable_heartbeat()->set_sent_bytes(100 * workers_[rank].step);
  });
}

}  // namespace lockstep
