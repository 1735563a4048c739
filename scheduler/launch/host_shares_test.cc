#include "scheduler/launch/host_shares.h"

#include <gmock/gmock.h>

#include "kernels/base/file/test_folder.h"

namespace lockstep {
namespace {

// Each host is a letter for each GPU: f if it is free, t if it is taken, and m for a Mac's.
HostShares Share(const std::vector<std::string>& overrides,
                 const std::array<std::string, 2>& gpus) {
  std::vector<proto::Host> hosts(2);
  for (int i = 0; i < 2; ++i) {
    hosts[i].set_name(absl::StrCat("node-", i));
    hosts[i].set_cpu_workers(i + 1);
    hosts[i].set_why_no_gpu("there is no driver");
    hosts[i].set_gpu_kind(gpus.at(i) == "m" ? "mps" : "cuda");
    for (const char letter : gpus.at(i)) {
      proto::Host::GpuState& state = *hosts[i].add_gpus();
      state.mutable_gpu()->set_index(hosts[i].gpus_size() - 1);
      if (letter == 't') state.set_taken_by("other");
    }
  }
  return ShareAmongHosts(LoadJob(WriteTestFile("shares.yaml", R"(
model: {layers: [relu]}
data: {format: npy, train: {inputs: x.npy, targets: y.npy}}
train: {batch: 8, steps: 1}
cluster: {hosts: [a, "b:1"]})"),
                                 overrides),
                         hosts);
}

// Such as "nccl 2@01 1@0": each host's workers, and its GPUs.
std::string SharesText(const std::vector<std::string>& overrides,
                       const std::array<std::string, 2>& gpus) {
  const HostShares result = Share(overrides, gpus);
  std::string text = result.hardware.transport;
  for (const HostShare& share : result.shares) {
    absl::StrAppend(&text, " ", share.workers, "@");
    for (const proto::Gpu& gpu : share.gpus) absl::StrAppend(&text, gpu.index());
  }
  return text;
}

TEST(HostShares, CpuWorkersFollowEachHostOrAreSpreadEvenly) {
  EXPECT_EQ(SharesText({}, {"", ""}), "shm 1@ 2@");
  EXPECT_EQ(SharesText({"cluster.workers=5"}, {"", ""}), "shm 3@ 2@");
  EXPECT_EQ(SharesText({"cluster.workers=1", "cluster.device=cpu"}, {"f", "f"}), "shm 1@ 0@");
}

TEST(HostShares, GpuWorkersTakeFreeGpusAndShareOnlyWhenThereAreTooFew) {
  EXPECT_EQ(SharesText({}, {"fff", "f"}), "nccl 3@012 1@0");
  EXPECT_EQ(SharesText({"cluster.workers=3"}, {"tff", "ftf"}), "nccl 2@12 1@0");
  EXPECT_EQ(SharesText({"cluster.workers=4"}, {"f", "f"}), "shm 2@0 2@0");
  EXPECT_THAT(ErrorOf([] { Share({}, {"ff", "ft"}); }),
              testing::HasSubstr("cuda:1 on b:1 (node-1) is taken by the job other"));
}

TEST(HostShares, AHostWithoutGpusIsNamed) {
  EXPECT_THAT(Share({}, {"", "f"}).hardware.warning,
              testing::Optional(testing::HasSubstr("on a:7070 (node-0), there is no driver")));
  EXPECT_THAT(ErrorOf([] { Share({"cluster.device=cuda"}, {"f", ""}); }),
              testing::HasSubstr("on b:1 (node-1), there is no driver"));
}

TEST(HostShares, KindsOfGpuAreNeverMixed) {
  using testing::HasSubstr;
  EXPECT_EQ(SharesText({}, {"m", "m"}), "shm 1@0 1@0");
  EXPECT_EQ(Share({}, {"m", "m"}).hardware.device, "mps");
  const Hardware mixed = Share({}, {"f", "m"}).hardware;
  EXPECT_EQ(mixed.device, "cpu");
  EXPECT_THAT(
      mixed.warning,
      testing::Optional(HasSubstr("(node-1), it needs an NVIDIA GPU, but that host has mps")));
  EXPECT_THAT(ErrorOf([] { Share({"cluster.device=mps"}, {"m", ""}); }),
              HasSubstr("mps cannot be used: on b:1 (node-1), it needs an Apple GPU."));
  EXPECT_THAT(ErrorOf([] { Share({"cluster.device=mps"}, {"f", "f"}); }),
              HasSubstr("it needs an Apple GPU, but that host has cuda"));
}

}  // namespace
}  // namespace lockstep
