#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <string_view>

#include "comm/communicator.h"
#include "comm/store.h"

namespace lockstep {

struct GroupOptions {
  int rank = 0;
  int size = 1;
  std::string key_prefix;             // Keeps groups and generations apart in the store.
  std::string address = "127.0.0.1";  // This rank listens here.
  std::chrono::milliseconds deadline = std::chrono::minutes(30);  // For each collective.
};

// Throws kBadInput, with the reason, if this build cannot use the transport ("gloo").
void CheckTransport(std::string_view name);

// Joins a group, and blocks until all its ranks have. The store must outlive the result.
std::unique_ptr<Communicator> Connect(std::string_view transport, const GroupOptions& options,
                                      Store& store);

}  // namespace lockstep
