#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace lockstep {

struct ExitStatus {
  int code = 0;
  int signal = 0;  // If it is not 0, this signal killed the process and the code means nothing.

  bool operator==(const ExitStatus&) const = default;
};

// Completes a sentence about a process: "was killed by signal 9 (SIGKILL)".
std::string ToString(const ExitStatus& status);

struct SpawnOptions {
  std::vector<std::string> command;                // A program's path, then its arguments.
  std::map<std::string, std::string> environment;  // On top of this process's own.
  std::string output;     // stdout and stderr are appended to this file. Empty: they are ours.
  std::vector<int> cpus;  // Its affinity mask; empty for the caller's.
  bool captured = false;  // Its stdout and stderr go to TakeOutput instead.
  bool detached = false;  // It gets our stdin, and a session that no terminal's signals reach.
};

// A child that cannot outlive this object. Unless detached, it reads nothing from stdin.
class ChildProcess {
 public:
  // Throws if the program cannot be started. It is safe beside other threads.
  explicit ChildProcess(const SpawnOptions& options);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  // Kills the child, and waits until it is gone.
  ~ChildProcess();

  int pid() const { return pid_; }
  // How the child ended; nothing while it lives.
  std::optional<ExitStatus> Poll();
  ExitStatus Wait();
  // Does nothing once the child has ended.
  void Signal(int signal);
  // Up to `most` bytes that a captured child has printed. It never blocks, but the child does if
  // its output is left to pile up.
  std::string TakeOutput(size_t most) const;
  // Lets the child outlive this object after all.
  void Disown() { status_ = ExitStatus(); }

 private:
  void Reap(int flags);

  int pid_ = 0;
  int output_ = -1;
  std::optional<ExitStatus> status_;
};

// Has this process killed, even while it is stopped, when the thread that started it ends.
// `parent` is that thread's process; if it is gone already, this one dies at once.
void DieWithParent(int parent);

int ProcessId();
// Sends a signal to this process's parent, if that still is `parent`.
void SignalParent(int parent, int signal);
std::string ExecutablePath();
std::string HostName();
// The same in all processes under one running kernel, whatever their containers.
std::string BootId();
// The most memory that this program has had resident.
int64_t PeakResidentBytes();
// Gives freed memory back to the system, and starts that count again.
void ResetPeakResidentBytes();

// 256 random bits from the operating system, in hexadecimal.
std::string RandomToken();

}  // namespace lockstep
