#include "kernels/base/os/terminal.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/select.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace lockstep {
namespace {

bool StdoutHasRoom() {
  pollfd output = {.fd = STDOUT_FILENO, .events = POLLOUT};
  if (poll(&output, 1, 0) != 1) return false;
  if (output.revents != POLLNVAL) return output.revents == POLLOUT;
  // macOS cannot poll a device.
  fd_set outputs;
  FD_ZERO(&outputs);
  FD_SET(STDOUT_FILENO, &outputs);
  timeval at_once = {};
  return select(STDOUT_FILENO + 1, nullptr, &outputs, nullptr, &at_once) == 1;
}

}  // namespace

void ReserveStandardStreams() {
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    // open takes the lowest free number.
    if (fcntl(descriptor, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

void LeaveStandardStreams(const std::string& error_file) {
  std::fflush(nullptr);
  const int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
  const int errors = open(error_file.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  dup2(nothing, STDIN_FILENO);
  dup2(nothing, STDOUT_FILENO);
  dup2(errors < 0 ? nothing : errors, STDERR_FILENO);
  close(nothing);
  if (errors >= 0) close(errors);
}

std::optional<int> TerminalWidth() {
  constexpr int kUsualWidth = 80;
  const char* kind = std::getenv("TERM");
  if (isatty(STDOUT_FILENO) == 0 || (kind != nullptr && std::string_view(kind) == "dumb")) {
    return std::nullopt;
  }
  winsize size = {};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col
                                                                         : kUsualWidth;
}

void PrintWithoutWaiting(std::string_view text) {
  if (!StdoutHasRoom()) return;
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

bool HasControllingTerminal() {
  const int terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  return terminal >= 0 && close(terminal) == 0;
}

}  // namespace lockstep
