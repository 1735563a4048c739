#include "scheduler/report/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <memory>
#include <utility>

#include "kernels/base/error.h"

namespace lockstep {
namespace {

spdlog::logger& Logger() {
  static spdlog::logger logger("lockstep");
  return logger;
}

void UseSink(spdlog::sink_ptr sink) {
  Logger().sinks() = {std::move(sink)};
  Logger().set_pattern("%Y-%m-%d %H:%M:%S.%e %l: %v");
  Logger().flush_on(spdlog::level::info);
}

void Log(spdlog::level::level_enum level, std::string_view message) {
  Logger().log(level, spdlog::string_view_t(message.data(), message.size()));
}

}  // namespace

void LogToFile(const std::string& path) {
  try {
    UseSink(std::make_shared<spdlog::sinks::basic_file_sink_mt>(path));
  } catch (const spdlog::spdlog_ex& error) {
    throw Failure(error.what());
  }
}

void LogToStandardError() { UseSink(std::make_shared<spdlog::sinks::stderr_sink_mt>()); }

void LogInfo(std::string_view message) { Log(spdlog::level::info, message); }
void LogWarning(std::string_view message) { Log(spdlog::level::warn, message); }
void LogError(std::string_view message) { Log(spdlog::level::err, message); }

}  // namespace lockstep
