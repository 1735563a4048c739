#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "comm/store.h"
#include "engine/planning/planner.h"
#include "proto/control.pb.h"
#include "proto/job.pb.h"
#include "proto/machine.pb.h"

// How the planner comes to know the workers: they measure themselves once, and the result is
// cached.
namespace lockstep {

// A job's workers, as far as they are known.
struct Crew {
  std::string device = "cpu";
  std::string transport = "shm";
  int workers = 1;
  int workers_per_host = 1;  // Ranks come in runs of this many on one host.
  int threads = 1;
  int workers_per_gpu = 1;
  std::optional<int64_t> host_memory;  // Each worker's share of it.
  std::string hardware;                // What a worker computes on.
  std::string site;                    // Tells these hosts from others, in the cache.

  Workforce On(const proto::Machine& machine) const {
    return {machine, workers, threads, transport == "nccl"};
  }
};

// What it has said of itself when it joined. A site that `expected` has is kept.
Crew CrewOf(const Crew& expected, std::span<const proto::Report::Hello> hellos,
            std::span<const proto::Command::Prepare> places);

// One worker's part: all do it at once, so that each measures its share of its host.
proto::Machine MeasureWorker(const proto::Command::Prepare& place, const std::string& key_prefix,
                             Store& store);

// Has each worker measure itself.
using Surveyor = std::function<std::vector<proto::Machine>(const proto::Command::Survey&)>;
// With threads of this process for the workers of one host.
std::vector<proto::Machine> SurveyHere(const Crew& crew, const proto::Command::Survey& survey);

// The rates of the slowest, from the cache if they are there, and the memory that the job allows.
proto::Machine MachineOf(const Crew& crew, const proto::Job& job, const std::string& build,
                         const Surveyor& surveyor);
// The same rates, for another crew of the job.
proto::Machine MachineLike(proto::Machine known, const Crew& known_crew, const Crew& crew,
                           const proto::Job& job);
// Whether MachineOf would find them.
bool HasBeenSurveyed(const Crew& crew, const proto::Job& job, const std::string& build);
// With nominal rates: enough to tell whether a job fits. A memory that is not known is boundless.
proto::Machine UnmeasuredMachineOf(const Crew& crew, const proto::Job& job);

}  // namespace lockstep
