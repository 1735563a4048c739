#pragma once

#include <string>

#include "scheduler/worker/worker_thread.h"

namespace lockstep {

// For `traind --join`. `target` is a coordinator's address, whose token is in the environment, or
// the directory of a run that is live. Call it before any thread starts. Throws kBadInput.
WorkerSetup SetUpWorker(const std::string& target, const std::string& tls_dir, std::string build);

}  // namespace lockstep
