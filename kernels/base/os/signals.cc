#include "kernels/base/os/signals.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <map>
#include <string_view>

#include "kernels/base/os/system_error.h"

namespace lockstep {
namespace {

// A handler can reach nothing but globals.
std::atomic<int> wake_descriptor = -1;
std::atomic<int> first_stop_signal = 0;
std::atomic<bool> was_urged = false;

void NoteSignal(int signal) {
  const int saved_errno = errno;
  int none = 0;
  if (signal != SIGCHLD && !first_stop_signal.compare_exchange_strong(none, signal) &&
      signal == SIGINT) {
    was_urged = true;
  }
  eventfd_write(wake_descriptor, 1);
  errno = saved_errno;
}

void SetHandler(int signal, void (*handler)(int)) {
  struct sigaction action = {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART | SA_NOCLDSTOP;
  // Handlers then run in order: a Ctrl-C is noted before the deaths of the children that it kills.
  sigfillset(&action.sa_mask);
  sigaction(signal, &action, nullptr);
}

bool IsIgnored(int signal) {
  struct sigaction action = {};
  sigaction(signal, nullptr, &action);
  return action.sa_handler == SIG_IGN;
}

void HandleWatchedSignals(void (*handler)(int)) {
  sigset_t watched;
  sigemptyset(&watched);
  for (const int signal : {SIGINT, SIGTERM, SIGUSR1, SIGHUP, SIGCHLD}) {
    if (signal == SIGHUP && IsIgnored(signal)) continue;
    SetHandler(signal, handler);
    sigaddset(&watched, signal);
  }
  pthread_sigmask(SIG_UNBLOCK, &watched, nullptr);
}

}  // namespace

std::string DescribeSignal(int signal) {
  const std::map<int, std::string_view> names = {
      {SIGHUP, "SIGHUP"},   {SIGINT, "SIGINT"},   {SIGQUIT, "SIGQUIT"}, {SIGILL, "SIGILL"},
      {SIGABRT, "SIGABRT"}, {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},   {SIGKILL, "SIGKILL"},
      {SIGSEGV, "SIGSEGV"}, {SIGTERM, "SIGTERM"}, {SIGXCPU, "SIGXCPU"}, {SIGUSR1, "SIGUSR1"}};
  const auto name = names.find(signal);
  return name == names.end() ? absl::StrCat("signal ", signal)
                             : absl::StrCat("signal ", signal, " (", name->second, ")");
}

void IgnoreWriteSignals() {
  SetHandler(SIGPIPE, SIG_IGN);
  SetHandler(SIGXFSZ, SIG_IGN);
}

void IgnoreTerminalSignals() {
  SetHandler(SIGINT, SIG_IGN);
  SetHandler(SIGHUP, SIG_IGN);
}

EventWaiter::EventWaiter() : descriptor_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (descriptor_ < 0) throw SystemFailure("cannot wait for signals");
  wake_descriptor = descriptor_;
  first_stop_signal = 0;
  was_urged = false;
  HandleWatchedSignals(NoteSignal);
}

EventWaiter::~EventWaiter() {
  HandleWatchedSignals(SIG_DFL);
  wake_descriptor = -1;
  close(descriptor_);
}

void EventWaiter::Wait(std::chrono::nanoseconds limit) const {
  pollfd readable = {.fd = descriptor_, .events = POLLIN};
  poll(&readable, 1, static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(limit).count()));
  eventfd_t count = 0;
  eventfd_read(descriptor_, &count);
}

void EventWaiter::Wake() { eventfd_write(wake_descriptor, 1); }

int EventWaiter::StopSignal() { return first_stop_signal; }

bool EventWaiter::WasUrged() { return was_urged; }

}  // namespace lockstep
