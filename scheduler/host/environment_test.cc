#include "scheduler/host/environment.h"

#include <gmock/gmock.h>

#include <cstdlib>

namespace lockstep {
namespace {

TEST(TransportEnvironment, SetsWhatKeepsNcclFromHangingUnlessTheUserHasChosen) {
  using testing::Contains;
  for (const auto& [variable, value] :
       {std::pair{"NCCL_LAUNCH_ORDER_IMPLICIT", "1"}, {"NCCL_GRAPH_REGISTER", "0"}}) {
    setenv(variable, "2", 1);
    EXPECT_THAT(TransportEnvironment(""), testing::Not(Contains(testing::Key(variable))));
    unsetenv(variable);
    for (const char* interface : {"", "ib0"})
      EXPECT_THAT(TransportEnvironment(interface), Contains(testing::Pair(variable, value)));
  }
  EXPECT_EQ(TransportEnvironment("").size(), 2);
}

}  // namespace
}  // namespace lockstep
