#include "scheduler/watch/watch.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <thread>

#include "absl/strings/str_format.h"
#include "kernels/base/file/atomic_file.h"
#include "kernels/base/number_text.h"
#include "scheduler/report/progress.h"
#include "scheduler/report/run_json.h"
#include "scheduler/watch/log_reader.h"

namespace lockstep {
namespace {

constexpr std::chrono::milliseconds kPollInterval(100);

}  // namespace

std::string Summary(const JobStatus& status) {
  return absl::StrCat(StateName(status.state), ", with ", status.step, " of ", status.steps,
                      " steps finished", status.error.empty() ? "" : ": ", status.error);
}

std::string StatusText(const JobStatus& status) {
  std::string text = Summary(status) + "\n";
  if (status.eval) absl::StrAppend(&text, EvalText(*status.eval), "\n");
  absl::StrAppend(&text, "launched on ", status.launch.host, " as pid ", status.launch.pid,
                  status.backend.empty() ? "" : ", with workers over ", status.backend, "\n");
  if (status.workers.empty()) return text;
  size_t host_width = 4;
  for (const auto* workers : {&status.workers, &status.standby}) {
    for (const WorkerStatus& worker : *workers)
      host_width = std::max(host_width, worker.host.size());
  }
  const auto add_row = [&](const auto&... cells) {
    const std::array<std::string, 8> row = {absl::StrCat(cells)...};
    absl::StrAppendFormat(&text, "%6s  %5s  %-*s  %7s  %-7s  %7s  %9s  %9s\n", row[0], row[1],
                          host_width, row[2], row[3], row[4], row[5], row[6], row[7]);
  };
  text += "\n";
  add_row("worker", "rank", "host", "pid", "device", "threads", "peak", "sent");
  for (const auto* workers : {&status.workers, &status.standby}) {
    for (const WorkerStatus& worker : *workers) {
      add_row(worker.slot, workers == &status.workers ? absl::StrCat(worker.rank) : "spare",
              worker.host, worker.pid, worker.device, worker.threads, BytesText(worker.peak_bytes),
              BytesText(worker.sent_bytes));
    }
  }
  return text;
}

void PrintLogs(const RunPaths& paths, bool follow, std::ostream& out) {
  LogReader reader(paths.logs());
  for (bool last = false; !last && out;) {
    last = !InspectRun(paths).live || !follow;
    out << reader.TakeLines(/*with_unfinished=*/last) << std::flush;
    if (!last) std::this_thread::sleep_for(kPollInterval);
  }
}

JobStatus AwaitEnd(const RunPaths& paths) {
  for (;; std::this_thread::sleep_for(kPollInterval)) {
    if (RunState run = InspectRun(paths); !run.live) return std::move(run.status);
  }
}

// A file reaches a coordinator that no connection can, and the folder's permissions say who may
// ask.
JobStatus StopRun(const RunPaths& paths) {
  if (RunState run = InspectRun(paths); !run.live) return std::move(run.status);
  ReplaceFile(paths.stop_request(), "");
  JobStatus status = AwaitEnd(paths);
  std::error_code ignored;
  std::filesystem::remove(paths.stop_request(), ignored);
  return status;
}

}  // namespace lockstep
