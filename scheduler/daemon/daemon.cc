#include "scheduler/daemon/daemon.h"

#include <csignal>
#include <optional>
#include <set>
#include <utility>

#include "absl/strings/escaping.h"
#include "kernels/base/error.h"
#include "kernels/base/number_text.h"
#include "kernels/base/os/signals.h"
#include "scheduler/host/host_workers.h"
#include "scheduler/host/local_layout.h"
#include "scheduler/prometheus/exposition.h"
#include "scheduler/report/log.h"
#include "scheduler/rpc/token.h"

namespace lockstep {
namespace {

constexpr int kMostWorkers = 1024;
constexpr double kLongestWaitSeconds = 604800;

// It goes into logs and messages, and so stays on one short line.
std::string QuotedJobName(const std::string& name) {
  constexpr size_t kLongest = 200;
  return absl::StrCat("\"",
                      name.size() <= kLongest ? absl::Utf8SafeCEscape(name)
                                              : absl::CEscape(name.substr(0, kLongest)),
                      "\"");
}

}  // namespace

class Daemon::Claim {
 public:
  Claim(Daemon& daemon, const proto::Order& order) : daemon_(daemon) {
    for (const proto::Gpu& gpu : order.gpus()) devices_.insert(gpu.index());
    if (devices_.empty()) devices_.insert(kCpu);
    const std::scoped_lock lock(daemon_.mutex_);
    for (const int device : devices_) {
      if (const auto holder = daemon_.holders_.find(device); holder != daemon_.holders_.end()) {
        throw BadInput(daemon_.DeviceName(device), " is taken by the job ",
                       QuotedJobName(holder->second));
      }
    }
    for (const int device : devices_) daemon_.holders_[device] = order.job();
  }
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;

  ~Claim() {
    const std::scoped_lock lock(daemon_.mutex_);
    for (const int device : devices_) daemon_.holders_.erase(device);
    EventWaiter::Wake();
  }

 private:
  Daemon& daemon_;
  std::set<int> devices_;
};

class Daemon::Job final : public HostedJob {
 public:
  Job(Daemon& daemon, const proto::Order& order)
      : daemon_(daemon),
        order_(order),
        name_(QuotedJobName(order.job())),
        claim_(std::in_place, daemon, order),
        workers_(order, {.program = daemon.options_.program,
                         .tls_dir = daemon.options_.tls_dir,
                         .output_is_news = true}) {
    ProcessLog().Info(absl::StrCat("started ", Counted(order.workers(), "worker"), " for the job ",
                                   name_, " at ", order.coordinator()));
    ++daemon_.jobs_;
    ++daemon_.jobs_started_;
    Count(workers_.running());
  }

  ~Job() override {
    daemon_.worker_exits_ += counted_;  // They are killed now.
    Count(0);
    --daemon_.jobs_;
    ProcessLog().Info(absl::StrCat("the job ", name_, " has left"));
  }

  std::vector<proto::News> TakeNews() override {
    if (daemon_.closing_ && !std::exchange(was_warned_, true)) workers_.Signal(SIGTERM);
    std::vector<proto::News> all = workers_.TakeNews();
    Count(workers_.running());
    for (const proto::News& news : all) {
      if (!news.has_exit()) continue;
      ++daemon_.worker_exits_;
      ProcessLog().Info(absl::StrCat("worker ", news.exit().slot(), " of ", name_, " (pid ",
                                     news.exit().pid(), ") ", news.exit().how()));
    }
    // A launch whose host has vanished never hangs up.
    if (workers_.all_have_ended()) claim_.reset();
    return all;
  }

  void Vacate(const proto::Vacancy& asked) override {
    proto::Vacancy vacancy = asked;
    try {
      if (daemon_.closing_) throw BadInput("the daemon is shutting down");
      if (!claim_ && vacancy.is_filled()) claim_.emplace(daemon_, order_);
    } catch (const Error& error) {
      ProcessLog().Warning(absl::StrCat("worker ", vacancy.slot(), " of ", name_,
                                        " is not replaced: ", error.what()));
      vacancy.set_is_filled(false);
    }
    workers_.Vacate(vacancy);
  }

 private:
  void Count(int workers) { daemon_.workers_ += workers - std::exchange(counted_, workers); }

  Daemon& daemon_;
  const proto::Order order_;
  std::string name_;
  std::optional<Claim> claim_;
  HostWorkers workers_;
  int counted_ = 0;
  bool was_warned_ = false;
};

proto::Host Daemon::Describe() {
  proto::Host host;
  host.set_name(HostName());
  host.set_build(options_.build);
  host.set_cpu_workers(ChooseLocalLayout(std::nullopt, std::nullopt).workers);
  host.set_gpu_kind(options_.gpus.kind);
  host.set_why_no_gpu(options_.gpus.why_none);
  host.set_gpus_are_broken(options_.gpus.broken);
  const std::scoped_lock lock(mutex_);
  const auto holder_of = [&](int device) {
    return holders_.contains(device) ? QuotedJobName(holders_.at(device)) : "";
  };
  host.set_cpu_taken_by(holder_of(kCpu));
  for (int index = 0; index < std::ssize(options_.gpus.devices); ++index) {
    proto::Host::GpuState& state = *host.add_gpus();
    *state.mutable_gpu() = GpuInTurn(options_.gpus, index);
    state.set_description(options_.gpus.devices[index].detail);
    state.set_taken_by(holder_of(index));
  }
  return host;
}

void Daemon::Check(const proto::Order& order) const {
  const auto require = [](bool holds, std::string_view what) {
    if (!holds) throw BadInput("the order has no valid ", what);
  };
  const auto is_count = [](int count) { return count >= 1 && count <= kMostWorkers; };
  const auto is_wait = [](double seconds) { return seconds > 0 && seconds <= kLongestWaitSeconds; };
  if (closing_) throw BadInput("it is shutting down");
  if (order.build() != options_.build)
    throw BadInput("it runs build ", options_.build, ", and the order is from another");
  const proto::Seat& first = order.first();
  require(is_count(order.workers()), "number of workers");
  require(first.slot() >= 0 && first.slot() < kMostWorkers, "slot");
  require(!first.has_threads() || is_count(first.threads()), "number of threads");
  require(is_wait(first.dial_seconds()) && is_wait(first.patience_seconds()), "time limits");
  require(IsToken(order.token()), "token");
  require(IsAddress(ParseEndpoint(order.coordinator()).host), "coordinator's address");
  require(!first.has_gpu(), "seat");
  for (const proto::Gpu& gpu : order.gpus()) {
    require(gpu.index() >= 0 && gpu.index() < std::ssize(options_.gpus.devices) &&
                gpu.id() == options_.gpus.devices[gpu.index()].id &&
                gpu.kind() == options_.gpus.kind,
            "GPU");
  }
  if (!order.interface().empty()) AddressOfInterface(order.interface());
}

std::unique_ptr<HostedJob> Daemon::Start(const proto::Order& order) {
  try {
    Check(order);
    return std::make_unique<Job>(*this, order);
  } catch (const Error& error) {
    ++jobs_refused_;
    ProcessLog().Warning(absl::StrCat("refused the job ", QuotedJobName(order.job()), ": ",
                                      absl::Utf8SafeCEscape(error.what())));
    throw;
  }
}

std::string Daemon::DeviceName(int device) const {
  return device == kCpu ? "cpu" : absl::StrCat(options_.gpus.kind, ":", device);
}

std::string Daemon::MetricsText() {
  Exposition out;
  out.Gauge("daemon_info", "Which daemon this is.")
      .Add(1, {{"host", HostName()}, {"build", options_.build}});
  out.Gauge("daemon_closing", "1 once the daemon has been told to stop.").Add(closing_ ? 1 : 0);
  out.Gauge("daemon_jobs", "Jobs on this host.").Add(jobs_);
  out.Gauge("daemon_workers", "Workers that are running on this host.").Add(workers_);
  out.Counter("daemon_jobs_started_total", "Jobs that it has started workers for.")
      .Add(jobs_started_);
  out.Counter("daemon_jobs_refused_total", "Orders that it has refused.").Add(jobs_refused_);
  out.Counter("daemon_worker_exits_total", "Workers that have ended, for any reason.")
      .Add(worker_exits_);
  out.Gauge("daemon_device_taken", "1 while a job has the device.");
  const std::scoped_lock lock(mutex_);
  for (int device = kCpu; device < std::ssize(options_.gpus.devices); ++device) {
    const bool is_taken = holders_.contains(device);
    out.Add(is_taken ? 1 : 0,
            {{"device", DeviceName(device)}, {"run", is_taken ? holders_.at(device) : ""}});
  }
  return out.text();
}

bool Daemon::is_idle() {
  const std::scoped_lock lock(mutex_);
  return holders_.empty();
}

}  // namespace lockstep
