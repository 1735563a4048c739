#include "scheduler/doctor/doctor.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "comm/testing/check_collectives.h"
#include "comm/testing/ranks.h"
#include "kernels/base/error.h"
#include "kernels/base/number_text.h"
#include "kernels/devices.h"
#include "kernels/testing/check.h"
#include "kernels/testing/table_run.h"

namespace lockstep {
namespace {

using kernel_testing::Case;
using kernel_testing::KernelCases;

constexpr std::array<std::string_view, 3> kKinds = {"cpu", "cuda", "mps"};
constexpr std::array<std::string_view, 4> kBackEnds = {"shm", "gloo", "mpi", "nccl"};
constexpr int kQuickCases = 3;

CheckResult Attempt(std::string name, int cases, const std::function<std::string()>& find_fault) {
  try {
    return {name, cases, find_fault()};
  } catch (const Error& error) {
    return {std::move(name), cases, error.what()};
  }
}

std::vector<Case> CasesFor(const Device& device, const KernelCases& row, bool full) {
  std::vector<Case> cases = CasesOf(row, DType::kF32, full ? row.count : kQuickCases);
  for (Case& test : CasesOf(row, DType::kBf16, full ? row.count / 2 : kQuickCases))
    cases.push_back(std::move(test));
  if (row.kernel != "Matmul") return cases;
  for (Case& test : kernel_testing::ActivatedMatmulCases(full ? row.count / 3 : kQuickCases)) {
    if (device.FusesActivation(ChooseSpec(device, test))) cases.push_back(std::move(test));
  }
  for (Case& test : kernel_testing::LogitsMatmulCases(device, full ? row.count / 5 : kQuickCases))
    cases.push_back(std::move(test));
  return cases;
}

Finding ExamineDevices(std::string_view kind, std::string_view only_kernel, bool full) {
  const DeviceInventory found = InspectDevices(kind);
  Finding finding = {std::string(kind), found.devices, found.software, found.why_none,
                     found.broken};
  finding.caveat = CaveatOf(kind);
  for (int index = 0; index < std::ssize(found.devices); ++index) {
    const std::string& name = found.devices[index].name;
    std::unique_ptr<Device> device;
    finding.checks.push_back(Attempt(name + "/open", 0, [&] {
      device = OpenDevice(kind, {.index = index});
      return "";
    }));
    for (const KernelCases& row : kernel_testing::CaseTable()) {
      if (!device || (!only_kernel.empty() && row.kernel != only_kernel)) continue;
      std::vector<Case> cases = CasesFor(*device, row, full && index == 0);
      if (!found.has_f64) cases = kernel_testing::WithoutF64(std::move(cases));
      finding.checks.push_back(Attempt(absl::StrCat(name, "/", row.kernel),
                                       static_cast<int>(cases.size()),
                                       [&] { return FindFirstFault(*device, cases); }));
    }
  }
  return finding;
}

CheckResult CheckBackEnd(std::string_view name, std::string_view kind, int ranks, int devices) {
  const auto open = [&](int rank) {
    return OpenDevice(kind, {.threads = 1, .index = rank % devices});
  };
  return Attempt(absl::StrCat(name, "/", kind, "/", Counted(ranks, "rank")), 0, [&] {
    RunOnDevices(name, ranks, open, [](Communicator& communicator, Device* device) {
      CheckCollectives(communicator, *device);
    });
    return "";
  });
}

Finding ExamineBackEnd(std::string_view name, bool thorough) {
  const DeviceInventory gpus = FindGpus(name == "nccl" ? "cuda" : "auto");
  const auto count = static_cast<int>(gpus.devices.size());
  Finding finding = {std::string(name)};
  try {
    if (name == "nccl" && count == 0) throw BadInput("it joins NVIDIA GPUs, and ", gpus.why_none);
    if (const std::string version = CheckTransport(name); !version.empty())
      finding.software.push_back({name == "gloo" ? "Gloo" : absl::AsciiStrToUpper(name), version});
  } catch (const Error& error) {
    finding.why_missing = error.what();
    return finding;
  }
  // MPI is slow to start, and ends the process if it cannot.
  if (name == "mpi" && !thorough) return finding;
  if (name != "nccl") finding.checks.push_back(CheckBackEnd(name, "cpu", 2, 1));
  if (count > 0)
    finding.checks.push_back(CheckBackEnd(name, gpus.kind, name == "nccl" ? count : 2, count));
  if (name == "mpi") FinishTransports();
  return finding;
}

void CheckNames(std::string_view part, std::string_view kernel) {
  const bool is_kind = std::count(kKinds.begin(), kKinds.end(), part) > 0;
  if (!part.empty() && !is_kind && std::count(kBackEnds.begin(), kBackEnds.end(), part) == 0) {
    throw BadInput("--only takes cpu, cuda, mps, shm, gloo, mpi or nccl, not \"", part, "\"");
  }
  std::string kernels;
  for (const KernelCases& row : kernel_testing::CaseTable()) {
    if (kernel.empty() || (is_kind && row.kernel == kernel)) return;
    absl::StrAppend(&kernels, " ", row.kernel);
  }
  throw BadInput("\"", part, "\" has no kernel \"", kernel, "\". A device's kernels are", kernels);
}

}  // namespace

bool Finding::failed() const {
  return broken || std::any_of(checks.begin(), checks.end(),
                               [](const CheckResult& check) { return !check.fault.empty(); });
}

std::vector<Finding> Examine(const DoctorOptions& options,
                             const std::function<void(const Finding&)>& report) {
  const std::pair<std::string_view, std::string_view> only =
      absl::StrSplit(options.only, absl::MaxSplits('/', 1));
  CheckNames(only.first, only.second);
  const auto is_wanted = [&](std::string_view name) {
    return only.first.empty() || only.first == name;
  };
  std::vector<Finding> findings;
  for (const std::string_view kind : kKinds) {
    if (is_wanted(kind))
      report(findings.emplace_back(ExamineDevices(kind, only.second, options.full)));
  }
  for (const std::string_view name : kBackEnds) {
    if (is_wanted(name))
      report(findings.emplace_back(ExamineBackEnd(name, options.full || name == only.first)));
  }
  return findings;
}

}  // namespace lockstep
