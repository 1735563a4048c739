#pragma once

#include <memory>
#include <string>

#include "comm/communicator.h"
#include "comm/group_options.h"
#include "comm/store.h"
#include "kernels/device.h"

namespace lockstep {

// What a plug-in supplies under a transport's name.
struct TransportPlugin {
  // A transport for host memory gets no device.
  std::unique_ptr<Communicator> (*connect)(const GroupOptions&, Store&, Device*);
  std::string (*version)();
  void (*finish)() = nullptr;  // As FinishTransports, if it has anything to do then.
};

}  // namespace lockstep
