#include "python/src/devices.h"

#include <map>
#include <mutex>

#include "engine/tensor/kernel_cache.h"
#include "kernels/base/error.h"
#include "kernels/base/os/cpus.h"
#include "kernels/devices.h"
#include "nanobind/nanobind.h"
#include "python/src/host_pool.h"
#include "python/src/integer_kernel.h"
#include "python/src/plain_kernels.h"

namespace lockstep::python {
namespace {

namespace nb = nanobind;

// Gives a device to one thread at a time. No thread waits for the GIL during its turn.
class Turns {
 public:
  template <typename Work>
  auto Take(bool brief, const Work& work) {
    if (brief && mutex_->try_lock()) {
      const std::lock_guard lock(*mutex_, std::adopt_lock);
      return work();
    }
    const nb::gil_scoped_release released;
    const std::lock_guard lock(*mutex_);
    return work();
  }

  std::mutex& mutex() { return *mutex_; }
  // The old mutex may be locked for good, so it cannot be destroyed.
  void Reset() { mutex_ = new std::mutex(); }

 private:
  std::mutex* mutex_ = new std::mutex();
};

class SharedKernel final : public Kernel {
 public:
  SharedKernel(std::unique_ptr<Kernel> kernel, Stream& stream, Turns& turns, bool brief)
      : kernel_(std::move(kernel)), stream_(stream), turns_(turns), brief_(brief) {}

  int64_t scratch_bytes() const override { return kernel_->scratch_bytes(); }

  void Enqueue(Stream& /*stream*/, const KernelArgs& args) override {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    turns_.Take(brief_, [&] {
      kernel_->Enqueue(stream_, args);
      stream_.Synchronize();
    });
  }

 private:
  std::unique_ptr<Kernel> kernel_;
  Stream& stream_;
  Turns& turns_;
  bool brief_;
};

// A GPU's memory is freed in a turn too, by a thread that need not hold the GIL.
class SharedAllocation final : public Allocation {
 public:
  SharedAllocation(std::unique_ptr<Allocation> memory, Turns& turns)
      : memory_(std::move(memory)), turns_(turns) {}
  ~SharedAllocation() override {
    const std::lock_guard lock(turns_.mutex());
    memory_.reset();
  }

  Buffer buffer() const override { return memory_->buffer(); }

 private:
  std::unique_ptr<Allocation> memory_;
  Turns& turns_;
};

// Up to about this many elements, letting go of the GIL costs more than the work.
constexpr int64_t kBriefElements = 1 << 14;

bool IsBrief(const KernelSpec& spec) {
  int64_t elements = 0;
  for (const auto* operands : {&spec.inputs, &spec.outputs}) {
    for (const TensorDesc& operand : *operands)
      elements += std::min(operand.elements(), kBriefElements);
  }
  return elements < kBriefElements;
}

class SharedDevice final : public Device {
 public:
  explicit SharedDevice(std::unique_ptr<Device> device)
      : device_(device.release()), is_host_(device_->is_host()), cache_(*this) {}

  // The old one stays, for the kernels that are running.
  void Replace(std::unique_ptr<Device> device) {
    device_ = device.release();
    cache_.Clear();
  }
  void ResetTurns() { turns_.Reset(); }

  std::string name() const override { return device_->name(); }
  bool is_host() const override { return is_host_; }
  Stream& stream() override { return stream_; }
  std::optional<DeviceMemory> memory() const override { return device_->memory(); }

  std::unique_ptr<Allocation> Allocate(int64_t bytes) override {
    if (!is_host_) {
      return std::make_unique<SharedAllocation>(
          turns_.Take(true, [&] { return device_->Allocate(bytes); }), turns_);
    }
    return AllocatePooled(*device_, bytes);
  }

  void Write(Buffer to, std::span<const std::byte> from) override {
    Transfer(from.size(), [&, device = device_] { device->Write(to, from); });
  }
  void Read(Buffer from, std::span<std::byte> to) override {
    Transfer(to.size(), [&, device = device_] { device->Read(from, to); });
  }
  std::unique_ptr<HostMirror> Mirror(int64_t bytes) override { return device_->Mirror(bytes); }

  void ChooseLayouts(KernelSpec& spec) const override {
    if (is_host_ && SuitsPlainKernel(spec)) return ChoosePlainLayouts(spec);
    device_->ChooseLayouts(spec);
  }

  std::unique_ptr<Kernel> Prepare(const KernelSpec& spec) override {
    Device& device = *device_;
    std::unique_ptr<Kernel> kernel = turns_.Take(false, [&] {
      if (is_host_ && SuitsIntegerKernel(spec)) return PrepareIntegerKernel(spec);
      return is_host_ && SuitsPlainKernel(spec) ? PreparePlainKernel(spec) : device.Prepare(spec);
    });
    return std::make_unique<SharedKernel>(std::move(kernel), device.stream(), turns_,
                                          is_host_ && IsBrief(spec));
  }

  std::function<void()> Record(std::function<void()> enqueue) override { return enqueue; }

 private:
  template <typename Work>
  void Transfer(size_t bytes, const Work& work) {
    if (is_host_ && bytes < kBriefElements) return work();
    turns_.Take(false, work);
  }

  Device* device_;
  bool is_host_;
  ImmediateStream stream_;
  Turns turns_;
  eager::KernelCache cache_;
};

int cpu_threads = 0;

// Never destroyed, since tensors may outlive the interpreter's modules.
SharedDevice& SharedCpu() {
  static auto* const cpu = new SharedDevice(OpenDevice("cpu", {.threads = CpuThreads()}));
  return *cpu;
}

}  // namespace

Device& Cpu() { return SharedCpu(); }

Device& DeviceNamed(std::string_view name) {
  if (name == "cpu") return Cpu();
  const DeviceName gpu = ParseDeviceName(name);
  static auto* const gpus = new std::map<DeviceName, SharedDevice*>();
  if (!gpus->contains(gpu))
    gpus->emplace(gpu, new SharedDevice(OpenDevice(gpu.kind, {.index = gpu.index})));
  return *gpus->at(gpu);
}

int CpuThreads() { return cpu_threads > 0 ? cpu_threads : cpu_threads = UsableCpus(); }

void SetCpuThreads(int threads) {
  // OpenMP ends the process if it cannot start a thread.
  constexpr int kMostThreads = 1024;
  if (threads < 1 || threads > kMostThreads) {
    throw BadInput("the number of threads must be from 1 to ", kMostThreads, ", not ", threads);
  }
  SharedCpu().Replace(OpenDevice("cpu", {.threads = threads}));
  cpu_threads = threads;
}

void ResetCpuAfterFork() {
  SharedCpu().ResetTurns();
  SetCpuThreads(1);
}

}  // namespace lockstep::python
