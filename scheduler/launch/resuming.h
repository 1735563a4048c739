#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "scheduler/checkpoint/archive.h"
#include "scheduler/planner/plan_job.h"
#include "scheduler/planner/survey.h"
#include "scheduler/report/run_paths.h"

// What a launch settles about checkpoints before its workers train.
namespace lockstep {

Retention RetentionOf(const proto::Checkpoint& keys);

// Throws kBadInput unless the job can go on from what its run directory holds. Returns a warning,
// if one is due.
std::optional<std::string> CheckResumable(const RunPaths& paths, const CheckpointArchive& archive,
                                          const JobPlanner& planner);

// The host memory that a worker may take beyond its plan, to copy its shard to.
int64_t SpareBytes(const Crew& crew, const proto::Machine& machine, const Layout& layout);

}  // namespace lockstep
