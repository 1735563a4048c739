// Jobs under Open MPI's own mpirun.
#include <gmock/gmock.h>

#include <csignal>
#include <filesystem>

#include "kernels/base/file/test_folder.h"
#include "kernels/base/os/cpus.h"
#include "tests/command_runner.h"
#include "tests/faults.h"
#include "tests/run_files.h"
#include "tests/test_jobs.h"

namespace lockstep {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

CommandOptions UnderMpirun(int ranks, const std::string& binding = "none") {
  return {
      .environment = {{"LOCKSTEP_PLUGINS", std::filesystem::absolute("plugins")},
                      {"HOME", TestPath("")}},
      .launcher = {LOCKSTEP_MPIRUN, "--allow-run-as-root", "--oversubscribe", "--bind-to", binding,
                   "--mca", "pml", "ob1", "--mca", "btl", "self,sm", "-np", absl::StrCat(ranks)}};
}

class Mpirun : public JobTest {};

TEST_F(Mpirun, EveryBackEndGivesTheLocalLossesAndTheSameBits) {
  for (const std::string backend : {"auto", "shm", "gloo"}) {
    const CommandResult result = RunTrainctl(
        LaunchWith(SmallGpt({"cluster.backend=" + backend, "output=" + backend})), UnderMpirun(3));
    ASSERT_EQ(result.code, 0) << result.err;
    EXPECT_EQ(result.err, "");
    EXPECT_EQ(Occurrences(result.out, "Training "), 1);
    EXPECT_THAT(result.out, HasSubstr("mpirun makes 3 workers, which overrides"));
    EXPECT_EQ(Status(backend).at("backend"), backend == "auto" ? "mpi" : backend);
    ExpectTheLocalGptsLosses(backend);
  }
  EXPECT_TRUE(ReadText("auto/model.safetensors") == ReadText("shm/model.safetensors"));
  EXPECT_TRUE(ReadText("auto/model.safetensors") == ReadText("gloo/model.safetensors"));
}

TEST_F(Mpirun, EveryStrategyAtOnceGivesTheLocalLosses) {
  const CommandResult result = RunTrainctl(
      LaunchWith(SmallGpt({"cluster={backend: mpi}", kEveryStrategy, "train.micro_batch=2"})),
      UnderMpirun(8));
  ASSERT_EQ(result.code, 0) << result.err;
  ExpectTheLocalGptsLosses();
}

TEST_F(Mpirun, AsyncServesOverMpi) {
  const CommandResult result =
      RunTrainctl(LaunchWith({kSyncMethods.back(), "cluster={backend: mpi}"}), UnderMpirun(3));
  ASSERT_EQ(result.code, 0) << result.err;
  Train({kSyncMethods.back(), "cluster.workers=3", "output=local"});
  ExpectSameBits("run", "local");
}

TEST_F(Mpirun, EveryCollectiveWorksInEveryTypeInGroupsAndPast2GiB) {
  CommandOptions options = UnderMpirun(3);
  options.program = std::filesystem::absolute("tests/cluster/mpi_collectives");
  const CommandResult result = RunningCommand({}, options).Wait(std::chrono::minutes(4));
  EXPECT_EQ(result.code, 0) << result.err;
  EXPECT_EQ(Occurrences(result.out, "is right"), 3);
}

TEST_F(Mpirun, ThreadsFollowTheBinding) {
  ASSERT_EQ(RunTrainctl(LaunchWith({"output=free"}), UnderMpirun(1)).code, 0);
  EXPECT_EQ(Status("free").at("workers").at(0).at("threads"), UsableCpus());
  ASSERT_EQ(RunTrainctl(LaunchWith({"output=bound"}), UnderMpirun(1, "hwthread")).code, 0);
  EXPECT_EQ(Status("bound").at("workers").at(0).at("threads"), 1);
  ASSERT_EQ(RunTrainctl(LaunchWith({"output=shared"}), UnderMpirun(2)).code, 0);
  EXPECT_EQ(Status("shared").at("workers").at(1).at("threads"), std::max(UsableCpus() / 2, 1));
}

TEST_F(Mpirun, StopAndTheWarningSignalEndTheJobAtAnAgreedStep) {
  RunningCommand stopped(LaunchWith({kEndless}), UnderMpirun(2));
  stopped.AwaitStepAfter(0);
  RunTrainctl({"stop", "run"});
  const CommandResult result = stopped.Wait();
  EXPECT_EQ(result.code, 0) << result.err;
  ExpectAnAgreedStop();

  RunningCommand warned(LaunchWith({kEndless, "output=warned"}), UnderMpirun(2));
  warned.AwaitStepAfter(0, "warned");
  kill(warned.pid(), SIGUSR1);
  EXPECT_EQ(warned.Wait().code, 128 + SIGUSR1);
  ExpectAnAgreedStop("warned");
}

TEST_F(Mpirun, AKilledRankIsNamedOnceAndTheNextLaunchResumesToTheSameBits) {
  const std::vector<std::string> overrides = EndlessGpt({"checkpoint.every=5"});
  RunningCommand job(LaunchWith(overrides), UnderMpirun(3));
  ASSERT_TRUE(Eventually([] { return CountInLog("saved ") > 0; })) << job.err();
  kill(WorkerPids().at(2), SIGKILL);
  const CommandResult result = job.Wait();
  EXPECT_NE(result.code, 0);
  EXPECT_EQ(Occurrences(result.err, "trainctl: "), 1) << result.err;
  EXPECT_THAT(Status().value("error", ""), HasSubstr("worker 2 (" + HostName()));
  EXPECT_TRUE(AllGone(WorkerPids()));

  RunningCommand again(LaunchWith(overrides), UnderMpirun(2));
  AwaitTraining(again, 2);
  EXPECT_EQ(CountInLog("Resuming from"), 1);
  FinishAndExpectUnbrokenBits(again, overrides);
}

TEST_F(Mpirun, AFaultIsOneMessageWithItsOwnExitCode) {
  Samples bad = Samples::Random(101, 1);
  bad.inputs[0] = NAN;
  bad.Write("nan");
  for (const auto& [fault, code, cause] : {std::tuple{"train.bach=3", 2, "unknown key"},
                                           {"data.train.inputs=none.npy", 2, "none.npy"},
                                           {"data.train.inputs=nan-x.npy", 1, "not finite"}}) {
    const CommandResult result = RunTrainctl(LaunchWith({fault}), UnderMpirun(3));
    EXPECT_EQ(result.code, code) << result.err;
    EXPECT_EQ(Occurrences(result.err, cause), 1) << result.err;
  }
}

TEST_F(Mpirun, WithoutThePluginAutoGoesWithoutMpiAndSaysSo) {
  CommandOptions options = UnderMpirun(2);
  options.environment["LOCKSTEP_PLUGINS"] = TestPath("");
  EXPECT_THAT(RunTrainctl(LaunchWith({"cluster.backend=mpi"}), options).err,
              HasSubstr("no mpi plug-in"));
  EXPECT_THAT(RunTrainctl(LaunchWith(), options).out,
              AllOf(HasSubstr("MPI is not used"), HasSubstr("Done")));
}

TEST_F(Mpirun, TheDoctorChecksMpiOnRequest) {
  CommandOptions options = {.environment = UnderMpirun(1).environment};
  options.environment.insert({{"OMPI_MCA_pml", "ob1"}, {"OMPI_MCA_btl", "self"}});
  const CommandResult result = RunTrainctl({"doctor", "--only=mpi", "--json"}, options);
  EXPECT_EQ(result.code, 0) << result.out << result.err;
  EXPECT_THAT(result.out, AllOf(HasSubstr("Open MPI"), HasSubstr("mpi/cpu/2 ranks")));
}

}  // namespace
}  // namespace lockstep
