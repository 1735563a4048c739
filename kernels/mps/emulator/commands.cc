// Command buffers, which run when the host waits for them or for a later one.
#include <pmmintrin.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <functional>
#include <mutex>
#include <utility>

#include "kernels/gpu/emulator/blocks.h"
#include "kernels/mps/emulator/emulator.h"
#include "kernels/mps/emulator/objects.h"

namespace lockstep::mps::emulator {

struct Work {
  void Fail(const std::string& why) {
    if (!failure && !why.empty()) failure = why;
  }

  void Run() {
    // There is one set of stacks for blocks.
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    if (!std::all_of(memories.begin(), memories.end(), Memory::IsAlive))
      Fail("a buffer was freed before the work that uses it was done");
    for (size_t i = 0; i < steps.size() && !failure; ++i) {
      Fail(steps[i]());
      ++Count().work_done;
    }
    done = true;
  }

  std::vector<std::function<std::string()>> steps;
  std::vector<int64_t> memories;
  std::optional<std::string> failure;
  bool committed = false;
  bool done = false;
};

struct Schedule {
  int64_t failing_buffer = 0;
  int64_t made = 0;
  std::deque<std::shared_ptr<Work>> committed;
};

namespace {

std::string CheckDispatch(const api::Dispatch& dispatch, const Pipeline& pipeline) {
  if (dispatch.threads != 256 || dispatch.groups_x == 0 || dispatch.groups_y == 0)
    return "a dispatch has the wrong shape";
  if (dispatch.shared_bytes == 0 || dispatch.shared_bytes % 16 != 0 ||
      dispatch.shared_bytes > 32 << 10)
    return "threadgroup memory must be a positive multiple of 16 bytes, up to 32 KiB";
  if (dispatch.arguments.size() != pipeline.kernel.argument_bytes ||
      dispatch.arguments.size() > 4 << 10)
    return "a kernel's arguments have the wrong size";
  return "";
}

// Whether a word of the arguments is an address in a buffer that the dispatch does not declare.
bool ReachesUndeclared(const api::Dispatch& dispatch) {
  for (size_t at = 0; at + sizeof(uint64_t) <= dispatch.arguments.size(); at += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, &dispatch.arguments[at], sizeof(word));
    const api::Memory* memory = Memory::At(word);
    if (memory != nullptr && std::ranges::count(dispatch.reachable, memory) == 0) return true;
  }
  return false;
}

class Commands final : public api::Commands {
 public:
  explicit Commands(std::shared_ptr<Schedule> schedule) : schedule_(std::move(schedule)) {
    if (++schedule_->made == schedule_->failing_buffer)
      work_->Fail("Caused GPU Timeout Error (00000002:kIOGPUCommandBufferCallbackErrorTimeout)");
    if (schedule_->committed.size() >= 64) work_->Fail("the queue is full, and would block");
  }

  void Add(const api::Dispatch& dispatch) override {
    const auto& pipeline = static_cast<const Pipeline&>(*dispatch.pipeline);
    work_->Fail(CheckDispatch(dispatch, pipeline));
    if (ReachesUndeclared(dispatch)) work_->Fail("a kernel points into an undeclared buffer");
    for (const api::Memory* memory : dispatch.reachable) Use(memory);
    const gpu::emulator::LaunchShape shape = {{dispatch.groups_x, dispatch.groups_y},
                                              dispatch.shared_bytes};
    Append([pipeline, shape,
            arguments = std::vector(dispatch.arguments.begin(), dispatch.arguments.end())] {
      const unsigned modes = _mm_getcsr();
      _mm_setcsr(modes | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
      std::string fault = RunBlocks(pipeline.module, pipeline.kernel, shape, arguments.data());
      _mm_setcsr(modes);
      return fault;
    });
  }

  void Add(const api::Graph& graph, const std::array<api::Place, 3>& operands) override {
    const api::GraphSpec& spec = static_cast<const Graph&>(graph).spec;
    work_->Fail(CheckGraph(spec, operands));
    for (const api::Place& place : operands) Use(place.memory);
    Append([spec, operands] {
      RunGraph(spec, operands);
      return std::string();
    });
  }

  void Commit() override {
    if (std::exchange(work_->committed, true)) return work_->Fail("it was committed twice");
    ++Count().command_buffers;
    schedule_->committed.push_back(work_);
  }

  bool IsDone() const override { return work_->done; }

  std::optional<std::string> Wait() override {
    if (!work_->committed) return "waiting for work that is not committed would never end";
    for (; !work_->done; schedule_->committed.pop_front()) schedule_->committed.front()->Run();
    return work_->failure;
  }

 private:
  void Use(const api::Memory* memory) {
    work_->memories.push_back(static_cast<const Memory*>(memory)->serial());
  }
  void Append(std::function<std::string()> step) {
    if (work_->committed) work_->Fail("work was added after its commit");
    work_->steps.push_back(std::move(step));
  }

  std::shared_ptr<Schedule> schedule_;
  std::shared_ptr<Work> work_ = std::make_shared<Work>();
};

}  // namespace

std::shared_ptr<Schedule> NewSchedule(int64_t failing_buffer) {
  return std::make_shared<Schedule>(Schedule{failing_buffer});
}

std::unique_ptr<api::Commands> NewCommands(std::shared_ptr<Schedule> schedule) {
  return std::make_unique<Commands>(std::move(schedule));
}

}  // namespace lockstep::mps::emulator
