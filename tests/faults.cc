#include "tests/faults.h"

#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <random>

#include "engine/formats/test_files.h"
#include "kernels/base/file/test_folder.h"
#include "tests/run_files.h"
#include "tests/test_jobs.h"

namespace lockstep {
namespace {

// The same on every architecture, and newer than the toolchain's headers.
constexpr int kPidfdOpen = 434;
constexpr int kPidfdGetfd = 438;

std::vector<std::string> Endless(std::vector<std::string> job,
                                 const std::vector<std::string>& extra) {
  job.insert(job.end(),
             {kEndless, "train.reproducible=true", "train.batch=14", "train.micro_batch=2",
              "train.eval_every=25", "checkpoint.keep_best=false"});
  job.insert(job.end(), extra.begin(), extra.end());
  return job;
}

// 0 unless it is a TCP connection.
int PeerPortOf(int socket) {
  sockaddr_in6 peer = {};  // Its port lies where IPv4's does.
  socklen_t size = sizeof(peer);
  if (getpeername(socket, reinterpret_cast<sockaddr*>(&peer), &size) != 0) return 0;
  return peer.sin6_family == AF_INET || peer.sin6_family == AF_INET6 ? ntohs(peer.sin6_port) : 0;
}

bool IsRunnable(int pid) {
  return !AllGone({pid}) &&
         ReadText(absl::StrCat("/proc/", pid, "/status")).find("(stopped)") == std::string::npos;
}

void AwaitWhileRunning(const RunningCommand& job, const std::string& what,
                       const std::function<bool()>& condition) {
  bool holds = false;
  Eventually([&] { return (holds = condition()) || AllGone({job.pid()}); });
  if (!holds) throw Failure("the job never ", what, ":\n", job.err(), Status().dump());
}

}  // namespace

std::vector<std::string> EndlessGpt(const std::vector<std::string>& extra) {
  WriteTestFile("held-out.txt", std::string(100, '7') + " squared is a lot, and more. ");
  return Endless(SmallGpt({"data.eval=held-out.txt", "model.width=64"}), extra);
}

std::vector<std::string> EndlessCnn(const std::vector<std::string>& extra) {
  constexpr int64_t kImages = 62;
  std::mt19937 random(3);
  std::vector<float> pixels(kImages * 3 * 12 * 12);
  for (float& pixel : pixels) pixel = std::normal_distribution<float>()(random);
  std::vector<int64_t> labels(kImages);
  for (int64_t& label : labels) label = static_cast<int64_t>(random() % kClasses);
  if (!Exists("images-x.npy")) {
    WriteFloats("images-x.npy", {kImages, 3, 12, 12}, pixels);
    WriteTestFile("images-y.npy", NpyFile("<i8", {kImages}, BytesOf(labels)));
  }
  const std::string stage = "{conv2d: {channels: 16, kernel: 3, padding: 1}}, batch_norm, relu, ";
  const std::string files = "{inputs: images-x.npy, targets: images-y.npy}";
  return Endless({absl::StrCat("model.layers=[", stage, "{max_pool: {kernel: 2}}, ", stage, stage,
                               "flatten, {linear: {features: 3}}]"),
                  "data.train=" + files, "data.eval=" + files, "optimizer.lr=0.01"},
                 extra);
}

std::unique_ptr<RunningCommand> JoinRun() {
  return std::make_unique<RunningCommand>(std::vector<std::string>{"--join", "run"},
                                          CommandOptions{.program = "traind"});
}

int CutLinks(int worker, bool spares_coordinator) {
  const std::string address = Status().at("coordinator");
  const int coordinator = std::stoi(address.substr(address.rfind(':') + 1));
  const auto process = static_cast<int>(syscall(kPidfdOpen, worker, 0));
  int cut = 0;
  std::error_code gone;
  for (std::filesystem::directory_iterator entry(absl::StrCat("/proc/", worker, "/fd"), gone), end;
       entry != end; entry.increment(gone)) {
    const auto copy =
        static_cast<int>(syscall(kPidfdGetfd, process, std::stoi(entry->path().filename()), 0));
    if (copy < 0) continue;
    const int port = PeerPortOf(copy);
    if (port != 0 && !(spares_coordinator && port == coordinator) && shutdown(copy, SHUT_RDWR) == 0)
      ++cut;
    close(copy);
  }
  close(process);
  return cut;
}

int64_t LastStep() {
  constexpr std::string_view kMark = R"("event":"step","step":)";
  std::ifstream file(TestPath("run/metrics.jsonl"), std::ios::ate);
  file.seekg(std::max<int64_t>(0, static_cast<int64_t>(file.tellg()) - 2000));
  std::string tail;
  std::getline(file, tail, '\0');
  tail.resize(tail.rfind('\n') + 1);
  const size_t at = tail.rfind(kMark);
  return at == std::string::npos ? 0 : std::stoll(tail.substr(at + kMark.size()));
}

int CountInLog(const std::string& text) {
  return Occurrences(ReadText("run/logs/coordinator.log"), text);
}

std::vector<int> ProcessesLeft() {
  std::vector<int> pids;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const std::string name = entry.path().filename();
    if (std::error_code gone; std::isdigit(name[0]) != 0 &&
                              std::filesystem::equivalent(entry.path() / "cwd", TestPath(""), gone))
      pids.push_back(std::stoi(name));
  }
  return pids;
}

void AwaitChangeAfter(const RunningCommand& job, int changes) {
  AwaitWhileRunning(job, "went on", [&] { return CountChanges() > changes; });
}

std::vector<int> AwaitTraining(const RunningCommand& job, int workers) {
  std::vector<int> crew;
  int64_t since = 0;
  AwaitWhileRunning(job, absl::StrCat("trained on ", workers, " workers"), [&] {
    const std::vector<int> pids =
        Status().value("state", "") == "running" ? WorkerPids() : std::vector<int>();
    const int64_t step = LastStep();
    if (std::exchange(crew, pids) != pids || step < since) since = step;
    return !crew.empty() && (workers == 0 || std::ssize(crew) == workers) && step > since &&
           std::ranges::all_of(crew, IsRunnable);
  });
  return crew;
}

void ExpectSameBits(const std::string& run, const std::string& other) {
  ASSERT_TRUE(Exists(other + "/model.safetensors"));
  const auto figures = [](const std::string& folder, const std::string& event) {
    std::vector<nlohmann::json> lines = Events(event, folder);
    for (nlohmann::json& line : lines) {
      line.erase("seconds");
      line.erase("workers");
    }
    return lines;
  };
  for (const char* event : {"step", "eval"}) {
    const std::vector<nlohmann::json> ours = figures(run, event);
    const std::vector<nlohmann::json> theirs = figures(other, event);
    ASSERT_EQ(ours.size(), theirs.size()) << event;
    for (size_t i = 0; i < ours.size(); ++i) ASSERT_EQ(ours[i].dump(), theirs[i].dump());
  }
  EXPECT_TRUE(ReadText(run + "/model.safetensors") == ReadText(other + "/model.safetensors"));
}

void FinishAndExpectUnbrokenBits(RunningCommand& job, std::vector<std::string> overrides,
                                 const std::vector<std::string>& last_layout) {
  constexpr std::chrono::minutes kLongestUnbrokenRun(30);
  RunTrainctl({"stop", "run"});
  const CommandResult stopped = job.Wait();
  ASSERT_EQ(stopped.code, 0) << stopped.err;
  const int64_t step = Status().at("step");
  overrides.push_back(absl::StrCat("train.steps=", step + 3));
  overrides.insert(overrides.end(), last_layout.begin(), last_layout.end());
  EXPECT_THAT(Train(overrides).out, testing::HasSubstr(absl::StrCat("/step-", step, "\n")));
  overrides.insert(overrides.end(), {"output=unbroken", "cluster={workers: 1}", "parallel=auto",
                                     "checkpoint={}", "--fresh"});
  RunningCommand(LaunchWith(overrides)).Wait(kLongestUnbrokenRun);
  ExpectSameBits("run", "unbroken");
}

}  // namespace lockstep
