#include "scheduler/launch/host_shares.h"

#include <algorithm>

namespace lockstep {
namespace {

class HostSharing {
 public:
  HostSharing(const LoadedJob& loaded, std::span<const proto::Host> hosts)
      : loaded_(loaded), hosts_(hosts) {}

  HostShares Run() const {
    HostShares result = {ChooseHardware(loaded_, [this] { return PoolGpus(); }),
                         std::vector<HostShare>(hosts_.size())};
    const int workers = result.hardware.gpus > 0 ? ShareGpus(result) : ShareCpus(result);
    result.hardware.workers = workers;
    return result;
  }

 private:
  std::string NameOf(size_t host) const {
    return absl::StrCat(loaded_.job.cluster().hosts(static_cast<int>(host)), " (",
                        hosts_[host].name(), ")");
  }

  Error Taken(size_t host, const std::string& device, const std::string& holder) const {
    return loaded_.origins.ErrorAt(absl::StrCat("cluster.hosts.", host), device, " on ",
                                   NameOf(host), " is taken by the job ", holder,
                                   ". Wait for it, or stop it");
  }

  // The job's, or else that of the first host which has GPUs, or failing that has broken ones.
  std::string KindWanted() const {
    if (const std::string& named = loaded_.job.cluster().device(); named != "auto") return named;
    auto host = std::ranges::find_if(hosts_, [](const auto& one) { return !one.gpus().empty(); });
    if (host == hosts_.end()) host = std::ranges::find_if(hosts_, &proto::Host::gpus_are_broken);
    return (host == hosts_.end() ? hosts_.front() : *host).gpu_kind();
  }

  // Empty if it has GPUs of that kind.
  static std::string WhyNoGpus(const proto::Host& host, const std::string& kind) {
    if (host.gpu_kind() == kind) return host.gpus().empty() ? host.why_no_gpu() : "";
    return absl::StrCat("it needs an ", kind == "mps" ? "Apple" : "NVIDIA", " GPU",
                        host.gpus().empty() ? "" : ", but that host has " + host.gpu_kind());
  }

  // All workers have one type of device, so one host without such GPUs rules them out.
  DeviceInventory PoolGpus() const {
    DeviceInventory pool = {.kind = KindWanted()};
    for (size_t i = 0; i < hosts_.size(); ++i) {
      for (const auto& state : hosts_[i].gpus())
        pool.devices.push_back({.detail = state.description()});
      const std::string why = WhyNoGpus(hosts_[i], pool.kind);
      if (why.empty() || (!pool.why_none.empty() && !hosts_[i].gpus_are_broken())) continue;
      pool.why_none = absl::StrCat("on ", NameOf(i), ", ", why);
      pool.broken = hosts_[i].gpus_are_broken();
    }
    if (pool.why_none.empty()) return pool;
    pool.broken = pool.broken || !pool.devices.empty();
    pool.devices.clear();
    return pool;
  }

  int ShareCpus(HostShares& result) const {
    const auto count = static_cast<int>(hosts_.size());
    int total = 0;
    for (int i = 0; i < count; ++i) {
      const std::optional<int> all = result.hardware.workers;
      const int share = all ? (*all + count - 1 - i) / count : hosts_[i].cpu_workers();
      if (share > 0 && !hosts_[i].cpu_taken_by().empty())
        throw Taken(i, "cpu", hosts_[i].cpu_taken_by());
      total += result.shares[i].workers = share;
    }
    return total;
  }

  // Each round gives one more worker to each host that has a GPU for it.
  int ShareGpus(HostShares& result) const {
    const int workers = result.hardware.workers.value_or(result.hardware.gpus);
    std::vector<std::pair<size_t, size_t>> turns;  // The round, and the host.
    std::optional<Error> taken;
    for (size_t i = 0; i < hosts_.size(); ++i) {
      std::vector<proto::Gpu>& free = result.shares[i].gpus;
      for (const auto& state : hosts_[i].gpus()) {
        if (state.taken_by().empty()) {
          turns.emplace_back(free.size(), i);
          free.push_back(state.gpu());
        } else if (!taken) {
          taken = Taken(i, absl::StrCat(hosts_[i].gpu_kind(), ":", state.gpu().index()),
                        state.taken_by());
        }
      }
    }
    if (taken && workers > std::ssize(turns)) throw Error(*taken);
    std::ranges::sort(turns);
    for (int worker = 0; worker < workers; ++worker)
      ++result.shares[turns[worker % turns.size()].second].workers;
    for (HostShare& share : result.shares)
      share.gpus.resize(std::min<size_t>(share.gpus.size(), share.workers));
    return workers;
  }

  const LoadedJob& loaded_;
  std::span<const proto::Host> hosts_;
};

}  // namespace

HostShares ShareAmongHosts(const LoadedJob& loaded, std::span<const proto::Host> hosts) {
  return HostSharing(loaded, hosts).Run();
}

}  // namespace lockstep
