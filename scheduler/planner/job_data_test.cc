#include "scheduler/planner/job_data.h"

#include <gmock/gmock.h>

namespace lockstep {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

proto::Job JobOfBatch(int batch) {
  proto::Job job;
  job.mutable_data()->mutable_idx();
  job.mutable_train()->set_batch(batch);
  return job;
}

std::vector<int64_t> EvalSteps(const Timetable& timetable) {
  std::vector<int64_t> steps;
  for (int64_t step = 1; step <= timetable.steps(); ++step) {
    if (timetable.EvaluatesAfter(step)) steps.push_back(step);
  }
  return steps;
}

TEST(Timetable, StepsEvaluateEverySoOftenAndAtTheEnd) {
  proto::Job job = JobOfBatch(10);
  job.mutable_train()->set_steps(10);
  EXPECT_THAT(EvalSteps(Timetable(job, 25, 5)), ElementsAre(10));
  job.mutable_train()->set_eval_every(4);
  EXPECT_THAT(EvalSteps(Timetable(job, 25, 5)), ElementsAre(4, 8, 10));
  EXPECT_THAT(EvalSteps(Timetable(job, 25, 0)), IsEmpty());
}

TEST(Timetable, EpochsAlsoEvaluateAfterEach) {
  proto::Job job = JobOfBatch(10);
  job.mutable_train()->set_epochs(3);
  job.mutable_train()->set_eval_every(4);
  EXPECT_THAT(EvalSteps(Timetable(job, 25, 5)), ElementsAre(3, 4, 6, 8, 9));
  job.mutable_data()->set_drop_last(true);
  EXPECT_THAT(EvalSteps(Timetable(job, 25, 5)), ElementsAre(2, 4, 6));
}

TEST(Timetable, EvaluationKeepsToItsBatchAndTheCap) {
  proto::Job job = JobOfBatch(64);
  job.mutable_train()->set_steps(1);
  job.mutable_train()->set_eval_samples(100);
  EXPECT_THAT(Timetable(job, 1000, 1000).eval()->BatchSizes(2), ElementsAre(64, 36));
  EXPECT_THAT(Timetable(job, 1000, 1000, 30).eval()->BatchSizes(4), ElementsAre(30, 10));
}

}  // namespace
}  // namespace lockstep
