#include "engine/sharding/parallelism.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace lockstep {
namespace {

constexpr std::string_view kStagesPrefix = "stages-";

bool HasStage(std::string_view group, int stage) {
  if (!group.starts_with(kStagesPrefix)) return true;
  const std::vector<std::string> stages = absl::StrSplit(group.substr(kStagesPrefix.size()), '-');
  return std::ranges::count(stages, absl::StrCat(stage)) > 0;
}

}  // namespace

std::string_view NameOf(Shard shard) {
  constexpr std::array<std::string_view, 3> kNames = {"none", "optimizer", "all"};
  return kNames.at(static_cast<size_t>(shard));
}

std::string GroupOfStages(const std::vector<int>& stages) {
  return absl::StrCat(kStagesPrefix, absl::StrJoin(stages, "-"));
}

std::vector<int> Parallelism::Members(std::string_view group, int rank) const {
  const MeshPoint own = PointOf(rank);
  const bool any_part = group == kTensorGroup || group == kModelGroup;
  const bool any_stage =
      group == kPipelineGroup || group == kModelGroup || group.starts_with(kStagesPrefix);
  const bool any_replica = !any_part && !any_stage;
  std::vector<int> members;
  if (!HasStage(group, own.stage)) return members;
  for (int other = 0; other < ranks(); ++other) {
    const MeshPoint at = PointOf(other);
    if ((any_part || at.part == own.part) && (any_replica || at.replica == own.replica) &&
        (any_stage ? HasStage(group, at.stage) : at.stage == own.stage)) {
      members.push_back(other);
    }
  }
  return members;
}

std::string Parallelism::ModelGroup() const {
  if (pipeline == 1) return tensor == 1 ? "" : kTensorGroup;
  return tensor == 1 ? kPipelineGroup : kModelGroup;
}

}  // namespace lockstep
