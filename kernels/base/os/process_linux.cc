#include <malloc.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <csignal>
#include <fstream>

#include "kernels/base/os/process.h"
#include "kernels/base/os/system_error.h"

namespace lockstep {

void DieWithParent(int parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) kill(getpid(), SIGKILL);
}

std::string ExecutablePath() {
  std::array<char, PATH_MAX> path{};
  const ssize_t size = readlink("/proc/self/exe", path.data(), path.size());
  if (size < 0) throw SystemFailure("cannot read /proc/self/exe");
  return {path.data(), static_cast<size_t>(size)};
}

std::string BootId() {
  std::string id;
  return std::ifstream("/proc/sys/kernel/random/boot_id") >> id ? id : HostName();
}

int64_t PeakResidentBytes() {
  // Not getrusage, whose figure survives exec and so may be the parent's.
  std::ifstream status("/proc/self/status");
  int64_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:" && status >> kibibytes) break;
  }
  return kibibytes * 1024;
}

void ResetPeakResidentBytes() {
  malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << 5;
}

}  // namespace lockstep
