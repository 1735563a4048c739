#include "kernels/gpu/emulator/blocks.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/gpu/source/block.h"

// Saves the registers that a callee must keep, and this stack in *from, then resumes the stack
// `to`. swapcontext would do, but its system call makes it fifty times slower, and a test shuffles
// often.
extern "C" void LockstepSwitchStacks(void** from, void* to);
asm(R"(
  .pushsection .text
  .hidden LockstepSwitchStacks
  .globl LockstepSwitchStacks
LockstepSwitchStacks:
  .irp r, rbp, rbx, r12, r13, r14, r15
  push %\r
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp r, r15, r14, r13, r12, rbx, rbp
  pop %\r
  .endr
  ret
  .popsection
)");

namespace lockstep::gpu::emulator {
namespace {

constexpr size_t kStackWords = 16 << 10;
constexpr size_t kSavedRegisters = 6;
constexpr std::byte kUnwritten{0xFF};

class BlockRunner {
 public:
  static BlockRunner& Get() {
    static auto* const runner = new BlockRunner();
    return *runner;
  }

  std::string Launch(const Module& module, const HostKernel& kernel, const LaunchShape& shape,
                     const void* arguments) {
    kernel_ = &kernel;
    arguments_ = arguments;
    backwards_ = !backwards_;
    *module.machine = &machine_;
    const std::span shared(static_cast<std::byte*>(module.shared_memory), kSharedMemoryBytes);
    std::fill(shared.begin(), shared.end(), kUnwritten);
    for (unsigned y = 0; y < shape.blocks.y; ++y) {
      for (unsigned x = 0; x < shape.blocks.x; ++x) {
        machine_.block = {InOrder(x, shape.blocks.x), InOrder(y, shape.blocks.y)};
        std::fill_n(shared.begin(), shape.shared_bytes, kUnwritten);
        if (const char* fault = RunBlock()) return fault;
      }
    }
    const auto rest = shared.subspan(shape.shared_bytes);
    const bool kept =
        std::all_of(rest.begin(), rest.end(), [](std::byte byte) { return byte == kUnwritten; });
    return kept ? "" : "it wrote past its shared memory";
  }

 private:
  enum class State : uint8_t { kExchanging, kAtBarrier, kDone };

  struct Thread {
    std::vector<void*> stack = std::vector<void*>(kStackWords);
    void* top = nullptr;
    State state = State::kDone;
  };

  BlockRunner() {
    machine_.barrier = [] { Get().Yield(State::kAtBarrier); };
    machine_.exchange = [](unsigned long long word) -> const unsigned long long* {
      BlockRunner& runner = Get();
      runner.offered_[runner.machine_.thread.x % kWarpThreads] = word;
      runner.Yield(State::kExchanging);
      return runner.agreed_.data();
    };
    for (Thread& thread : threads_) Reset(thread);
  }

  // A stack runs one thread after another, and between them waits as done.
  static void Serve() {
    for (BlockRunner& runner = Get();; runner.Yield(State::kDone))
      runner.kernel_->run(runner.arguments_);
  }

  // As if Serve had just been called: the stack is 8 bytes short of a multiple of 16.
  static void Reset(Thread& thread) {
    void** entry = thread.stack.data() + kStackWords - 2;
    *entry = reinterpret_cast<void*>(&Serve);
    thread.top = static_cast<void*>(entry - kSavedRegisters);
  }

  unsigned InOrder(unsigned number, unsigned count) const {
    return backwards_ ? count - 1 - number : number;
  }

  void Yield(State state) {
    Thread& thread = threads_[machine_.thread.x];
    thread.state = state;
    LockstepSwitchStacks(&thread.top, scheduler_);
  }

  bool Agree(unsigned first, unsigned count) const {
    return std::all_of(&threads_[first], &threads_[first] + count,
                       [&](const Thread& thread) { return thread.state == threads_[first].state; });
  }

  // Until its threads are all at a barrier or done.
  bool RunWarp(unsigned first) {
    do {
      agreed_ = offered_;
      for (unsigned lane = 0; lane < kWarpThreads; ++lane) {
        machine_.thread.x = first + InOrder(lane, kWarpThreads);
        LockstepSwitchStacks(&scheduler_, threads_[machine_.thread.x].top);
      }
      if (!Agree(first, kWarpThreads)) return false;
    } while (threads_[first].state == State::kExchanging);
    return true;
  }

  const char* RunBlock() {
    constexpr unsigned kWarps = kBlockThreads / kWarpThreads;
    do {
      bool together = true;
      for (unsigned warp = 0; warp < kWarps && together; ++warp)
        together = RunWarp(InOrder(warp, kWarps) * kWarpThreads);
      if (!together || !Agree(0, kBlockThreads)) {
        for (Thread& thread : threads_) Reset(thread);
        return "only some of its threads reached a barrier or a shuffle";
      }
    } while (threads_[0].state == State::kAtBarrier);
    return nullptr;
  }

  Machine machine_;
  const HostKernel* kernel_ = nullptr;
  const void* arguments_ = nullptr;
  bool backwards_ = false;
  std::array<Thread, kBlockThreads> threads_;
  void* scheduler_ = nullptr;
  std::array<unsigned long long, kWarpThreads> offered_ = {};
  std::array<unsigned long long, kWarpThreads> agreed_ = {};
};

}  // namespace

std::string RunBlocks(const Module& module, const HostKernel& kernel, const LaunchShape& shape,
                      const void* arguments) {
  return BlockRunner::Get().Launch(module, kernel, shape, arguments);
}

}  // namespace lockstep::gpu::emulator
