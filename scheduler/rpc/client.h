#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "kernels/base/os/network.h"
#include "scheduler/rpc/certificates.h"
#include "scheduler/rpc/channel.h"

namespace lockstep {

// What a coordinator asks of those who call it.
struct Credentials {
  std::string token;
  std::optional<Certificates> tls;
};

// Opens a call to the coordinator at an address. If that fails, the first Read returns false. The
// call also ends once the coordinator has been silent for `patience`, unless that is zero.
std::unique_ptr<WorkerChannel> DialCoordinator(const Endpoint& address,
                                               const Credentials& credentials,
                                               std::chrono::milliseconds patience = {});

}  // namespace lockstep
