#include "scheduler/worker/worker_thread.h"

#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "comm/transports.h"
#include "kernels/base/os/cpus.h"
#include "kernels/base/os/process.h"
#include "kernels/base/os/signals.h"
#include "kernels/base/os/threads.h"
#include "scheduler/coordinator/awake_clock.h"
#include "scheduler/report/log.h"
#include "scheduler/worker/worker.h"

namespace lockstep {
namespace {

Route ReachCoordinator(const WorkerSetup& setup) {
  try {
    return AwaitRoute({&setup.coordinator, 1}, DurationOf(setup.seat.dial_seconds()));
  } catch (const Error& error) {
    throw BadInput(HostName(), " cannot reach the coordinator: ", error.what(),
                   ". Check the firewall of the coordinator's host");
  }
}

proto::Report::Hello Introduce(const WorkerSetup& setup, const Route& route) {
  proto::Report::Hello hello;
  *hello.mutable_seat() = setup.seat;
  hello.set_host(HostName());
  hello.set_pid(ProcessId());
  hello.set_build(setup.build);
  hello.set_own_address(route.local);
  hello.set_coordinator_address(route.remote.host);
  for (const int cpu : AllowedCpus()) hello.add_cpus(cpu);
  if (const std::optional<double> quota = CpuQuota()) hello.set_cpu_quota(*quota);
  hello.set_memory(UsableMemory());
  hello.set_processor(ProcessorName());
  return hello;
}

}  // namespace

struct WorkerThread::Shared {
  End Work(const WorkerSetup& setup) {
    FlushDenormalsToZero();  // The momentum of a dead unit decays into them, and would stay there.
    const Route route = ReachCoordinator(setup);
    channel = DialCoordinator(
        route.remote, setup.credentials,
        std::chrono::ceil<std::chrono::milliseconds>(DurationOf(setup.seat.patience_seconds())));
    {
      const std::scoped_lock lock(mutex);
      worker = std::make_unique<Worker>(*channel, Introduce(setup, route));
    }
    if (setup.seat.relays_log()) {
      WorkerLog().To([this](std::string_view line) {
        proto::Report report;
        report.set_log(line);
        worker->Send(std::move(report));
      });
    }
    WorkerLog().Info(absl::StrCat("pid ", ProcessId(), " on ", HostName(), " is joining ",
                                  ToString(route.remote)));
    const proto::Command::Dismiss dismissal = worker->Serve();
    if (dismissal.orderly()) FinishTransports();
    return {.orderly = dismissal.orderly(), .exit_code = dismissal.exit_code()};
  }

  std::unique_ptr<WorkerChannel> channel;
  std::mutex mutex;  // Guards what follows.
  std::unique_ptr<Worker> worker;
  bool has_passed_on = false;
  std::optional<End> end;
};

WorkerThread::WorkerThread(WorkerSetup setup) : shared_(std::make_shared<Shared>()) {
  // Destroying the worker would wait for its step.
  static auto* const kept = new std::vector<std::shared_ptr<Shared>>();
  kept->push_back(shared_);
  std::thread([shared = shared_, setup = std::move(setup)] {
    End end;
    try {
      end = shared->Work(setup);
    } catch (const Error& error) {
      end.error = error;
    }
    const std::scoped_lock lock(shared->mutex);
    shared->end = std::move(end);
    EventWaiter::Wake();
  }).detach();
}

WorkerThread::End WorkerThread::Await(const EventWaiter& waiter) {
  for (;; waiter.Wait(std::chrono::minutes(1))) {
    if (std::optional<End> result = end()) return *std::move(result);
    const int signal = EventWaiter::StopSignal();
    if (signal != 0 && (!PassOn(signal) || EventWaiter::WasUrged()))
      throw Error(ErrorKind::kAborted, "stopped by " + DescribeSignal(signal));
  }
}

bool WorkerThread::PassOn(int signal) {
  const std::scoped_lock lock(shared_->mutex);
  if (!shared_->worker) return false;
  if (!std::exchange(shared_->has_passed_on, true)) {
    proto::Report report;
    report.set_signal(signal);
    shared_->worker->Send(std::move(report));
  }
  return true;
}

std::optional<WorkerThread::End> WorkerThread::end() const {
  const std::scoped_lock lock(shared_->mutex);
  return shared_->end;
}

}  // namespace lockstep
