#include "scheduler/profile/summary.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "kernels/base/number_text.h"

namespace lockstep {
namespace {

using Activity = proto::Profile::Activity;
using Row = ProfileSummary::Row;
using Shares = ProfileSummary::Shares;

// A model's repeated blocks count as one, and so does the update of all its parameters.
std::string ModuleOf(const Activity& activity) {
  std::vector<std::string_view> path = absl::StrSplit(activity.module(), '.');
  if (path[0].empty()) return "(loss and top level)";
  if (path[0] == "update") return "(update)";
  for (size_t i = 1; i + 1 < path.size(); ++i) {
    if (path[i].find_first_not_of("0123456789") == std::string_view::npos) path[i] = "*";
  }
  return absl::StrJoin(path, ".");
}

class Tally {
 public:
  void Add(const std::string& name, const Activity& activity, double weight) {
    Row& row = rows_.try_emplace(name, Row{name}).first->second;
    row.calls += weight * static_cast<double>(activity.calls());
    row.seconds += weight * activity.seconds();
    row.flops += weight * activity.flops();
    row.bytes += weight * activity.bytes();
  }

  std::vector<Row> SlowestFirst() const {
    std::vector<Row> rows;
    rows.reserve(rows_.size());
    for (const auto& [name, row] : rows_) rows.push_back(row);
    std::ranges::stable_sort(rows, std::greater(), &Row::seconds);
    return rows;
  }

 private:
  std::map<std::string, Row> rows_;
};

double& ShareFor(Activity::Kind kind, Shares& shares) {
  if (kind == Activity::STEP) return shares.step;
  if (kind == Activity::DATA) return shares.data;
  return kind == Activity::KERNEL ? shares.kernels : shares.collectives;
}

std::string TableOf(std::string_view title, std::vector<Row> rows, double step_seconds) {
  constexpr size_t kMostRows = 12;
  if (rows.size() > kMostRows) {
    Row rest = {absl::StrCat("(", rows.size() - kMostRows + 1, " more)")};
    for (; rows.size() >= kMostRows; rows.pop_back()) {
      rest.calls += rows.back().calls;
      rest.seconds += rows.back().seconds;
    }
    rows.push_back(rest);
  }
  std::string text = absl::StrFormat("\n%10s %6s %7s %8s %7s  %s\n", "ms", "share", "calls",
                                     "GFLOP/s", "GB/s", title);
  for (const Row& row : rows) {
    const auto rate = [&](double amount) {
      return amount > 0 ? absl::StrFormat("%.1f", amount / row.seconds / 1e9) : "";
    };
    absl::StrAppendFormat(&text, "%10.3f %5.1f%% %7.0f %8s %7s  %s\n", 1e3 * row.seconds,
                          100 * row.seconds / step_seconds, row.calls, rate(row.flops),
                          rate(row.bytes), row.name);
  }
  return text;
}

nlohmann::ordered_json JsonOf(const Shares& shares) {
  return {{"step_seconds", shares.step},
          {"kernel_seconds", shares.kernels},
          {"collective_seconds", shares.collectives},
          {"data_seconds", shares.data}};
}

nlohmann::ordered_json JsonOf(const std::vector<Row>& rows) {
  nlohmann::ordered_json list = nlohmann::ordered_json::array();
  for (const Row& row : rows) {
    list.push_back({{"name", row.name},
                    {"calls", row.calls},
                    {"seconds", row.seconds},
                    {"flops", row.flops},
                    {"bytes", row.bytes}});
  }
  return list;
}

}  // namespace

ProfileSummary Summarize(std::span<const proto::Profile> profiles) {
  ProfileSummary summary;
  Tally by_op;
  Tally by_module;
  Tally by_kernel;
  for (const proto::Profile& profile : profiles) {
    Shares& own = summary.workers.emplace_back();
    const auto whole = std::ranges::find(profile.activities(), Activity::STEP, &Activity::kind);
    if (whole == profile.activities().end() || whole->calls() == 0) continue;
    summary.steps = whole->calls();
    const double weight = 1 / static_cast<double>(summary.steps * std::ssize(profiles));
    for (const Activity& activity : profile.activities()) {
      ShareFor(activity.kind(), own) += activity.seconds() / static_cast<double>(summary.steps);
      ShareFor(activity.kind(), summary.seconds) += weight * activity.seconds();
      if (activity.kind() == Activity::STEP || activity.calls() == 0) continue;
      by_op.Add(activity.op(), activity, weight);
      if (activity.kind() != Activity::KERNEL) continue;
      by_module.Add(ModuleOf(activity), activity, weight);
      by_kernel.Add(absl::StrCat(activity.op(), " ", activity.shapes()), activity, weight);
    }
  }
  summary.by_op = by_op.SlowestFirst();
  summary.by_module = by_module.SlowestFirst();
  summary.by_kernel = by_kernel.SlowestFirst();
  return summary;
}

std::string ProfileText(const ProfileSummary& summary) {
  const auto& [step, kernels, collectives, data] = summary.seconds;
  const std::string head = absl::StrFormat(
      "Profile of %s: %.3f ms each. Kernels take %.1f%%, waiting for collectives %.1f%%, and "
      "waiting for data %.1f%%.\n",
      Counted(summary.steps, "step"), 1e3 * step, 100 * kernels / step, 100 * collectives / step,
      100 * data / step);
  return head + TableOf("Op", summary.by_op, step) + TableOf("Module", summary.by_module, step) +
         TableOf("Kernel", summary.by_kernel, step);
}

std::string ProfileJson(const ProfileSummary& summary) {
  nlohmann::ordered_json json = {{"steps", summary.steps}};
  json.update(JsonOf(summary.seconds));
  for (const Shares& worker : summary.workers) json["workers"].push_back(JsonOf(worker));
  json["by_op"] = JsonOf(summary.by_op);
  json["by_module"] = JsonOf(summary.by_module);
  json["by_kernel"] = JsonOf(summary.by_kernel);
  return json.dump(2) + "\n";
}

}  // namespace lockstep
