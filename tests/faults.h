#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "tests/command_runner.h"

// Things that happen to a running job, and what must hold after them. The job's output is `run`.
namespace lockstep {

// Overrides that make the small job reproducible and endless. They write its data.
// A GPT with dropout, shuffling, clipping and AdamW.
std::vector<std::string> EndlessGpt(const std::vector<std::string>& extra = {});
// A CNN with batch norm.
std::vector<std::string> EndlessCnn(const std::vector<std::string>& extra = {});

// Runs `traind --join run`.
std::unique_ptr<RunningCommand> JoinRun();
// Shuts a worker's TCP connections down: all, or all but that to the coordinator. Returns how many,
// which is 0 where a process may not reach into its descendants.
int CutLinks(int worker, bool spares_coordinator);

// The last that metrics.jsonl has.
int64_t LastStep();
// How often the coordinator's log has that text.
int CountInLog(const std::string& text);
inline int CountChanges() { return CountInLog("Going on with"); }
// Every process that runs in the test's folder.
std::vector<int> ProcessesLeft();

// Waits until the job has gone on with other workers more than `changes` times. Throws if it ends.
void AwaitChangeAfter(const RunningCommand& job, int changes);
// Waits until that many live workers take steps, or any number for 0. Returns their pids by rank.
std::vector<int> AwaitTraining(const RunningCommand& job, int workers);

// Expects every loss and the weights' bytes of `run` to be those of `other`.
void ExpectSameBits(const std::string& run, const std::string& other);
// Stops the job, resumes it for a few last steps with `last_layout`, and expects the bits of an
// unbroken run on one worker.
void FinishAndExpectUnbrokenBits(RunningCommand& job, std::vector<std::string> overrides,
                                 const std::vector<std::string>& last_layout = {});

}  // namespace lockstep
