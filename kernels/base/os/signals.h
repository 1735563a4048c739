#pragma once

#include <chrono>
#include <string>

namespace lockstep {

// "signal 9 (SIGKILL)", or "signal 40" for one without a well-known name.
std::string DescribeSignal(int signal);

// Makes a write to a closed pipe or socket, or past the file size limit, fail instead of killing
// the process.
void IgnoreWriteSignals();

// Ignores Ctrl-C and hang-up, which a terminal sends to a whole process group.
void IgnoreTerminalSignals();

// Lets one thread sleep until a signal comes, a child ends or another thread has news. While it
// exists, SIGINT, SIGTERM, SIGUSR1 and SIGHUP only ask the process to stop; under nohup, SIGHUP
// stays ignored. A process has at most one.
class EventWaiter {
 public:
  EventWaiter();
  EventWaiter(const EventWaiter&) = delete;
  EventWaiter& operator=(const EventWaiter&) = delete;
  ~EventWaiter();

  // Returns at once if something has happened since the last call.
  void Wait(std::chrono::nanoseconds limit) const;
  // Any thread may call it, even when there is no waiter.
  static void Wake();

  // The first signal that asked the process to stop, or 0.
  static int StopSignal();
  // Whether a Ctrl-C has come after that.
  static bool WasUrged();

 private:
  int descriptor_;
};

}  // namespace lockstep
