#pragma once

#include <string>
#include <vector>

#include "tests/command_runner.h"

namespace lockstep {

// `traind --listen` on a free loopback port. Construction waits until it listens.
class TestDaemon {
 public:
  explicit TestDaemon(const std::vector<std::string>& flags = {}, CommandOptions options = {});

  const std::string& address() const { return address_; }
  RunningCommand& command() { return command_; }
  std::vector<int> Children() const;

 private:
  RunningCommand command_;
  std::string address_;
};

// The override that sends a job to them.
std::string HostsOf(std::initializer_list<const TestDaemon*> daemons);

// A loopback port that nothing listens on.
int FreePort();

// A copy of trainctl and traind, in a folder of the test's, that is another build. Returns the path
// of that one of them.
std::string AnotherBuildOf(const std::string& program);

}  // namespace lockstep
