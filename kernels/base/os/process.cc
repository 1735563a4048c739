#include "kernels/base/os/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <fstream>
#include <string_view>

#include "absl/strings/escaping.h"
#include "kernels/base/os/cpus.h"
#include "kernels/base/os/openers.h"
#include "kernels/base/os/signals.h"
#include "kernels/base/os/system_error.h"

extern "C" char** environ;  // No header of macOS declares it.

namespace lockstep {
namespace {

std::vector<std::string> EnvironmentWith(const std::map<std::string, std::string>& overrides) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!overrides.contains(text.substr(0, text.find('=')))) entries.push_back(text);
  }
  for (const auto& [name, value] : overrides) entries.push_back(absl::StrCat(name, "=", value));
  return entries;
}

std::vector<char*> NullTerminated(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

// Returns an error number, or 0.
int Spawn(const SpawnOptions& options, int pipe, pid_t& pid) {
  std::vector<std::string> command = options.command;
  std::vector<std::string> environment = EnvironmentWith(options.environment);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  if (options.detached) {
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  } else {
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  }
  if (options.captured) {
    posix_spawn_file_actions_adddup2(&actions, pipe, STDOUT_FILENO);
  } else if (!options.output.empty()) {
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, options.output.c_str(),
                                     O_WRONLY | O_CREAT | O_APPEND, 0666);
  }
  if (options.captured || !options.output.empty())
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  const int error = posix_spawn(&pid, command.front().c_str(), &actions, &attributes,
                                NullTerminated(command).data(), NullTerminated(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

}  // namespace

std::string ToString(const ExitStatus& status) {
  return status.signal != 0 ? "was killed by " + DescribeSignal(status.signal)
                            : absl::StrCat("exited with code ", status.code);
}

ChildProcess::ChildProcess(const SpawnOptions& options) {
  Pipe output = options.captured ? OpenPipe() : Pipe{Descriptor(), Descriptor()};
  if (options.captured &&
      (!output.reader.is_open() || fcntl(output.reader.number(), F_SETFL, O_NONBLOCK) != 0))
    throw SystemFailure("cannot start ", options.command.front());
  // posix_spawn has no attribute for affinity, so the child inherits this thread's.
  const std::vector<int> own_cpus = AllowedCpus();
  if (!options.cpus.empty()) SetAllowedCpus(options.cpus);
  const int error = Spawn(options, output.writer.number(), pid_);
  if (!options.cpus.empty()) SetAllowedCpus(own_cpus);
  if (error != 0)
    throw Failure("cannot start ", options.command.front(), ": ", ErrorNumberText(error));
  output_ = output.reader.Release();
}

ChildProcess::~ChildProcess() {
  if (output_ >= 0) close(output_);
  if (status_) return;
  kill(pid_, SIGKILL);
  while (waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

void ChildProcess::Reap(int flags) {
  int status = 0;
  if (status_ || waitpid(pid_, &status, flags) != pid_) return;
  status_ = WIFSIGNALED(status) ? ExitStatus{.signal = WTERMSIG(status)}
                                : ExitStatus{.code = WEXITSTATUS(status)};
}

std::optional<ExitStatus> ChildProcess::Poll() {
  Reap(WNOHANG);
  return status_;
}

ExitStatus ChildProcess::Wait() {
  for (Reap(0); !status_; Reap(0)) {
    if (errno != EINTR) throw Failure("cannot wait for process ", pid_);
  }
  return *status_;
}

void ChildProcess::Signal(int signal) {
  if (!Poll()) kill(pid_, signal);
}

std::string ChildProcess::TakeOutput(size_t most) const {
  std::string text(output_ < 0 ? 0 : most, '\0');
  text.resize(text.empty() ? 0 : std::max<ssize_t>(read(output_, text.data(), text.size()), 0));
  return text;
}

int ProcessId() { return getpid(); }

void SignalParent(int parent, int signal) {
  if (getppid() == parent) kill(parent, signal);
}

std::string HostName() {
  std::array<char, _POSIX_HOST_NAME_MAX + 1> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "localhost";
}

std::string RandomToken() {
  std::array<char, 32> bytes{};
  if (!std::ifstream("/dev/urandom").read(bytes.data(), bytes.size())) {
    throw SystemFailure("cannot read /dev/urandom");
  }
  return absl::BytesToHexString(std::string_view(bytes.data(), bytes.size()));
}

}  // namespace lockstep
