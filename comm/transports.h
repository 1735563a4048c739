#pragma once

#include <memory>
#include <string_view>

#include "comm/communicator.h"
#include "comm/group_options.h"
#include "comm/store.h"

namespace lockstep {

// Throws kBadInput, with the reason, if this build cannot use the transport ("gloo").
void CheckTransport(std::string_view name);

// Joins a group, and blocks until all its ranks have. The store must outlive the result.
std::unique_ptr<Communicator> Connect(std::string_view transport, const GroupOptions& options,
                                      Store& store);

}  // namespace lockstep
