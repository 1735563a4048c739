// One reproducible job under a seeded series of faults. ./dev chaos runs a long one.
#include <gmock/gmock.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <random>

#include "absl/strings/str_cat.h"
#include "kernels/base/file/test_folder.h"
#include "tests/faults.h"
#include "tests/run_files.h"

namespace lockstep {
namespace {

int NumberFrom(const char* variable, int fallback) {
  const char* text = std::getenv(variable);
  return text == nullptr ? fallback : std::stoi(text);
}

// Each fault starts from a job that trains, and returns once the job has noticed it.
class Chaos : public JobTest {
 protected:
  struct Fault {
    const char* name;
    void (Chaos::*inject)();
  };

  static std::vector<Fault> Faults() {
    return {{"kill", &Chaos::Kill},
            {"kill of all", &Chaos::KillAll},
            {"freeze", &Chaos::Freeze},
            {"cut links", &Chaos::Cut},
            {"join", &Chaos::Join},
            {"kill while joining", &Chaos::KillWhileJoining},
            {"kill while saving", &Chaos::KillWhileSaving},
            {"kill while recovering", &Chaos::KillWhileRecovering},
            {"kill of the coordinator", &Chaos::KillCoordinator}};
  }

  template <typename List>
  const auto& OneOf(const List& list) {
    return list[random_() % std::size(list)];
  }

  void Launch() {
    constexpr std::array kLayouts = {"{pipeline: 1, shard: none}", "{pipeline: 1, shard: none}",
                                     "{pipeline: 1, shard: all}", "{pipeline: 2, shard: none}",
                                     "{pipeline: 2, shard: optimizer, recompute: true}"};
    const std::string layout = absl::StrCat("parallel=", OneOf(kLayouts));
    const std::string cluster =
        absl::StrCat("cluster={workers: 4, max_restarts: 1000, failure_timeout: 2s, backend: ",
                     OneOf(std::array{"auto", "gloo"}), "}");
    std::cout << "launch: " << layout << " " << cluster << '\n';
    overrides_ = EndlessGpt({layout, cluster, "checkpoint.every=7"});
    job_ = std::make_unique<RunningCommand>(LaunchWith(overrides_));
  }

  // Past the furthest step so far, or the same one could fail often enough to end the job.
  void AwaitHealth() {
    do {
      workers_ = AwaitTraining(*job_, 0);
    } while (LastStep() <= furthest_);
    for (const int pid : std::exchange(frozen_, {})) Signal(pid, SIGCONT);
    changes_ = CountChanges();
    furthest_ = LastStep();
  }

  void Kill() { Lose(OneOf(workers_), SIGKILL); }

  void KillAll() {
    for (const int pid : workers_) Signal(pid, SIGKILL);
    AwaitChangeAfter(*job_, changes_);
  }

  void Freeze() { Lose(frozen_.emplace_back(OneOf(workers_)), SIGSTOP); }

  // Workers that share memory have only the link to the coordinator.
  void Cut() {
    const int victim = OneOf(workers_);
    const bool spares_coordinator = random_() % 2 == 0 && Status().at("backend") == "gloo";
    if (CutLinks(victim, spares_coordinator) == 0) return void(++missed_);
    AwaitChangeAfter(*job_, changes_);
  }

  // With enough guests, one makes room first.
  void Join() {
    constexpr size_t kMostGuests = 2;
    std::erase_if(guests_, [](const auto& guest) { return AllGone({guest->pid()}); });
    if (guests_.size() >= kMostGuests) {
      kill(guests_.front()->pid(), SIGTERM);
      guests_.front()->Wait();
    }
    const int guest = guests_.emplace_back(JoinRun())->pid();
    const std::string mark = absl::StrCat(R"("pid": )", guest, ",");
    ASSERT_TRUE(Eventually([&] {
      return ReadText("run/status.json").find(mark) != std::string::npos;
    })) << guests_.back()->err();
  }

  void KillWhileJoining() {
    const int victim = OneOf(workers_);
    const std::unique_ptr<RunningCommand> guest = JoinRun();
    Eventually([&] { return !guest->err().empty(); });
    Lose(victim, SIGKILL);
  }

  void KillWhileSaving() {
    const int victim = OneOf(workers_);
    const auto is_saving = [] {
      return std::ranges::any_of(std::filesystem::directory_iterator(TestPath("run/checkpoints")),
                                 [](const auto& entry) {
                                   return entry.path().filename().string().starts_with(".partial-");
                                 });
    };
    ASSERT_TRUE(Eventually(is_saving));
    Lose(victim, SIGKILL);
  }

  // The second victim dies as it halts, or as it starts on the next generation.
  void KillWhileRecovering() {
    const nlohmann::json workers = Status().at("workers");
    const size_t first = random_() % workers.size();
    const nlohmann::json& second = workers[(first + 1) % workers.size()];
    const std::string log = absl::StrCat("run/logs/worker-", second.at("worker").dump(), ".log");
    const size_t seen = ReadText(log).size();
    const std::string mark = OneOf(std::array{"left generation", ", device "});
    Signal(workers[first].at("pid"), SIGKILL);
    ASSERT_TRUE(Eventually([&] { return ReadText(log).find(mark, seen) != std::string::npos; }));
    Lose(second.at("pid"), SIGKILL);
  }

  void KillCoordinator() {
    kill(job_->pid(), SIGKILL);
    job_->Wait();
    ASSERT_TRUE(Eventually([] { return ProcessesLeft().empty(); }));
    Launch();
  }

  void Lose(int pid, int signal) {
    Signal(pid, signal);
    AwaitChangeAfter(*job_, changes_);
  }

  static void Signal(int pid, int signal) {
    if (std::ranges::count(ProcessesLeft(), pid) > 0) kill(pid, signal);
  }

  std::mt19937 random_{static_cast<uint32_t>(NumberFrom("CHAOS_SEED", 1))};
  std::vector<std::string> overrides_;
  std::unique_ptr<RunningCommand> job_;
  std::vector<std::unique_ptr<RunningCommand>> guests_;
  std::vector<int> workers_;
  std::vector<int> frozen_;
  int changes_ = 0;
  int missed_ = 0;
  int64_t furthest_ = 0;
};

TEST_F(Chaos, NothingHangsNothingIsLeftAndTheBitsAreAnUnbrokenRuns) {
  std::vector<Fault> faults = Faults();
  const int count = NumberFrom("CHAOS_FAULTS", static_cast<int>(faults.size()));
  Launch();
  for (int number = 0; number < count; ++number) {
    if (number % faults.size() == 0) std::ranges::shuffle(faults, random_);
    AwaitHealth();
    const Fault& fault = faults[number % faults.size()];
    std::cout << "fault " << number + 1 << " at step " << furthest_ << ", on " << workers_.size()
              << " workers: " << fault.name << '\n'
              << std::flush;
    ASSERT_NO_FATAL_FAILURE((this->*fault.inject)()) << job_->err();
  }
  AwaitHealth();
  FinishAndExpectUnbrokenBits(*job_, overrides_);
  // Shared memory has no name, so it goes with the last process.
  EXPECT_TRUE(Eventually([] { return ProcessesLeft().empty(); }));
  if (missed_ > 0) GTEST_SKIP() << missed_ << " cuts were not made: pidfd_getfd is not allowed";
}

}  // namespace
}  // namespace lockstep
