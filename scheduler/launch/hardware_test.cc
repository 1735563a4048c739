#include "scheduler/launch/hardware.h"

#include <gmock/gmock.h>

#include "kernels/base/file/test_folder.h"

namespace lockstep {
namespace {

using testing::AllOf;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::Optional;

Hardware HardwareFor(const std::vector<std::string>& overrides, const DeviceInventory& found) {
  const std::string job = WriteTestFile("hardware.yaml", R"(
model: {layers: [relu]}
data: {format: npy, train: {inputs: x.npy, targets: y.npy}}
train: {batch: 8, steps: 1})");
  return ChooseHardware(LoadJob(job, overrides), [&] { return found; });
}

DeviceInventory Gpus(int count) {
  return {.devices = std::vector<DeviceInventory::Entry>(count, {"", "A100"}), .kind = "cuda"};
}

DeviceInventory AppleGpu() { return {.devices = {{"", "M4"}}, .kind = "mps"}; }

TEST(Hardware, AutoTakesEveryGpuOverNccl) {
  EXPECT_THAT(HardwareFor({}, Gpus(4)), FieldsAre("cuda", "nccl", 4, 4, "A100", std::nullopt));
  EXPECT_THAT(HardwareFor({"parallel.data=2"}, Gpus(4)),
              FieldsAre("cuda", "nccl", 2, 4, "A100", std::nullopt));
}

TEST(Hardware, WorkersShareGpusThroughTheHost) {
  EXPECT_EQ(HardwareFor({"cluster.workers=3"}, Gpus(2)).transport, "shm");
  EXPECT_EQ(HardwareFor({"cluster.backend=gloo"}, Gpus(2)).transport, "gloo");
  EXPECT_THAT(ErrorOf([] { HardwareFor({"cluster.workers=3", "cluster.backend=nccl"}, Gpus(2)); }),
              AllOf(HasSubstr("each of the 3 workers, but 2 are visible"),
                    HasSubstr("cluster.backend=auto")));
}

TEST(Hardware, AutoFallsBackToTheCpuAndWarnsOnlyOfGpusThatAreGoingToWaste) {
  EXPECT_THAT(HardwareFor({}, {.why_none = "no driver"}),
              FieldsAre("cpu", "shm", std::nullopt, 0, "", std::nullopt));
  EXPECT_THAT(HardwareFor({}, {.why_none = "old driver", .broken = true}).warning,
              Optional(HasSubstr("old driver")));
}

TEST(Hardware, WhatIsAskedForByNameIsNeverReplaced) {
  EXPECT_EQ(HardwareFor({"cluster.device=cpu"}, Gpus(2)).device, "cpu");
  for (const char* key : {"cluster.device=cuda", "cluster.device=mps", "cluster.backend=nccl"}) {
    EXPECT_THAT(ErrorOf([&] { HardwareFor({key}, {.why_none = "no driver"}); }),
                HasSubstr("no driver"));
  }
  EXPECT_THAT(ErrorOf([] { HardwareFor({"cluster.device=cpu", "cluster.backend=nccl"}, Gpus(2)); }),
              HasSubstr("nccl joins GPUs"));
}

TEST(Hardware, AnAppleGpuIsCalledExperimentalAndNeverJoinedByNccl) {
  EXPECT_THAT(HardwareFor({}, AppleGpu()),
              FieldsAre("mps", "shm", 1, 1, "M4", Optional(HasSubstr("mps is experimental"))));
  EXPECT_EQ(HardwareFor({"cluster.workers=2", "cluster.backend=gloo"}, AppleGpu()).transport,
            "gloo");
  EXPECT_THAT(ErrorOf([] { HardwareFor({"cluster.backend=nccl"}, AppleGpu()); }),
              HasSubstr("nccl joins NVIDIA GPUs"));
  EXPECT_THAT(HardwareFor({"train.tf32=true"}, AppleGpu()).warning,
              Optional(HasSubstr("train.tf32 has no effect")));
}

TEST(Hardware, AReproducibleJobStaysOffAnAppleGpu) {
  EXPECT_THAT(
      HardwareFor({"train.reproducible=true"}, AppleGpu()),
      FieldsAre("cpu", "shm", std::nullopt, 0, "", Optional(HasSubstr("train.reproducible"))));
  EXPECT_THAT(
      ErrorOf([] { HardwareFor({"train.reproducible=true", "cluster.device=mps"}, AppleGpu()); }),
      HasSubstr("cannot be reproducible"));
}

}  // namespace
}  // namespace lockstep
