#include "scheduler/report/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>

#include <cstdio>
#include <mutex>
#include <utility>

#include "kernels/base/os/system_error.h"

namespace lockstep {
namespace {

void WriteNow(std::FILE* file, std::string_view line) {
  std::fwrite(line.data(), 1, line.size(), file);
  std::fflush(file);
}

spdlog::string_view_t ViewOf(std::string_view text) { return {text.data(), text.size()}; }

}  // namespace

class Log::Sink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  void Redirect(std::function<void(std::string_view)> write) {
    const std::scoped_lock lock(mutex_);
    write_ = std::move(write);
  }

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    if (write_) write_({line.data(), line.size()});
  }
  void flush_() override {}

  std::function<void(std::string_view)> write_;
};

Log::Log() : sink_(std::make_shared<Sink>()), logger_(std::make_shared<spdlog::logger>("", sink_)) {
  logger_->set_pattern("%Y-%m-%d %H:%M:%S.%e %l: %v");
}

void Log::ToFile(const std::string& path) {
  std::FILE* file = std::fopen(path.c_str(), "ae");
  if (file == nullptr) throw SystemFailure("cannot write ", path);
  To([owner = std::shared_ptr<std::FILE>(file, std::fclose)](std::string_view line) {
    WriteNow(owner.get(), line);
  });
}

void Log::ToStandardError() {
  To([](std::string_view line) { WriteNow(stderr, line); });
}

void Log::To(std::function<void(std::string_view)> write) { sink_->Redirect(std::move(write)); }

void Log::Info(std::string_view message) { logger_->log(spdlog::level::info, ViewOf(message)); }
void Log::Warning(std::string_view message) { logger_->log(spdlog::level::warn, ViewOf(message)); }
void Log::Error(std::string_view message) { logger_->log(spdlog::level::err, ViewOf(message)); }

Log& ProcessLog() {
  static Log log;
  return log;
}

Log& WorkerLog() {
  static Log log;
  return log;
}

}  // namespace lockstep
