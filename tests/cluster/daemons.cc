#include "tests/cluster/daemons.h"

#include <arpa/inet.h>
#include <unistd.h>

#include <filesystem>
#include <sstream>
#include <utility>

#include "absl/strings/str_replace.h"
#include "kernels/base/file/mapped_file.h"
#include "kernels/base/file/test_folder.h"
#include "scheduler/cli/build.h"
#include "tests/run_files.h"

namespace lockstep {
namespace {

RunningCommand StartDaemon(std::vector<std::string> flags, CommandOptions options) {
  flags.insert(flags.begin(), {"--listen", "127.0.0.1:0"});
  if (options.program == "trainctl") options.program = "traind";
  return RunningCommand(flags, options);
}

}  // namespace

TestDaemon::TestDaemon(const std::vector<std::string>& flags, CommandOptions options)
    : command_(StartDaemon(flags, std::move(options))) {
  constexpr std::string_view kMark = "listening on ";
  if (!Eventually([&] { return command_.err().find(kMark) != std::string::npos; }))
    throw Failure("the daemon never listened: ", command_.err());
  const std::string log = command_.err();
  std::istringstream(log.substr(log.find(kMark) + kMark.size())) >> address_;
}

std::vector<int> TestDaemon::Children() const {
  std::vector<int> children;
  const std::string mark = absl::StrCat("\nPPid:\t", command_.pid(), "\n");
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const std::string name = entry.path().filename();
    if (std::isdigit(name[0]) != 0 &&
        ReadText(entry.path() / "status").find(mark) != std::string::npos)
      children.push_back(std::stoi(name));
  }
  return children;
}

std::string HostsOf(std::initializer_list<const TestDaemon*> daemons) {
  std::string list;
  for (const TestDaemon* daemon : daemons)
    absl::StrAppend(&list, list.empty() ? "" : ", ", daemon->address());
  return "cluster.hosts=[" + list + "]";
}

int FreePort() {
  const int descriptor = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(address);
  if (bind(descriptor, reinterpret_cast<sockaddr*>(&address), size) != 0)
    throw Failure("no port is free");
  getsockname(descriptor, reinterpret_cast<sockaddr*>(&address), &size);
  close(descriptor);
  return ntohs(address.sin_port);
}

std::string AnotherBuildOf(const std::string& program) {
  const std::string name = BuildName();
  for (const std::string one : {"trainctl", "traind"}) {
    const std::string copy = WriteTestFile(
        "another/" + one, absl::StrReplaceAll(MapFile("scheduler/cli/" + one).text(),
                                              {{name, std::string(name.size(), 'z')}}));
    std::filesystem::permissions(copy, std::filesystem::perms::owner_all);
  }
  return TestPath("another/" + program);
}

}  // namespace lockstep
