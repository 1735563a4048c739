#include <sched.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <iterator>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "kernels/base/os/cpus.h"
#include "kernels/base/os/system_error.h"

namespace lockstep {
namespace {

using Words = std::vector<std::string>;

// One cpu_set_t holds 1024 CPUs, and the kernel refuses a mask that is smaller than its own.
using CpuMask = std::array<cpu_set_t, 16>;

Words ReadLines(const std::string& path) {
  std::ifstream file(path);
  Words lines;
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

std::string FirstLine(const std::string& path) {
  const Words lines = ReadLines(path);
  return lines.empty() ? "" : lines.front();
}

bool ListsController(std::string_view list, std::string_view controller) {
  const Words names = absl::StrSplit(list, ',');
  return std::find(names.begin(), names.end(), controller) != names.end();
}

// Reads a list such as "0-3,8".
std::vector<int> ParseList(std::string_view text) {
  std::vector<int> values;
  for (const std::string_view range : absl::StrSplit(text, ',')) {
    const Words ends = absl::StrSplit(range, '-');
    int first = 0;
    int last = 0;
    if (!absl::SimpleAtoi(ends.front(), &first) || !absl::SimpleAtoi(ends.back(), &last)) continue;
    for (int value = first; value <= last; ++value) values.push_back(value);
  }
  return values;
}

// This process's group in the unified hierarchy, or in the v1 hierarchy with that controller.
std::optional<std::string> OwnCgroup(const std::string& root, bool unified,
                                     std::string_view controller) {
  for (const std::string& line : ReadLines(root + "/proc/self/cgroup")) {
    const Words fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() == 3 &&
        (unified ? fields[1].empty() : ListsController(fields[1], controller))) {
      return fields[2];
    }
  }
  return std::nullopt;
}

std::optional<double> QuotaOfFolder(const std::string& folder, bool unified) {
  const Words values = unified ? Words(absl::StrSplit(FirstLine(folder + "/cpu.max"), ' '))
                               : Words{FirstLine(folder + "/cpu.cfs_quota_us"),
                                       FirstLine(folder + "/cpu.cfs_period_us")};
  double quota = 0;  // "max" and -1 mean that there is none.
  double period = 0;
  if (values.size() != 2 || !absl::SimpleAtod(values[0], &quota) ||
      !absl::SimpleAtod(values[1], &period) || quota <= 0 || period <= 0) {
    return std::nullopt;
  }
  return quota / period;
}

// The group's path under a mount that shows only `subtree`, as a container's does. It is empty for
// the mount's top, which also stands in for a group outside the subtree.
std::string PathUnder(std::string subtree, const std::string& group) {
  if (subtree == "/") subtree.clear();
  if (group == "/" || group.starts_with("/..") || !group.starts_with(subtree + "/")) return "";
  return group.substr(subtree.size());
}

std::string UnescapeMountPath(std::string_view path) {
  return absl::StrReplaceAll(path, {{"\\040", " "}, {"\\134", "\\"}});
}

std::optional<double> MemoryOfFolder(const std::string& folder, bool unified) {
  double bytes = 0;
  const std::string limit =
      FirstLine(folder + (unified ? "/memory.max" : "/memory.limit_in_bytes"));
  return absl::SimpleAtod(limit, &bytes) ? std::optional(bytes) : std::nullopt;
}

// Over this process's cgroup and its ancestors.
std::optional<double> TightestLimit(const std::string& root, std::string_view controller,
                                    std::optional<double> (*limit_of)(const std::string&, bool)) {
  std::optional<double> tightest;
  for (const std::string& line : ReadLines(root + "/proc/self/mountinfo")) {
    const std::pair<std::string, std::string> halves = absl::StrSplit(line, " - ");
    const Words mount = absl::StrSplit(halves.first, ' ');         // Subtree at 3, place at 4.
    const Words file_system = absl::StrSplit(halves.second, ' ');  // Type, source and options.
    if (mount.size() < 5 || file_system.size() < 3) continue;
    const bool unified = file_system[0] == "cgroup2";
    if (!unified && !(file_system[0] == "cgroup" && ListsController(file_system[2], controller)))
      continue;
    const std::optional<std::string> group = OwnCgroup(root, unified, controller);
    if (!group) continue;

    const std::string top = root + UnescapeMountPath(mount[4]);
    for (std::string path = PathUnder(UnescapeMountPath(mount[3]), *group);;
         path.resize(path.rfind('/'))) {
      const std::optional<double> quota = limit_of(top + path, unified);
      if (quota && (!tightest || *quota < *tightest)) tightest = quota;
      if (path.empty()) break;
    }
  }
  return tightest;
}

// The rest of the first line that starts with `name` and a colon.
std::string ValueIn(const std::string& path, std::string_view name) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(name))
      return std::string(absl::StripAsciiWhitespace(line.substr(line.find(':') + 1)));
  }
  return "";
}

}  // namespace

std::optional<double> CpuQuota(const std::string& root) {
  return TightestLimit(root, "cpu", QuotaOfFolder);
}

int64_t UsableMemory(const std::string& root) {
  const double installed =
      1024 * std::strtod(ValueIn(root + "/proc/meminfo", "MemTotal").c_str(), nullptr);
  return static_cast<int64_t>(
      std::min(installed, TightestLimit(root, "memory", MemoryOfFolder).value_or(installed)));
}

std::string ProcessorName() { return ValueIn("/proc/cpuinfo", "model name"); }

int UsableCpus(const std::string& root) {
  const auto allowed = static_cast<double>(AllowedCpus().size());
  // A quota rounds down: threads that meet at barriers all stall when one is throttled.
  return std::max(1, static_cast<int>(std::min(allowed, CpuQuota(root).value_or(allowed))));
}

std::vector<std::vector<int>> AllowedCpusByNode(const std::string& root) {
  const std::string folder = root + "/sys/devices/system/node/";
  const std::vector<int> allowed = AllowedCpus();
  std::vector<std::vector<int>> nodes;
  for (const int node : ParseList(FirstLine(folder + "online"))) {
    const std::vector<int> all =
        ParseList(FirstLine(absl::StrCat(folder, "node", node, "/cpulist")));
    std::vector<int> cpus;
    std::set_intersection(all.begin(), all.end(), allowed.begin(), allowed.end(),
                          std::back_inserter(cpus));
    if (!cpus.empty()) nodes.push_back(std::move(cpus));
  }
  if (nodes.empty()) nodes.push_back(allowed);
  return nodes;
}

std::vector<int> AllowedCpus() {
  CpuMask mask{};
  if (sched_getaffinity(0, sizeof(mask), mask.data()) != 0) {
    throw SystemFailure("cannot read the CPU affinity");
  }
  std::vector<int> cpus;
  for (size_t cpu = 0; cpu < sizeof(mask) * 8; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof(mask), mask.data())) cpus.push_back(static_cast<int>(cpu));
  }
  return cpus;
}

void SetAllowedCpus(const std::vector<int>& cpus) {
  CpuMask mask{};
  for (const int cpu : cpus) CPU_SET_S(cpu, sizeof(mask), mask.data());
  if (sched_setaffinity(0, sizeof(mask), mask.data()) != 0) {
    throw SystemFailure("cannot set the CPU affinity");
  }
}

}  // namespace lockstep
