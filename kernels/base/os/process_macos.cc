#include <mach-o/dyld.h>
#include <mach/mach.h>
#include <malloc/malloc.h>
#include <sys/event.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "kernels/base/os/process.h"
#include "kernels/base/os/sysctl_macos.h"
#include "kernels/base/os/system_error.h"

namespace lockstep {
namespace {

void DieAtEvent(int queue) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  struct kevent event = {};
  int count = 0;
  do {
    count = kevent(queue, nullptr, 0, &event, 1, nullptr);
  } while (count < 0 && errno == EINTR);
  if (count == 1) kill(getpid(), SIGKILL);
}

}  // namespace

// The kernel has no such signal, so a thread waits for the parent's end. A process that is stopped
// dies only once it is continued.
void DieWithParent(int parent) {
  const int queue = kqueue();
  struct kevent end = {};
  EV_SET(&end, parent, EVFILT_PROC, EV_ADD | EV_ONESHOT, NOTE_EXIT, 0, nullptr);
  const bool is_watched = queue >= 0 && kevent(queue, &end, 1, nullptr, 0, nullptr) == 0;
  if ((!is_watched && errno == ESRCH) || getppid() != parent) kill(getpid(), SIGKILL);
  if (!is_watched) throw SystemFailure("cannot watch process ", parent);
  std::thread(DieAtEvent, queue).detach();
}

std::string ExecutablePath() {
  std::array<char, PATH_MAX> given{};
  std::array<char, PATH_MAX> path{};
  uint32_t size = given.size();
  // It may be a link, and the other commands and the plug-ins lie beside the real file.
  if (_NSGetExecutablePath(given.data(), &size) != 0 ||
      realpath(given.data(), path.data()) == nullptr) {
    throw SystemFailure("cannot find this program's file");
  }
  return path.data();
}

std::string BootId() {
  const std::string id = SysctlText("kern.bootsessionuuid");
  return id.empty() ? HostName() : id;
}

int64_t PeakResidentBytes() {
  mach_task_basic_info_data_t info = {};
  mach_msg_type_number_t count = MACH_TASK_BASIC_INFO_COUNT;
  task_info(mach_task_self(), MACH_TASK_BASIC_INFO, reinterpret_cast<task_info_t>(&info), &count);
  return static_cast<int64_t>(info.resident_size_max);
}

// No public call starts the count again.
void ResetPeakResidentBytes() { malloc_zone_pressure_relief(nullptr, 0); }

}  // namespace lockstep
