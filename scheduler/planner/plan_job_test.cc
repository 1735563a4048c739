#include "scheduler/planner/plan_job.h"

#include <gmock/gmock.h>

namespace lockstep {
namespace {

TEST(PlanJob, AParameterThatTheLossDoesNotUseIsNamedOnce) {
  EXPECT_EQ(UnusedParametersWarning({{.name = "body.weight"},
                                     {.name = "spare.weight", .used = false},
                                     {.name = "spare.bias", .used = false},
                                     {.name = "running_mean", .trainable = false, .used = false}}),
            "the loss does not use these parameters, so they keep their first values: "
            "spare.weight, spare.bias");
  EXPECT_EQ(UnusedParametersWarning({{.name = "body.weight"}}), std::nullopt);
}

}  // namespace
}  // namespace lockstep
