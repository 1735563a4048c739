#include "engine/training/plan_mesh.h"

#include "engine/graph/wire.h"
#include "kernels/base/error.h"
#include "proto/plan.pb.h"

namespace lockstep {

Parallelism MeshOf(const proto::Plan& plan) {
  return {plan.data(), plan.tensor(), plan.pipeline()};
}

StateShards ShardsOf(const proto::StateTensor& state) {
  const Value value = FromProto(state.value());
  return {value.type,
          {state.stages().begin(), state.stages().end()},
          value.placement,
          state.over_data()};
}

Groups JoinGroups(
    const proto::Plan& plan, const GroupOptions& job,
    const std::function<std::unique_ptr<Communicator>(const GroupOptions&)>& connect) {
  const Parallelism mesh = MeshOf(plan);
  if (job.size != mesh.ranks()) throw Failure("a plan for ", mesh.ranks(), " runs on ", job.size);
  Groups groups(job.rank);
  for (const std::string& name : plan.groups()) {
    const std::vector<int> members = mesh.Members(name, job.rank);
    if (!members.empty())
      groups.Add(name, connect(Subgroup(job, absl::StrCat(name, "/", members.front()), members)));
  }
  return groups;
}

}  // namespace lockstep
