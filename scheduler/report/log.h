#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace spdlog {
class logger;  // NOLINT(readability-identifier-naming)
}

namespace lockstep {

// A log for operators. Each line is written at once, and goes nowhere until it is given a place.
// Any thread may call any method.
class Log {
 public:
  Log();

  void ToFile(const std::string& path);
  void ToStandardError();
  // Each line comes with its newline. With no function they go nowhere again.
  void To(std::function<void(std::string_view)> write);

  void Info(std::string_view message);
  void Warning(std::string_view message);
  void Error(std::string_view message);

 private:
  class Sink;

  std::shared_ptr<Sink> sink_;
  std::shared_ptr<spdlog::logger> logger_;
};

// That of the coordinator or the daemon.
Log& ProcessLog();
// Under a launcher, the coordinator's process has a worker too.
Log& WorkerLog();

}  // namespace lockstep
