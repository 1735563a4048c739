// Times single CPU kernels on the shapes of the benchmark workloads.

#include <gflags/gflags.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "kernels/devices.h"

DEFINE_int32(threads, 0, "Threads to run on; 0 for all that this process may use.");
DEFINE_string(filter, "", "Time only the kernels whose names contain this.");
DEFINE_bool(bf16, false,
            "Give linear layers and convolutions their types under train.precision: bf16.");
DEFINE_double(seconds, 0.1, "How long to repeat each kernel; its fastest run counts.");

namespace lockstep {
namespace {

TensorDesc Floats(const Shape& shape) { return TensorDesc::RowMajor(DType::kF32, shape); }
TensorDesc Factor(const Shape& shape) {
  return TensorDesc::RowMajor(FLAGS_bf16 ? DType::kBf16 : DType::kF32, shape);
}
TensorDesc Transposed(int64_t rows, int64_t columns) {
  return {Factor({}).dtype, {rows, columns}, {1, rows}};
}

class Timer {
 public:
  void Linear(const std::string& name, int64_t rows, int64_t in, int64_t out) {
    const int64_t products = rows * in * out;
    const TensorDesc x = Factor({rows, in});
    const TensorDesc y = Factor({rows, out});
    const TensorDesc weight = Factor({out, in});
    const TensorDesc bias = Factor({out}).BroadcastTo(y.shape);
    Time(name + " y", {kernel::Matmul{}, {x, Transposed(in, out), bias}, {y}}, products);
    Time(name + " dx", {kernel::Matmul{}, {y, weight}, {x}}, products);
    Time(name + " dw", {kernel::Matmul{}, {Transposed(out, rows), x}, {Floats(weight.shape)}},
         products);
  }

  void Conv(const std::string& name, const Shape& shape, int64_t out, int64_t size,
            int64_t stride) {
    const kernel::Conv op = {{{stride, stride}, {size / 2, size / 2}}};
    const TensorDesc x = Factor(shape);
    const TensorDesc y = Factor({shape[0], out, shape[2] / stride, shape[3] / stride});
    const TensorDesc weight = Factor({out, shape[1], size, size});
    const int64_t products = y.elements() * shape[1] * size * size;
    Time(name + " y", {op, {x, weight, Floats({out})}, {y}}, products);
    const bool first_layer = shape[1] <= 3;
    if (!first_layer) Time(name + " dx", {kernel::ConvInputGrad{op}, {y, weight}, {x}}, products);
    Time(name + " dw", {kernel::ConvWeightGrad{op}, {x, y}, {Floats(weight.shape), Floats({out})}},
         products);
  }

  void MaxPool(const std::string& name, const Shape& shape) {
    const kernel::Pool op = {kernel::PoolMode::kMax, {2, 2}, {.stride = {2, 2}}};
    const TensorDesc x = Floats(shape);
    const TensorDesc y = Floats({shape[0], shape[1], shape[2] / 2, shape[3] / 2});
    Time(name + " y", {op, {x}, {y}});
    Time(name + " dx", {kernel::PoolGrad{op}, {y, x}, {x}});
  }

  template <typename Op, typename Gradient>
  void Norm(const std::string& name, const Shape& shape, int64_t statistics) {
    const TensorDesc x = Floats(shape);
    const TensorDesc weight = Floats({shape[1]});
    const TensorDesc mean = Floats({statistics});
    Time(name + " y", {Op{}, {x, weight, weight}, {x, mean, mean}});
    Time(name + " dx", {Gradient{}, {x, x, weight, mean, mean}, {x, weight, weight}});
  }

 private:
  Buffer Filled(int64_t bytes) {
    std::vector<float> values(bytes / sizeof(float) + 1);
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i * 37 % 101) / 101;
    const auto contents = std::as_bytes(std::span(values));
    const Buffer buffer = memory_.emplace_back(device_->Allocate(std::ssize(contents)))->buffer();
    device_->Write(buffer, contents);
    return buffer;
  }

  void Time(const std::string& name, KernelSpec spec, int64_t products = 0) {
    using Clock = std::chrono::steady_clock;
    if (name.find(FLAGS_filter) == std::string::npos) return;
    device_->ChooseLayouts(spec);
    const std::unique_ptr<Kernel> kernel = device_->Prepare(spec);
    std::vector<Buffer> inputs;
    std::vector<Buffer> outputs;
    inputs.reserve(spec.inputs.size());
    outputs.reserve(spec.outputs.size());
    for (const TensorDesc& desc : spec.inputs) inputs.push_back(Filled(desc.span_bytes()));
    for (const TensorDesc& desc : spec.outputs) outputs.push_back(Filled(desc.span_bytes()));
    const KernelArgs args = {inputs, outputs, Filled(kernel->scratch_bytes())};
    double fastest = HUGE_VAL;
    double spent = 0;
    for (int runs = 0; runs < 2 || spent < FLAGS_seconds; ++runs) {
      const Clock::time_point start = Clock::now();
      kernel->Enqueue(device_->stream(), args);
      device_->stream().Synchronize();
      const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
      fastest = std::min(fastest, seconds);
      spent += seconds;
    }
    absl::PrintF("%-28s %9.3f ms", name, fastest * 1e3);
    if (products > 0)
      absl::PrintF(" %6.0f GFLOP/s", static_cast<double>(products) * 2e-9 / fastest);
    absl::PrintF("\n");
    memory_.clear();
  }

  std::unique_ptr<Device> device_ = OpenDevice("cpu", {.threads = FLAGS_threads});
  std::vector<std::unique_ptr<Allocation>> memory_;
};

void TimeResNet(Timer& timer) {
  timer.Conv("resnet18 stem", {64, 3, 32, 32}, 64, 3, 1);
  for (int64_t width = 64, side = 32; width <= 512; width *= 2, side /= 2) {
    const Shape x = {64, width, side, side};
    timer.Conv(absl::StrCat("resnet18 conv ", width), x, width, 3, 1);
    timer.Norm<kernel::BatchNorm, kernel::BatchNormGrad>(absl::StrCat("resnet18 norm ", width), x,
                                                         width);
    if (width == 512) break;
    timer.Conv(absl::StrCat("resnet18 stride ", width), x, 2 * width, 3, 2);
    timer.Conv(absl::StrCat("resnet18 shortcut ", width), x, 2 * width, 1, 2);
  }
}

void TimeGpt(Timer& timer, const std::string& name, int64_t tokens, int64_t width,
             int64_t vocabulary) {
  timer.Linear(name + " qkv", tokens, width, 3 * width);
  timer.Linear(name + " projection", tokens, width, width);
  timer.Linear(name + " up", tokens, width, 4 * width);
  timer.Linear(name + " down", tokens, 4 * width, width);
  timer.Linear(name + " head", tokens, width, vocabulary);
  timer.Norm<kernel::LayerNorm, kernel::LayerNormGrad>(name + " norm", {tokens, width}, tokens);
}

void TimeWorkloads() {
  Timer timer;
  timer.Linear("mlp linear 1", 128, 784, 512);
  timer.Linear("mlp linear 2", 128, 512, 256);
  timer.Linear("mlp linear 3", 128, 256, 10);
  timer.Conv("cnn conv 1", {128, 1, 28, 28}, 32, 3, 1);
  timer.MaxPool("cnn pool 1", {128, 32, 28, 28});
  timer.Conv("cnn conv 2", {128, 32, 14, 14}, 64, 3, 1);
  timer.MaxPool("cnn pool 2", {128, 64, 14, 14});
  timer.Linear("cnn linear", 128, 3136, 128);
  TimeResNet(timer);
  TimeGpt(timer, "gpt-small", 2048, 256, 256);
  TimeGpt(timer, "gpt2", 1024, 768, 50257);
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  gflags::ParseCommandLineFlags(&argc, &argv, /*remove_flags=*/true);
  lockstep::TimeWorkloads();
}
