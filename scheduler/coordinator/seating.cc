#include "scheduler/coordinator/seating.h"

#include <algorithm>
#include <map>

#include "kernels/base/error.h"
#include "kernels/base/os/network.h"

namespace lockstep {
namespace {

using Hello = proto::Report::Hello;

// A worker gets its share of each CPU that it may run on, and of its host's quota.
class CpuShares {
 public:
  explicit CpuShares(std::span<const Hello> hellos) {
    for (const Hello& hello : hellos) {
      Host& host = hosts_[hello.host()];
      ++host.workers;
      host.has_guest = host.has_guest || hello.seat().is_guest();
      for (const int cpu : hello.cpus()) ++host.users[cpu];
    }
  }

  int ThreadsOf(const Hello& hello) const {
    constexpr double kRounding = 1e-6;
    const Host& host = hosts_.at(hello.host());
    const proto::Seat& seat = hello.seat();
    // A launcher's count holds until a guest wants a share, too.
    if (seat.has_threads() && !host.has_guest) return seat.threads();
    double share = 0;
    for (const int cpu : hello.cpus()) share += 1.0 / host.users.at(cpu);
    if (hello.has_cpu_quota()) share = std::min(share, hello.cpu_quota() / host.workers);
    if (seat.has_threads()) share = std::min<double>(share, seat.threads());
    return std::max(1, static_cast<int>(share + kRounding));
  }

 private:
  struct Host {
    int workers = 0;
    bool has_guest = false;
    std::map<int, int> users;  // By CPU.
  };

  std::map<std::string, Host> hosts_;
};

bool IsBesideCoordinator(const Hello& hello) {
  return IsLoopback(hello.own_address()) || hello.own_address() == hello.coordinator_address();
}

void CheckKindsOfGpu(std::span<const Hello> hellos, const std::string& device) {
  for (const Hello& hello : hellos) {
    const std::string& kind = hello.seat().gpu().kind();
    if (device == "cpu" || kind.empty() || kind == device) continue;
    throw BadInput("the job runs on ", device, ", but ", hello.host(), " has ", kind,
                   ". A job has one kind of device: with cluster.device=cpu it can use any host");
  }
}

std::string TransportFor(std::span<const Hello> hellos, const Equipment& equipment) {
  if (equipment.transport != "nccl") return equipment.transport;
  std::map<std::string, size_t> users;
  for (size_t rank = 0; rank < hellos.size(); ++rank) {
    const std::string& id = hellos[rank].seat().gpu().id();
    const auto [first, is_first] = users.try_emplace(id, rank);
    if (is_first || id.empty()) continue;
    if (!equipment.transport_for_shared_gpus.empty()) return equipment.transport_for_shared_gpus;
    throw BadInput("nccl needs a GPU for each worker, but workers ", first->second, " and ", rank,
                   " on ", hellos[rank].host(), " have the same one. Start fewer there, or set ",
                   "cluster.backend=auto to let them share it");
  }
  return equipment.transport;
}

}  // namespace

std::vector<proto::Command::Prepare> SeatWorkers(std::span<const Hello> hellos,
                                                 const Equipment& equipment) {
  CheckKindsOfGpu(hellos, equipment.device);
  const std::string transport = TransportFor(hellos, equipment);
  const CpuShares shares(hellos);
  // A host's name and the order of its interfaces can mislead, but a route that works cannot. The
  // workers beside the coordinator have none, so they go by the address at which the others found
  // it.
  const auto remote = std::ranges::find_if_not(hellos, IsBesideCoordinator);
  std::vector<proto::Command::Prepare> places;
  for (const Hello& hello : hellos) {
    proto::Command::Prepare& place = places.emplace_back();
    place.set_rank(static_cast<int>(places.size()) - 1);
    place.set_workers(static_cast<int>(hellos.size()));
    place.set_threads(equipment.threads.value_or(shares.ThreadsOf(hello)));
    place.set_device(equipment.device);
    place.set_device_index(equipment.device == "cpu" ? 0 : hello.seat().gpu().index());
    place.set_transport(transport);
    place.set_address(remote != hellos.end() && IsBesideCoordinator(hello)
                          ? remote->coordinator_address()
                          : hello.own_address());
  }
  return places;
}

}  // namespace lockstep
