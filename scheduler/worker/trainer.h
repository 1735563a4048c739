#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "comm/groups.h"
#include "comm/store.h"
#include "engine/data/loader.h"
#include "engine/training/replica.h"
#include "kernels/device.h"
#include "proto/job.pb.h"
#include "scheduler/planner/job_data.h"
#include "scheduler/profile/timeline.h"
#include "scheduler/worker/saver.h"
#include "scheduler/worker/uplink.h"

namespace lockstep {

// One rank's part of a job: its device, data and replica, and the loop over steps.
class Trainer {
 public:
  // Connects to the peers, opens the data, and builds the state.
  Trainer(const proto::Work& work, const proto::Command::Prepare& place, int64_t generation,
          Store& store, Uplink& uplink);
  ~Trainer();

  struct Result {
    int64_t last_step = 0;
    std::optional<proto::StepMetrics>
        diverged;  // The step that was not finite, if one ended the run.
  };

  // What is damaged among this rank's share of a checkpoint's files; empty if nothing is.
  std::string Verify(const std::string& checkpoint) const;
  // Loads the state to go on from, if there is any.
  void StartFrom(const proto::Command::Train& start);

  // Runs the steps, their evaluations and their checkpoints. Once `vote` is set on any rank, all
  // return after the same step. `stop` instead aborts any collective, and throws kAborted.
  Result Train(const std::stop_token& stop, const std::stop_token& vote = {});

  std::string ReadState(const proto::StateRange& range);

 private:
  void OpenData(const proto::Work& work);
  void LoadWeights(const proto::Work& work);
  LoaderOptions LoaderOptionsFor(Phase phase, int64_t first, int64_t last) const;
  void NoteDeviceMemory();
  const Batch& NextBatch(Loader& loader);
  void StartProfile();
  void SendProfile();
  // Returns the loss.
  double Evaluate(int64_t step, const std::stop_token& stop);
  void Save(int64_t step, std::optional<double> eval_loss, bool is_last,
            const std::stop_token& stop);

  Uplink& uplink_;
  bool sends_metrics_;
  bool profiles_;
  bool interrupted_ = false;  // Whether Train has begun and not returned.
  proto::Job job_;
  Timetable timetable_;
  ValueLimits limits_;
  std::optional<Dataset> train_data_;
  std::optional<Dataset> eval_data_;
  std::unique_ptr<Device> device_;
  Groups groups_;
  std::unique_ptr<Timeline> timeline_;
  std::unique_ptr<Replica> replica_;
  StateLayout layout_;
  proto::Command::Train start_;
  std::optional<Saver> saver_;
};

}  // namespace lockstep
