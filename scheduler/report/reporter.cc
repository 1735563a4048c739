#include "scheduler/report/reporter.h"

#include <charconv>
#include <cmath>
#include <cstdio>
#include <exception>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <memory>
#include <utility>

#include "kernels/base/file/atomic_file.h"
#include "kernels/base/os/system_error.h"
#include "scheduler/report/log.h"
#include "scheduler/report/run_json.h"

namespace lockstep {
namespace {

constexpr Duration kStatusInterval = std::chrono::milliseconds(500);
constexpr Duration kLogInterval = std::chrono::seconds(5);

// Removes from `text` what was appended, so that a later call finishes a line that was cut short.
void AppendToFile(const std::string& path, std::string& text) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "ae"), std::fclose);
  if (!file) throw SystemFailure("cannot write ", path);
  std::setvbuf(file.get(), nullptr, _IONBF, 0);
  text.erase(0, std::fwrite(text.data(), 1, text.size(), file.get()));
  if (!text.empty()) throw SystemFailure("cannot write ", path);
}

}  // namespace

Reporter::Reporter(RunPaths paths, int64_t steps, Screen screen, Clock clock)
    : paths_(std::move(paths)),
      clock_(std::move(clock)),
      console_(steps, std::move(screen), clock_) {}

void Reporter::Say(const std::string& line) {
  ProcessLog().Info(line);
  console_.Say(line);
}

void Reporter::Warn(const std::string& warning) {
  ProcessLog().Warning(warning);
  console_.Finish();
  std::cerr << "warning: " << warning << '\n';
}

void Reporter::OnMilestone(const JobStatus& status) {
  workers_ = static_cast<int>(status.workers.size());
  if (status.state == JobState::kRunning) {
    for (const WorkerStatus& worker : status.workers) {
      ProcessLog().Info(absl::StrCat("worker ", worker.slot, " (", worker.host, ", pid ",
                                     worker.pid, ") is ready"));
    }
  }
  WriteOrWarn(status, /*with_status=*/true);
}

void Reporter::OnWaiting(const std::string& who_has_joined) {
  Say("Waiting for workers: " + who_has_joined);
}

void Reporter::OnChange(const std::string& text, bool is_fault) {
  is_fault ? Warn(text) : Say(text);
}

void Reporter::OnLog(int slot, const std::string& text) {
  std::ofstream(paths_.worker_log(slot), std::ios::app) << text;
}

std::string Reporter::LastWordsOf(int slot) const {
  constexpr std::string_view kError = " error: ";
  std::ifstream log(paths_.worker_log(slot));
  std::string last_line;
  std::string last_error;
  for (std::string line; std::getline(log, line); last_line = line) {
    if (line.find(" is joining ") != std::string::npos) last_error.clear();  // A replacement.
    if (const size_t at = line.find(kError); at != std::string::npos)
      last_error = line.substr(at + kError.size());
  }
  return last_error.empty() ? last_line : last_error;
}

void Reporter::LogProgress() {
  const Progress& progress = console_.progress();
  if (std::exchange(step_in_log_, progress.step()) == progress.step()) return;
  ProcessLog().Info(progress.Text(std::nullopt));
  progress_logged_at_ = clock_();
}

void Reporter::OnMetrics(const proto::Metrics& metrics) {
  unwritten_metrics_ += MetricsLine(metrics, workers_);
  if (metrics.has_step()) console_.AddStep(metrics.step());
  if (!metrics.has_eval()) return;
  Say(EvalText(metrics.eval()));
  if (!std::isfinite(metrics.eval().loss())) {
    Warn(absl::StrCat("the evaluation loss at step ", metrics.eval().step(), " is not finite"));
  }
}

void Reporter::RewindTo(int64_t step) {
  constexpr std::string_view kKey = "\"step\":";
  if (!unwritten_metrics_.empty()) AppendToFile(paths_.metrics(), unwritten_metrics_);
  std::ifstream file(paths_.metrics());
  if (!file) return;
  uintmax_t kept = 0;
  bool is_past = false;
  // A last line with no newline was cut short.
  for (std::string line; std::getline(file, line) && !file.eof();) {
    const bool is_replan = line.starts_with(R"({"event":"replan")");
    int64_t own_step = 0;
    if (const size_t at = line.find(kKey); at != std::string::npos && !is_replan) {
      const size_t digits = std::min(line.find_first_not_of(' ', at + kKey.size()), line.size());
      std::from_chars(line.data() + digits, line.data() + line.size(), own_step);
    }
    is_past = is_past || own_step > step;
    if (!is_past) kept += line.size() + 1;
    if (is_past && is_replan) unwritten_metrics_ += line + "\n";
  }
  if (file.bad()) throw Failure("cannot read ", paths_.metrics());
  std::error_code error;
  if (kept == std::filesystem::file_size(paths_.metrics(), error) || error) return;
  std::filesystem::resize_file(paths_.metrics(), kept, error);
  if (error) throw Failure("cannot write ", paths_.metrics(), ": ", error.message());
}

void Reporter::SyncMetrics(const JobStatus& status) {
  WriteOrWarn(status, /*with_status=*/false);
  SyncToDisk(paths_.metrics());
}

void Reporter::Refresh(const JobStatus& status) {
  const bool first_step_is_in = step_in_status_ == 0 && status.step > 0;
  const bool status_is_due = first_step_is_in || clock_() - status_written_at_ >= kStatusInterval;
  if (status_is_due || !unwritten_metrics_.empty()) WriteOrWarn(status, status_is_due);
  if (step_in_log_ == 0 || clock_() - progress_logged_at_ >= kLogInterval) LogProgress();
  console_.Refresh();
}

void Reporter::Finish(const JobStatus& status) {
  console_.Finish();
  LogProgress();
  Write(status, /*with_status=*/true);
}

void Reporter::Write(const JobStatus& status, bool with_status) {
  // Metrics go first, so that whoever sees the state `done` finds them whole. Their failure must
  // not keep the status from being written.
  std::exception_ptr failure;
  try {
    AppendToFile(paths_.metrics(), unwritten_metrics_);
  } catch (const Error&) {
    failure = std::current_exception();
  }
  if (with_status) {
    step_in_status_ = status.step;
    status_written_at_ = clock_();
    ReplaceFile(paths_.status(), StatusJson(status));
  }
  if (failure) std::rethrow_exception(failure);
}

void Reporter::WriteOrWarn(const JobStatus& status, bool with_status) {
  try {
    Write(status, with_status);
    if (with_status) writes_are_failing_ = false;
  } catch (const Error& error) {
    if (!std::exchange(writes_are_failing_, true)) {
      Warn(absl::StrCat(error.what(), ". Training goes on, and the file will be tried again"));
    }
  }
}

}  // namespace lockstep
