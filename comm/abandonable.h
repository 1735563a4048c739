#pragma once

#include <memory>

#include "comm/communicator.h"
#include "comm/group_options.h"
#include "comm/store.h"

namespace lockstep {

// Joins a group by a way that a frozen peer could hold up beyond recall. So it runs on a thread
// that `options.stop` leaves behind, cut off from the store and from `options.warn`.
std::unique_ptr<Communicator> ConnectUnlessStopped(
    std::unique_ptr<Communicator> (*connect)(const GroupOptions&, Store&),
    const GroupOptions& options, Store& store);

}  // namespace lockstep
