#include "scheduler/launch/launcher.h"

#include <algorithm>
#include <utility>

#include "comm/transports.h"
#include "kernels/base/number_text.h"
#include "kernels/base/os/cpus.h"
#include "scheduler/host/local_layout.h"

namespace lockstep {

Credentials CredentialsFor(const LoadedJob& loaded, std::string token) {
  try {
    return {std::move(token), LoadCertificates(loaded.job.cluster().tls_dir())};
  } catch (const Error& error) {
    throw loaded.origins.ErrorAt("cluster.tls_dir", error.what());
  }
}

std::vector<Endpoint> AddressesOf(const Endpoint& listening) {
  if (listening.host != kEveryAddress) return {listening};
  std::vector<Endpoint> addresses;
  for (std::string& address : OwnAddresses())
    addresses.push_back({std::move(address), listening.port});
  if (addresses.empty()) addresses.push_back({kLoopback, listening.port});
  return addresses;
}

proto::Seat SeatFor(const proto::Job& job, int slot) {
  proto::Seat seat;
  seat.set_slot(slot);
  if (job.cluster().has_threads()) seat.set_threads(job.cluster().threads());
  seat.set_dial_seconds(job.cluster().failure_timeout());
  seat.set_patience_seconds(job.cluster().wait_timeout());
  return seat;
}

proto::Order OrderFor(const proto::Job& job, const proto::Seat& first, int workers,
                      const Endpoint& coordinator, const std::string& token) {
  proto::Order order;
  order.set_job(job.name());
  order.set_coordinator(ToString(coordinator));
  order.set_token(token);
  *order.mutable_first() = first;
  order.set_workers(workers);
  order.set_interface(job.cluster().interface());
  return order;
}

void RequireTransport(const LoadedJob& loaded, const std::string& transport, int workers) {
  try {
    if (workers > 1) CheckTransport(transport);
  } catch (const Error& error) {
    throw loaded.origins.ErrorAt(
        loaded.job.cluster().backend() == "auto" ? "cluster.workers" : "cluster.backend",
        error.what());
  }
}

Crew CrewFor(const Hardware& hardware, int workers) {
  return {.device = hardware.device,
          .transport = hardware.transport,
          .workers = workers,
          .workers_per_host = workers,
          .workers_per_gpu = hardware.gpus > 0 ? (workers - 1) / hardware.gpus + 1 : 1,
          .hardware = hardware.gpus > 0 ? hardware.description : ProcessorName()};
}

std::string DescribeGpus(const Hardware& hardware, int workers) {
  if (workers == 1) return absl::StrCat("1 worker on a GPU (", hardware.description, ")");
  return absl::StrCat(workers, " workers over ", hardware.transport, ", on ",
                      Counted(std::min(workers, hardware.gpus), "GPU"), " (", hardware.description,
                      ")");
}

}  // namespace lockstep
