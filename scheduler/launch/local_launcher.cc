#include "kernels/base/os/cpus.h"
#include "kernels/devices.h"
#include "scheduler/host/host_workers.h"
#include "scheduler/host/local_layout.h"
#include "scheduler/launch/launcher.h"
#include "scheduler/report/run_paths.h"

namespace lockstep {
namespace {

class LocalLauncher final : public Launcher {
 public:
  explicit LocalLauncher(const LoadedJob& loaded) : loaded_(loaded), job_(loaded.job) {}

  Staffing Staff() override {
    const Hardware hardware =
        ChooseHardware(loaded_, [this] { return gpus_ = FindGpus(job_.cluster().device()); });
    if (hardware.gpus == 0) gpus_ = {};
    const proto::Cluster& cluster = job_.cluster();
    const LocalLayout layout = ChooseLocalLayout(
        hardware.workers, cluster.has_threads() ? std::optional(cluster.threads()) : std::nullopt);
    count_ = layout.workers;
    RequireTransport(loaded_, hardware.transport, count_);
    if (cluster.has_interface()) AddressOfInterface(cluster.interface());
    program_ = FindWorkerProgram();
    Crew crew = CrewFor(hardware, count_);
    crew.threads = layout.threads;
    crew.host_memory = UsableMemory() / count_;
    crew.site = absl::StrCat(crew.hardware, ", ", ToString(layout), ", ", hardware.gpus);
    return {.workers = count_,
            .equipment = {hardware.device, hardware.transport},
            .crew = crew,
            .description = hardware.gpus == 0 ? ToString(layout) : DescribeGpus(hardware, count_),
            .warning = hardware.warning};
  }

  Reception reception() const override { return {{kLoopback}, kLoopback, {token_}}; }

  void Start(int coordinator_port) override {
    proto::Seat first = SeatFor(job_, 0);
    first
        .clear_patience_seconds();  // They die with this process, and may wait out any pause of it.
    proto::Order order = OrderFor(job_, first, count_, {kLoopback, coordinator_port}, token_);
    for (int turn = 0; turn < std::ssize(gpus_.devices); ++turn)
      *order.add_gpus() = GpuInTurn(gpus_, turn);
    const auto log_file = [this](int slot) { return RunPaths{job_.output()}.worker_log(slot); };
    workers_ = std::make_unique<HostWorkers>(
        order, HostWorkers::Options{.program = program_, .log_file = log_file});
  }

  std::vector<proto::News> TakeNews() override {
    return workers_ ? workers_->TakeNews() : std::vector<proto::News>();
  }

  bool Vacate(const proto::Vacancy& vacancy) override {
    workers_->Vacate(vacancy);
    return true;
  }

  void Finish(const Outcome& /*outcome*/) override { workers_.reset(); }

 private:
  const LoadedJob& loaded_;
  const proto::Job& job_;
  const std::string token_ = RandomToken();
  std::string program_;
  DeviceInventory gpus_;
  int count_ = 0;
  std::unique_ptr<HostWorkers> workers_;
};

}  // namespace

std::unique_ptr<Launcher> LaunchLocally(const LoadedJob& loaded) {
  return std::make_unique<LocalLauncher>(loaded);
}

}  // namespace lockstep
