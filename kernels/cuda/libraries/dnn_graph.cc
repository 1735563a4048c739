// The only file that includes cuDNN's frontend, which is slow to compile.
#include "kernels/cuda/libraries/dnn_graph.h"

#include <cudnn_frontend.h>

#include "kernels/base/error.h"

namespace lockstep::cuda {
namespace {

namespace fe = cudnn_frontend;
using Node = std::shared_ptr<fe::graph::Tensor_attributes>;
using Nodes = std::vector<Node>;

// An engine that wants more is rarely faster by enough.
constexpr int64_t kMostConvWorkspaceBytes = int64_t{1} << 30;

fe::DataType_t FrontendType(DType dtype) {
  return dtype == DType::kBf16 ? fe::DataType_t::BFLOAT16 : fe::DataType_t::FLOAT;
}

template <typename Attributes>
Attributes Windowed(const kernel::Conv& conv) {
  const auto& [stride, padding] = conv.window;
  Attributes attributes;
  attributes.set_stride({stride[0], stride[1]})
      .set_padding({padding[0], padding[1]})
      .set_dilation({1, 1});
  return attributes;
}

template <typename Attributes>
Attributes Attending(const kernel::Attention& attention) {
  Attributes attributes;
  attributes.set_attn_scale(static_cast<float>(attention.scale)).set_causal_mask(attention.causal);
  return attributes;
}

// Each adds one operation, and returns its outputs. The number of groups follows from the shapes.
struct Operations {
  Nodes operator()(const kernel::Conv& conv) const {
    return {graph.conv_fprop(in[0], in[1], Windowed<fe::graph::Conv_fprop_attributes>(conv))};
  }
  Nodes operator()(const kernel::ConvInputGrad& conv) const {
    return {graph.conv_dgrad(in[0], in[1], Windowed<fe::graph::Conv_dgrad_attributes>(conv))};
  }
  Nodes operator()(const kernel::ConvWeightGrad& conv) const {
    return {graph.conv_wgrad(in[1], in[0], Windowed<fe::graph::Conv_wgrad_attributes>(conv))};
  }
  Nodes operator()(const kernel::BatchNorm& norm) const {
    Node epsilon = graph.tensor(static_cast<float>(norm.epsilon));
    const auto out = graph.batchnorm(in[0], in[1], in[2],
                                     fe::graph::Batchnorm_attributes().set_epsilon(epsilon));
    return {out[0], out[1], out[2]};  // The rest are running statistics.
  }
  Nodes operator()(const kernel::BatchNormGrad& /*norm*/) const {
    const auto out = graph.batchnorm_backward(
        in[0], in[1], in[2],
        fe::graph::Batchnorm_backward_attributes().set_saved_mean_and_inv_variance(in[3], in[4]));
    return {out.begin(), out.end()};
  }
  Nodes operator()(const kernel::Attention& attention) const {
    const auto out =
        graph.sdpa(in[0], in[1], in[2],
                   Attending<fe::graph::SDPA_attributes>(attention).set_generate_stats(true));
    return {out.begin(), out.end()};
  }
  Nodes operator()(const kernel::AttentionGrad& attention) const {
    const auto out = graph.sdpa_backward(
        in[1], in[2], in[3], in[4], in[0], in[5],
        Attending<fe::graph::SDPA_backward_attributes>(attention).set_deterministic_algorithm(
            true));
    return {out.begin(), out.end()};
  }
  template <typename Other>
  Nodes operator()(const Other& /*op*/) const {
    throw Failure("cuDNN's graphs are not used for this kernel");
  }

  fe::graph::Graph& graph;
  const Nodes& in;
};

// An operand's id is one more than its position.
void Describe(const KernelSpec& spec, fe::graph::Graph& graph) {
  graph.set_io_data_type(FrontendType(spec.inputs[0].dtype))
      .set_intermediate_data_type(fe::DataType_t::FLOAT)
      .set_compute_data_type(fe::DataType_t::FLOAT);
  int64_t id = 0;
  const auto describe = [&id](fe::graph::Tensor_attributes& tensor, const TensorDesc& desc) {
    tensor.set_uid(++id)
        .set_dim(desc.shape)
        .set_stride(desc.strides)
        .set_data_type(FrontendType(desc.dtype));
  };
  Nodes inputs;
  for (const TensorDesc& desc : spec.inputs) {
    fe::graph::Tensor_attributes input;
    describe(input, desc);
    inputs.push_back(graph.tensor(input));
  }
  const Nodes outputs = std::visit(Operations{graph, inputs}, spec.op);
  for (size_t i = 0; i < spec.outputs.size(); ++i)
    describe(outputs[i]->set_output(true), spec.outputs[i]);
}

void RuleOutEngines(const KernelSpec& spec, bool tf32, fe::graph::Graph& graph) {
  using enum fe::NumericalNote_t;
  // Attention says for itself that it must be deterministic.
  if (kernel::IsAnyOf<kernel::Attention, kernel::AttentionGrad>(spec.op)) return;
  graph.deselect_numeric_notes({NONDETERMINISTIC, DOWN_CONVERT_INPUTS, REDUCED_PRECISION_REDUCTION,
                                FFT, WINOGRAD_TILE_6x6, WINOGRAD_TILE_13x13});
  if (kernel::IsAnyOf<kernel::BatchNorm, kernel::BatchNormGrad>(spec.op)) return;
  graph.deselect_workspace_greater_than(kMostConvWorkspaceBytes);
  // Tensor cores take f32 only as TF32.
  if (spec.inputs[0].dtype == DType::kF32 && !tf32) graph.deselect_numeric_notes({TENSOR_CORE});
}

void CheckFrontend(fe::error_t result, std::string_view action) {
  if (result.is_bad()) throw Failure("cuDNN cannot ", action, ": ", result.get_message());
}

}  // namespace

struct DnnGraph::Frontend {
  fe::graph::Graph graph;
};

DnnGraph::DnnGraph() : frontend_(std::make_unique<Frontend>()) {}

DnnGraph::~DnnGraph() = default;

std::unique_ptr<DnnGraph> DnnGraph::Choose(const KernelSpec& spec, const DnnTarget& target) {
  std::unique_ptr<DnnGraph> result(new DnnGraph());
  fe::graph::Graph& graph = result->frontend_->graph;
  if (target.handle == nullptr) {
    const auto gpu = std::make_shared<fe::DeviceProperties>();
    CheckFrontend(gpu->deserialize({target.description.begin(), target.description.end()}),
                  "read the description of a GPU");
    graph.set_device_properties(gpu);
  }
  Describe(spec, graph);
  fe::error_t validity = graph.validate();
  if (validity.get_code() == fe::error_code_t::GRAPH_NOT_SUPPORTED) return nullptr;
  CheckFrontend(validity, "accept a graph");
  // From here on, having no engine shows as a failure of one step or another.
  if (graph.build_operation_graph(target.handle).is_bad() ||
      graph.create_execution_plans({fe::HeurMode_t::A, fe::HeurMode_t::FALLBACK}).is_bad()) {
    return nullptr;
  }
  RuleOutEngines(spec, target.tf32, graph);
  return graph.check_support().is_good() ? std::move(result) : nullptr;
}

std::optional<std::string> DnnGraph::Build() {
  fe::error_t result = frontend_->graph.build_plans();
  if (result.is_good()) return std::nullopt;
  return absl::StrCat(result.get_message(), " ", fe::detail::get_last_error_string_());
}

int64_t DnnGraph::workspace_bytes() const {
  int64_t bytes = 0;
  CheckFrontend(frontend_->graph.get_workspace_size(bytes), "size its workspace");
  return bytes;
}

void DnnGraph::Run(cudnnHandle_t handle, std::span<void* const> operands, void* workspace) const {
  std::unordered_map<int64_t, void*> by_id;
  for (void* operand : operands) by_id.emplace(std::ssize(by_id) + 1, operand);
  CheckFrontend(frontend_->graph.execute(handle, by_id, workspace), "run a graph");
}

}  // namespace lockstep::cuda
