#include "scheduler/launch/rank.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <list>

#include "absl/strings/str_split.h"
#include "kernels/base/file/test_folder.h"
#include "kernels/base/os/process.h"

namespace lockstep {
namespace {

// With variables such as "A=1 B=2".
std::optional<Rank> RankUnder(const std::string& variables) {
  struct Setting {
    explicit Setting(const std::pair<std::string, std::string>& pair) : name(pair.first) {
      setenv(name.c_str(), pair.second.c_str(), 1);
    }
    Setting(const Setting&) = delete;
    Setting& operator=(const Setting&) = delete;
    ~Setting() { unsetenv(name.c_str()); }
    std::string name;
  };
  std::list<Setting> settings;
  for (const std::string_view one : absl::StrSplit(variables, ' '))
    settings.emplace_back(absl::StrSplit(one, '='));
  return DetectRank(variables.ends_with("TERMINAL=1"));
}

std::string Describe(const std::string& variables) {
  const std::optional<Rank> rank = RankUnder(variables);
  if (!rank) return "none";
  return absl::StrCat(rank->launcher, " ", rank->index, "/", rank->workers(), " local ",
                      rank->local_index, " ",
                      rank->coordinator ? ToString(*rank->coordinator) : rank->launch_id);
}

constexpr const char* kStep =
    "SLURM_JOB_ID=9 SLURM_STEP_ID=1 SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=3 SLURM_LOCALID=1 ";

TEST(Rank, ComesFromTheInnermostLauncher) {
  const std::string step = kStep;
  EXPECT_EQ(Describe(step + "SLURM_RESTART_COUNT=2"), "srun 3/4 local 1 of-9-2-1");
  EXPECT_EQ(Describe(step + "PMI_RANK=3 PMI_SIZE=4"), "srun 3/4 local 1 of-9-1");
  EXPECT_EQ(Describe(step + "PMI_RANK=5 PMI_SIZE=8 MPI_LOCALRANKID=2"), "mpirun 5/8 local 2 of-9");
  EXPECT_EQ(Describe(step + "OMPI_COMM_WORLD_RANK=6 OMPI_COMM_WORLD_SIZE=8 "
                            "OMPI_COMM_WORLD_LOCAL_RANK=0 PMIX_NAMESPACE=../a@1"),
            "mpirun 6/8 local 0 of-9----a-1");
  EXPECT_EQ(Describe("LOCKSTEP_COORDINATOR=a-0.a:1 LOCKSTEP_NODES=2 LOCKSTEP_WORKERS_PER_NODE=8 "
                     "JOB_COMPLETION_INDEX=1"),
            "Kubernetes 1/16 local 0 a-0.a:1");
}

TEST(Rank, ABatchScriptAShellAndASweepsPodLaunchLocally) {
  EXPECT_EQ(Describe("SLURM_JOB_ID=9 SLURM_PROCID=0 SLURM_NTASKS=4"), "none");
  EXPECT_EQ(Describe(std::string(kStep) + "SLURM_PTY_PORT=4000 TERMINAL=1"), "none");
  EXPECT_EQ(Describe("JOB_COMPLETION_INDEX=3"), "none");
}

TEST(Rank, TasksOfAnInteractiveSessionAreStillRanks) {
  const std::string step = std::string(kStep) + "SLURM_PTY_PORT=4000";
  EXPECT_EQ(Describe(step), "srun 3/4 local 1 of-9-1");
  EXPECT_EQ(Describe(absl::StrCat(step, " SLURM_TASK_PID=", ProcessId(), " TERMINAL=1")),
            "srun 3/4 local 1 of-9-1");
}

TEST(Rank, VariablesThatDoNotAddUpAreNamed) {
  for (const auto& [variables, cause] : std::vector<std::pair<std::string, std::string>>{
           {"LOCKSTEP_COORDINATOR=a:1 LOCKSTEP_NODE=0", "LOCKSTEP_NODES must be too"},
           {"LOCKSTEP_COORDINATOR=a LOCKSTEP_NODE=0 LOCKSTEP_NODES=1", "is not HOST:PORT"},
           {"LOCKSTEP_COORDINATOR=a:1 LOCKSTEP_NODE=2 LOCKSTEP_NODES=2", "number 2 of 2"},
           {"LOCKSTEP_COORDINATOR=a:1 LOCKSTEP_NODE=0 LOCKSTEP_NODES=2000", "1 to 1024"},
           {"SLURM_STEP_NUM_TASKS=two", "SLURM_STEP_NUM_TASKS is not a whole number"}}) {
    EXPECT_THAT(ErrorOf([&] { RankUnder(variables); }), testing::HasSubstr(cause));
  }
}

}  // namespace
}  // namespace lockstep
