#include <gmock/gmock.h>

#include <thread>

#include "kernels/base/file/mapped_file.h"
#include "kernels/base/file/test_folder.h"
#include "kernels/base/os/cpus.h"
#include "kernels/base/os/process.h"

namespace lockstep {
namespace {

using ::testing::ElementsAre;

void UseCgroupV2(const std::string& group) {
  WriteTestFile("root/proc/self/mountinfo",
                "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
                "30 22 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n");
  WriteTestFile("root/proc/self/cgroup", "0::" + group + "\n");
}

TEST(Cpus, ACpusetSmallerThanTheHostIsFollowed) {
  std::thread([] {
    const int last = AllowedCpus().back();
    SetAllowedCpus({last});
    EXPECT_THAT(AllowedCpus(), ElementsAre(last));
    EXPECT_EQ(UsableCpus(), 1);
  }).join();
}

TEST(Cpus, AChildGetsItsOwnAndLeavesTheCallersAlone) {
  const std::vector<int> before = AllowedCpus();
  const std::string output = WriteTestFile("output", "");
  ChildProcess({.command = {"/bin/sh", "-c", "grep Cpus_allowed_list /proc/self/status"},
                .output = output,
                .cpus = {before.back()}})
      .Wait();
  EXPECT_EQ(MapFile(output).text(), absl::StrCat("Cpus_allowed_list:\t", before.back(), "\n"));
  EXPECT_EQ(AllowedCpus(), before);
}

TEST(Cpus, ACpuQuotaSmallerThanTheHostIsFollowed) {
  UseCgroupV2("/job");
  WriteTestFile("root/sys/fs/cgroup/job/cpu.max", "150000 100000\n");
  EXPECT_EQ(CpuQuota(TestPath("root")), 1.5);
  EXPECT_EQ(UsableCpus(TestPath("root")), 1);
}

TEST(Cpus, AQuotaBelowOneCpuStillGivesOne) {
  UseCgroupV2("/");
  WriteTestFile("root/sys/fs/cgroup/cpu.max", "20000 100000\n");
  EXPECT_EQ(CpuQuota(TestPath("root")), 0.2);
  EXPECT_EQ(UsableCpus(TestPath("root")), 1);
}

TEST(Cpus, TheTightestAncestorsQuotaHolds) {
  UseCgroupV2("/pod/container/task");
  WriteTestFile("root/sys/fs/cgroup/pod/cpu.max", "300000 100000\n");
  WriteTestFile("root/sys/fs/cgroup/pod/container/cpu.max", "800000 100000\n");
  WriteTestFile("root/sys/fs/cgroup/pod/container/task/cpu.max", "max 100000\n");
  EXPECT_EQ(CpuQuota(TestPath("root")), 3);
}

TEST(Cpus, ReadsCgroupV1MountedAsInAContainer) {
  WriteTestFile("root/proc/self/mountinfo",
                "31 30 0:27 /docker/a /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
                "32 30 0:28 /docker/a /sys/fs/cgroup/cpu ro - cgroup cgroup rw,cpu,cpuacct\n");
  WriteTestFile("root/proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/a\n");
  WriteTestFile("root/sys/fs/cgroup/cpu/cpu.cfs_period_us", "50000\n");
  WriteTestFile("root/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n");
  EXPECT_EQ(CpuQuota(TestPath("root")), 4);
  WriteTestFile("root/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(CpuQuota(TestPath("root")), std::nullopt);
}

TEST(Cpus, WithoutCgroupsOrNumaTheAffinityMaskDecides) {
  EXPECT_EQ(UsableCpus(TestPath("root")), static_cast<int>(AllowedCpus().size()));
  EXPECT_THAT(AllowedCpusByNode(TestPath("root")), ElementsAre(AllowedCpus()));
}

TEST(Cpus, NumaNodesWithNoAllowedCpuAreLeftOut) {
  const int cpu = AllowedCpus().front();
  WriteTestFile("root/sys/devices/system/node/online", "0-1,4\n");
  WriteTestFile("root/sys/devices/system/node/node0/cpulist", "\n");
  WriteTestFile("root/sys/devices/system/node/node1/cpulist", "20000-20003\n");
  WriteTestFile("root/sys/devices/system/node/node4/cpulist", absl::StrCat(cpu, ",20004-20007\n"));
  EXPECT_THAT(AllowedCpusByNode(TestPath("root")), ElementsAre(ElementsAre(cpu)));
}

}  // namespace
}  // namespace lockstep
