#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "scheduler/worker/remote_store.h"
#include "scheduler/worker/uplink.h"

namespace lockstep {

class Arrival;
class Trainer;
struct Belongings;

// A worker's part in one generation. It carries out that generation's commands in order, on a
// thread of its own, so that the worker can still hear the coordinator in the middle of a step.
class Generation {
 public:
  // The belongings are its own until it is destroyed.
  Generation(int64_t number, Belongings& belongings, Uplink& uplink);
  // Aborts every wait, then waits for any computation that is under way.
  ~Generation();

  int64_t number() const { return number_; }
  // Never blocks.
  void Accept(proto::Command command);

 private:
  void Run(const std::stop_token& end);
  void Obey(const std::stop_token& stop);
  void Execute(const proto::Command& command, const std::stop_token& stop);
  void Prepare(const proto::Command::Prepare& place, const std::stop_token& stop);
  proto::Report Train(const proto::Command::Train& start, const std::stop_token& stop);
  void Halt(const proto::Command::Halt& halt);
  void Survey(const proto::Command::Prepare& place);
  void ReportFailure(const std::string& message, bool bad_input);

  int64_t number_;
  Belongings& belongings_;
  Uplink& uplink_;
  RemoteStore store_;
  std::string work_;  // The chunks so far.
  // They outlive a failure, so that their peers do not fail too and obscure the cause.
  std::unique_ptr<Arrival> arrival_;
  std::unique_ptr<Trainer> trainer_;

  std::stop_source stop_vote_;
  std::stop_source pause_vote_;
  std::stop_source abort_;
  std::mutex mutex_;
  std::condition_variable_any arrived_;
  std::deque<proto::Command> commands_;
  std::optional<proto::Command::Halt> halt_;
  std::jthread thread_;
};

}  // namespace lockstep
