#include "kernels/base/os/signals.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <map>
#include <string_view>

#include "kernels/base/os/openers.h"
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
  EventWaiter::Wake();
  errno = saved_errno;
}

// Returns the end to read. The pipe is never closed, since a Wake may come at any time.
int OpenWakePipe() {
  Pipe ends = OpenPipe();
  if (!ends.reader.is_open()) throw SystemFailure("cannot wait for signals");
  fcntl(ends.reader.number(), F_SETFL, O_NONBLOCK);
  fcntl(ends.writer.number(), F_SETFL, O_NONBLOCK);
  wake_descriptor = ends.writer.Release();
  return ends.reader.Release();
}

void DiscardWakes(int descriptor) {
  std::array<char, 256> wakes = {};
  while (read(descriptor, wakes.data(), wakes.size()) == std::ssize(wakes)) {
  }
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

EventWaiter::EventWaiter() {
  static const int kWakes = OpenWakePipe();
  descriptor_ = kWakes;
  DiscardWakes(descriptor_);
  first_stop_signal = 0;
  was_urged = false;
  HandleWatchedSignals(NoteSignal);
}

EventWaiter::~EventWaiter() { HandleWatchedSignals(SIG_DFL); }

void EventWaiter::Wait(std::chrono::nanoseconds limit) const {
  pollfd readable = {.fd = descriptor_, .events = POLLIN};
  poll(&readable, 1, static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(limit).count()));
  DiscardWakes(descriptor_);
}

void EventWaiter::Wake() {
  // A pipe that is full has wakes enough.
  [[maybe_unused]] const ssize_t written = write(wake_descriptor, "", 1);
}

int EventWaiter::StopSignal() { return first_stop_signal; }

bool EventWaiter::WasUrged() { return was_urged; }

}  // namespace lockstep
