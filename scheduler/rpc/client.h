#pragma once

#include <memory>
#include <string>

#include "scheduler/rpc/channel.h"

namespace lockstep {

// Opens a call to the coordinator at HOST:PORT. If that fails, the first Read returns false.
std::unique_ptr<WorkerChannel> DialCoordinator(const std::string& address,
                                               const std::string& token);

}  // namespace lockstep
