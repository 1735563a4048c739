// Prints the seconds that oneDNN alone takes for a step's linear layers and convolutions, forward
// and backward. Each line of standard input is a layer that occurs COUNT times:
//
//   linear COUNT INPUT_GRADIENT ROWS INPUTS OUTPUTS
//   conv   COUNT INPUT_GRADIENT BATCH CHANNELS HEIGHT WIDTH OUTPUTS KERNEL STRIDE PADDING
//
// Every pass runs by itself, in the layouts that oneDNN prefers and with no reorder counted.

#include <algorithm>
#include <chrono>
#include <iostream>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

#include "oneapi/dnnl/dnnl.hpp"

namespace lockstep {
namespace {

using Dim = dnnl::memory::dim;
using Dims = dnnl::memory::dims;
using Tag = dnnl::memory::format_tag;

constexpr auto kTraining = dnnl::prop_kind::forward_training;
constexpr auto kDirect = dnnl::algorithm::convolution_direct;

struct LayerSeconds {
  double forward = 0;
  double input_gradient = 0;
  double weight_gradient = 0;
};

dnnl::memory::desc Floats(const Dims& dims, Tag tag = Tag::any) {
  return {dims, dnnl::memory::data_type::f32, tag};
}

// The median of at least five runs and a tenth of a second.
double Time(const dnnl::primitive_desc& description) {
  const dnnl::engine engine = description.get_engine();
  std::unordered_map<int, dnnl::memory> arguments;
  for (const int argument : {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST, DNNL_ARG_DIFF_SRC,
                             DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_DST}) {
    const dnnl::memory::desc layout = description.query_md(dnnl::query::exec_arg_md, argument);
    if (layout.is_zero()) continue;
    const dnnl::memory memory(layout, engine);
    std::fill_n(static_cast<float*>(memory.get_data_handle()), layout.get_size() / sizeof(float),
                0.01F);
    arguments.emplace(argument, memory);
  }
  const dnnl::primitive primitive(description);
  dnnl::stream stream(engine);
  std::vector<double> runs;
  double total = 0;
  while (runs.size() < 5 || total < 0.1) {
    const auto start = std::chrono::steady_clock::now();
    primitive.execute(stream, arguments);
    stream.wait();
    runs.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    total += runs.back();
  }
  std::ranges::sort(runs);
  return runs[runs.size() / 2];
}

double TimeMatmul(const dnnl::engine& engine, Dim m, Dim k, Dim n, Tag left) {
  return Time(dnnl::matmul::primitive_desc(engine, Floats({m, k}, left), Floats({k, n}),
                                           Floats({m, n}, Tag::ab)));
}

// Each pass takes the faster of oneDNN's two primitives for it.
LayerSeconds TimeLinear(const dnnl::engine& engine, std::istream& line) {
  Dim rows = 0, inputs = 0, outputs = 0;
  line >> rows >> inputs >> outputs;
  const auto x = Floats({rows, inputs}), w = Floats({outputs, inputs}), y = Floats({rows, outputs});
  const dnnl::inner_product_forward::primitive_desc forward(engine, kTraining, x, w, y);
  const dnnl::inner_product_backward_data::primitive_desc dx(engine, x, w, y, forward);
  const dnnl::inner_product_backward_weights::primitive_desc dw(engine, x, w, y, forward);
  return {std::min(Time(forward), TimeMatmul(engine, rows, inputs, outputs, Tag::ab)),
          std::min(Time(dx), TimeMatmul(engine, rows, outputs, inputs, Tag::ab)),
          std::min(Time(dw), TimeMatmul(engine, inputs, rows, outputs, Tag::ba))};
}

LayerSeconds TimeConv(const dnnl::engine& engine, std::istream& line) {
  Dim batch = 0, channels = 0, height = 0, width = 0, outputs = 0, kernel = 0, stride = 1, pad = 0;
  line >> batch >> channels >> height >> width >> outputs >> kernel >> stride >> pad;
  const auto after = [&](Dim size) { return (size + 2 * pad - kernel) / stride + 1; };
  const auto x = Floats({batch, channels, height, width});
  const auto w = Floats({outputs, channels, kernel, kernel});
  const auto y = Floats({batch, outputs, after(height), after(width)});
  const Dims strides = {stride, stride}, pads = {pad, pad};
  const dnnl::convolution_forward::primitive_desc forward(engine, kTraining, kDirect, x, w, y,
                                                          strides, pads, pads);
  const dnnl::convolution_backward_data::primitive_desc dx(engine, kDirect, x, w, y, strides, pads,
                                                           pads, forward);
  const dnnl::convolution_backward_weights::primitive_desc dw(engine, kDirect, x, w, y, strides,
                                                              pads, pads, forward);
  return {Time(forward), Time(dx), Time(dw)};
}

double TimeStep(std::istream& layers) {
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  double seconds = 0;
  std::string kind;
  int count = 0;
  bool input_gradient = false;
  while (layers >> kind >> count >> input_gradient) {
    if (kind != "linear" && kind != "conv") throw std::invalid_argument("unknown layer " + kind);
    const LayerSeconds layer =
        kind == "linear" ? TimeLinear(engine, layers) : TimeConv(engine, layers);
    seconds += count * (layer.forward + layer.weight_gradient +
                        (input_gradient ? layer.input_gradient : 0));
  }
  return seconds;
}

}  // namespace
}  // namespace lockstep

int main() { std::cout << lockstep::TimeStep(std::cin) << '\n'; }
