#include "comm/transports.h"

#include <array>

#include "comm/gloo/transport.h"
#include "glog/logging.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

struct Transport {
  std::string_view name;
  void (*check)();
  std::unique_ptr<Communicator> (*connect)(const GroupOptions&, Store&);
};

constexpr std::array kTransports = {
    Transport{"gloo", CheckGloo, ConnectGloo},
};

const Transport& FindTransport(std::string_view name) {
  for (const Transport& transport : kTransports) {
    if (transport.name == name) return transport;
  }
  throw BadInput("there is no transport called \"", name, "\"");
}

}  // namespace

void CheckTransport(std::string_view name) { FindTransport(name).check(); }

std::unique_ptr<Communicator> Connect(std::string_view transport, const GroupOptions& options,
                                      Store& store) {
  CHECK(options.rank >= 0 && options.rank < options.size);
  return FindTransport(transport).connect(options, store);
}

}  // namespace lockstep
