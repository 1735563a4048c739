#include "scheduler/host/local_layout.h"

#include <gmock/gmock.h>

namespace lockstep {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

const std::vector<int> kNode0 = {0, 1, 2, 3};
const std::vector<int> kNode1 = {4, 5, 6, 7};

TEST(LocalLayout, AutoIsOneWorkerOnEachNumaNode) {
  const LocalLayout layout = ChooseLocalLayout({}, {}, 8, {kNode0, kNode1});
  EXPECT_EQ(ToString(layout), "2 workers with 4 threads each, on 8 usable CPUs");
  EXPECT_THAT(layout.cpus, ElementsAre(kNode0, kNode1));
  EXPECT_FALSE(layout.oversubscribed());
}

TEST(LocalLayout, ACpuQuotaSmallerThanTheHostLimitsThreadsAndWorkers) {
  EXPECT_EQ(ChooseLocalLayout({}, {}, 5, {kNode0, kNode1}).threads, 2);
  EXPECT_EQ(ToString(ChooseLocalLayout({}, {}, 1, {kNode0, kNode1})),
            "1 worker with 1 thread, on 1 usable CPU");
}

TEST(LocalLayout, MoreWorkersThanCpusGetAThreadEach) {
  const LocalLayout layout = ChooseLocalLayout(6, {}, 4, {kNode0});
  EXPECT_EQ(layout.threads, 1);
  EXPECT_TRUE(layout.oversubscribed());
}

TEST(LocalLayout, OnlyAJobThatFillsEveryCpuSharesThemOut) {
  EXPECT_THAT(ChooseLocalLayout(2, {}, 4, {kNode0}).cpus,
              ElementsAre(ElementsAre(0, 1), ElementsAre(2, 3)));
  EXPECT_THAT(ChooseLocalLayout(3, {}, 4, {kNode0}).cpus, IsEmpty());
  EXPECT_THAT(ChooseLocalLayout(8, {}, 4, {kNode0}).cpus, IsEmpty());
  // Under a quota, other containers have the same CPUs in their masks.
  EXPECT_THAT(ChooseLocalLayout(2, {}, 2, {kNode0}).cpus, IsEmpty());
}

TEST(LocalLayout, WorkersAreTiedToNodesOnlyWhenTheySpreadEvenlyAndFit) {
  EXPECT_THAT(ChooseLocalLayout(4, 1, 8, {kNode0, kNode1}).cpus,
              ElementsAre(kNode0, kNode0, kNode1, kNode1));
  EXPECT_THAT(ChooseLocalLayout(2, 1, 4, {kNode0}).cpus, IsEmpty());
  EXPECT_THAT(ChooseLocalLayout(1, {}, 8, {kNode0, kNode1}).cpus, IsEmpty());
  EXPECT_THAT(ChooseLocalLayout(3, {}, 8, {kNode0, kNode1}).cpus, IsEmpty());
  EXPECT_THAT(ChooseLocalLayout({}, {}, 5, {{0}, kNode1}).cpus, IsEmpty());
}

}  // namespace
}  // namespace lockstep
