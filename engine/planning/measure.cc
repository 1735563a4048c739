#include "engine/planning/measure.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "engine/ops/ops.h"
#include "engine/passes/differentiate.h"
#include "engine/passes/mix_precision.h"
#include "engine/passes/ports.h"
#include "engine/planning/effort.h"
#include "engine/runtime/workspace.h"
#include "engine/tensor/trace.h"

namespace lockstep {
namespace {

constexpr double kLongEnough = 3e-3;
constexpr double kSecondsEach = 15e-3;

double SecondsFor(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

void Fill(Device& device, Buffer buffer, int64_t bytes, float value) {
  const std::vector<float> chunk(1 << 16, value);
  const std::span<const std::byte> source = std::as_bytes(std::span(chunk));
  for (int64_t done = 0; done < bytes; done += std::ssize(source))
    device.Write(buffer + done, source.first(std::min<int64_t>(std::ssize(source), bytes - done)));
}

struct Timing {
  Effort effort;
  double seconds = 0;
  int64_t bytes = 0;  // That it needs.
};

using Exercise = std::function<void(Trace&, int64_t scale)>;

class DeviceTimer {
 public:
  DeviceTimer(Device& device, bool bf16, int64_t most_bytes)
      : device_(device), bf16_(bf16), most_bytes_(most_bytes) {}

  Timing Time(const Exercise& exercise, int64_t scale) const {
    Workspace workspace(device_);
    const Graph graph = Traced(exercise, scale);
    Executable& executable = workspace.Add(graph);
    workspace.Allocate();
    Timing timing = {.bytes = workspace.needs().bytes()};
    for (const Step& step : executable.list().steps) timing.effort += EffortOf(step.spec);
    for (const auto& [name, value] : graph.inputs) {
      const int64_t bytes = graph.type(value).bytes();
      Fill(device_, workspace.Find(name, 0, bytes), bytes, 1.0F / 64);
    }
    const auto run = [&] {
      executable.Run(Groups());
      device_.stream().Synchronize();
    };
    run();
    std::vector<double> seconds = {std::min(SecondsFor(run), SecondsFor(run))};
    const bool is_last = seconds[0] >= kLongEnough || 2 * timing.bytes > most_bytes_;
    const double runs = std::min((is_last ? kSecondsEach : kSecondsEach / 10) / seconds[0], 50.0);
    while (static_cast<double>(seconds.size()) < runs) seconds.push_back(SecondsFor(run));
    timing.seconds = Median(seconds);
    return timing;
  }

  // Twice the scale is twice the memory, or a little less, and at most eight times the work.
  Timing Grow(const Exercise& exercise, double long_enough = kLongEnough) const {
    for (int64_t scale = 1;; scale *= 2) {
      const Timing timing = Time(exercise, scale);
      if (timing.seconds >= long_enough || 2 * timing.bytes > most_bytes_) return timing;
    }
  }

 private:
  Graph Traced(const Exercise& exercise, int64_t scale) const {
    Graph graph = [&] {
      Trace trace;
      exercise(trace, scale);
      return trace.Finish();
    }();
    if (FindPort(graph.outputs, port::kLoss) == nullptr) return graph;
    graph = Differentiate(graph, {"x", "w"});
    return bf16_ ? MixPrecision(graph) : graph;
  }

  Device& device_;
  bool bf16_;
  int64_t most_bytes_;
};

Tensor Floats(Trace& trace, const char* name, Shape shape) {
  return trace.Input(name, {DType::kF32, std::move(shape)});
}

void DoNothingOften(Trace& trace, int64_t /*scale*/) {
  const Tensor x = Floats(trace, "x", {16});
  for (int i = 0; i < 32; ++i) trace.Output(std::to_string(i), x + i);
}

// On 192 KiB at each step of the scale.
void AddArraysOnce(Trace& trace, int64_t scale) {
  trace.Output("y", Floats(trace, "x", {scale << 14}) + Floats(trace, "w", {scale << 14}));
}

void DoLongSums(Trace& trace, int64_t scale) {
  const Tensor x = Floats(trace, "x", {scale << 14});
  Tensor y = x;
  for (int i = 0; i < 4; ++i) y = (Tanh(y * x + 0.5) - x) * y + x;
  trace.Output("y", y);
}

void TrainLinear(Trace& trace, int64_t scale) {
  const int64_t side = 32 * std::lround(std::sqrt(9 * static_cast<double>(scale)));
  trace.Output(
      port::kLoss,
      Sum(Square(Matmul(Floats(trace, "x", {side, side}), Floats(trace, "w", {side, side})))));
}

void TrainConvolution(Trace& trace, int64_t scale) {
  const int64_t channels = scale < 4 ? 8 : 64;
  const Tensor y =
      Conv2d(Floats(trace, "x", {(scale + 3) / 4, channels, 16, 16}),
             Floats(trace, "w", {channels, channels, 3, 3}), Tensor(), {{.padding = {1, 1}}});
  trace.Output(port::kLoss, Sum(Square(y)));
}

void TrainAttention(Trace& trace, int64_t scale) {
  const int64_t length = std::min<int64_t>(32 * scale, scale < 256 ? 256 : 2048);
  const Shape shape = {1, 32 * scale / length, length, 64};
  const Tensor w = Floats(trace, "w", shape);
  trace.Output(port::kLoss,
               Sum(Square(Attention(Floats(trace, "x", shape), w, w, {.causal = true}))));
}

}  // namespace

void MeasureDevice(Device& device, bool bf16, int64_t most_bytes, proto::Machine& machine) {
  const DeviceTimer timer(device, bf16, most_bytes);
  // Each rate is still unknown, and so costs nothing, when the time that the others explain is
  // taken off.
  const auto rate = [&](const Timing& timing, double Effort::* amount, double step_bytes) {
    const double explained = Pace(machine, bf16, step_bytes).Seconds(timing.effort);
    return timing.effort.*amount / std::max(timing.seconds - explained, timing.seconds / 3);
  };
  const Timing idle = timer.Time(DoNothingOften, 1);
  machine.set_launch(idle.seconds / idle.effort.launches);
  machine.set_bandwidth(
      rate(timer.Grow(AddArraysOnce, 10 * kLongEnough), &Effort::bytes, kUncachedBytes));
  if (device.is_host()) {
    machine.set_cache_bandwidth(0);  // Not known, and so not taken off.
    machine.set_cache_bandwidth(rate(timer.Time(AddArraysOnce, 8), &Effort::bytes, kCachedBytes));
  }
  const auto grown = [&](const Exercise& exercise, double Effort::* amount) {
    const Timing timing = timer.Grow(exercise);
    return rate(timing, amount, static_cast<double>(timing.bytes));
  };
  machine.set_elementwise(grown(DoLongSums, &Effort::elementwise));
  proto::Machine::Products& products = bf16 ? *machine.mutable_bf16() : *machine.mutable_f32();
  products.set_matmul(grown(TrainLinear, &Effort::matmul));
  products.set_convolution(grown(TrainConvolution, &Effort::convolution));
  products.set_attention(grown(TrainAttention, &Effort::attention));
}

void KeepFaster(const proto::Machine& other, proto::Machine& machine) {
  const auto products = [](const proto::Machine::Products& from, proto::Machine::Products& to) {
    to.set_matmul(std::max(to.matmul(), from.matmul()));
    to.set_convolution(std::max(to.convolution(), from.convolution()));
    to.set_attention(std::max(to.attention(), from.attention()));
  };
  const auto link = [](const proto::Machine::Link& from, proto::Machine::Link& to) {
    to.set_bandwidth(std::max(to.bandwidth(), from.bandwidth()));
    to.set_latency(std::min(to.latency(), from.latency()));
  };
  products(other.f32(), *machine.mutable_f32());
  products(other.bf16(), *machine.mutable_bf16());
  link(other.inside_host(), *machine.mutable_inside_host());
  link(other.between_hosts(), *machine.mutable_between_hosts());
  machine.set_elementwise(std::max(machine.elementwise(), other.elementwise()));
  machine.set_bandwidth(std::max(machine.bandwidth(), other.bandwidth()));
  if (other.has_cache_bandwidth())
    machine.set_cache_bandwidth(std::max(machine.cache_bandwidth(), other.cache_bandwidth()));
  machine.set_launch(std::min(machine.launch(), other.launch()));
}

proto::Machine::Link MeasureLink(Communicator& pair, Device& device, int64_t most_bytes) {
  Stream& stream = device.stream();
  const auto sum = [&](Buffer data, int64_t bytes) {
    pair.Run(collective::AllReduce{data, bytes / SizeOf(DType::kF32)}, DType::kF32, stream);
    pair.Supervise([&] { stream.Synchronize(); });
  };
  // The ranks must agree on what comes next, so each takes the mean of their times.
  const auto time = [&](int64_t bytes, int runs) {
    const std::unique_ptr<Allocation> data = device.Allocate(bytes);
    Fill(device, data->buffer(), bytes, 0);
    std::vector<double> seconds(runs);
    for (double& one : seconds) one = SecondsFor([&] { sum(data->buffer(), bytes); });
    auto median = static_cast<float>(Median(seconds));
    device.Write(data->buffer(), std::as_bytes(std::span(&median, 1)));
    sum(data->buffer(), sizeof(median));
    device.Read(data->buffer(), std::as_writable_bytes(std::span(&median, 1)));
    return static_cast<double>(median) / pair.size();
  };
  proto::Machine::Link link;
  link.set_latency(time(kBufferAlignment, 15));
  for (int64_t bytes = 1 << 16;; bytes *= 4) {
    const double seconds = time(bytes, 5);
    link.set_bandwidth(static_cast<double>(bytes) /
                       std::max(seconds - link.latency(), seconds / 2));
    if (seconds >= std::max(kLongEnough, 4 * link.latency()) || 4 * bytes > most_bytes) return link;
  }
}

}  // namespace lockstep
