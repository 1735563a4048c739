#include "engine/runtime/choose_layouts.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "engine/ops/indexing.h"
#include "engine/ops/placement_ops.h"
#include "engine/ops/registry.h"
#include "engine/passes/ports.h"
#include "kernels/base/error.h"
#include "kernels/layouts.h"

namespace lockstep {
namespace {

struct Located {
  Address address;
  TensorDesc desc;
};

struct InFlight {
  Step step;
  std::optional<Located> own_rows;  // What a reduce-scatter leaves to be copied out.
};

TensorDesc RowMajorOf(const TensorType& type) {
  return TensorDesc::RowMajor(type.dtype, type.shape);
}

int64_t RowElements(const TensorType& type) {
  return NumElements(Shape(type.shape.begin() + 1, type.shape.end()));
}

std::vector<int64_t> CountsOf(const std::vector<int64_t>& bounds, int64_t row) {
  std::vector<int64_t> counts;
  for (size_t rank = 1; rank < bounds.size(); ++rank)
    counts.push_back((bounds[rank] - bounds[rank - 1]) * row);
  return counts;
}

// By value: how it would lie if every kernel's output were row-major.
std::vector<TensorDesc> PlainLayouts(const Graph& graph) {
  std::vector<TensorDesc> layouts;
  layouts.reserve(graph.values.size());
  for (const Value& value : graph.values) layouts.push_back(RowMajorOf(value.type));
  for (const Node& node : graph.nodes) {
    if (node.op->view == nullptr) continue;
    const OpCall call = graph.CallOf(node);
    for (int i = 0; i < std::ssize(node.outputs); ++i) {
      std::optional<View> view = node.op->view(call, layouts[node.inputs[0]], i);
      if (!view) view = node.op->view(call, RowMajorOf(call.inputs[0]), i);
      if (view) layouts[node.outputs[i]] = view->desc;
    }
  }
  return layouts;
}

// By value: whether a cross-entropy reads its rows, as they are or stacked in another way.
std::vector<bool> FindLogits(const Graph& graph) {
  std::vector<bool> logits(graph.values.size());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (IsOp(&*node, "cross_entropy")) logits[node->inputs[0]] = true;
    if (IsOp(&*node, "cross_entropy_grad")) logits[node->inputs[1]] = true;
    if (!IsOp(&*node, "reshape") || !logits[node->outputs[0]]) continue;
    const Shape& from = graph.type(node->inputs[0]).shape;
    if (!from.empty() && from.back() == graph.type(node->outputs[0]).shape.back())
      logits[node->inputs[0]] = true;
  }
  return logits;
}

class LayoutChooser {
 public:
  LayoutChooser(const Graph& graph, const Device& device, bool reproducible)
      : graph_(graph),
        device_(device),
        reproducible_(reproducible),
        values_(graph.values.size()),
        exported_(graph.values.size()),
        is_new_state_(graph.values.size()),
        is_logits_(FindLogits(graph)) {
    for (const Port& output : graph.outputs) {
      exported_[output.value] = true;
      if (port::IsState(output.name) && FindPort(graph.inputs, output.name) != nullptr)
        is_new_state_[output.value] = true;
    }
    for (const Node& node : graph.nodes) {
      if (!node.op->collective) continue;
      for (ValueId input : node.inputs) exported_[input] = true;
    }
    if (reproducible) plain_layouts_ = PlainLayouts(graph);
  }

  StepList Run() {
    AddInputs();
    for (const Node& node : graph_.nodes) {
      if (node.section != section_) EndSection();
      section_ = node.section;
      scope_ = node.scope;
      if (IsOp(&node, "all_reduce")) {
        AddAllReduce(node);
      } else if (IsOp(&node, "gather_terms")) {
        AddGatherTerms(node);
      } else if (IsOp(&node, "scatter_terms") || IsOp(&node, "all_to_all")) {
        AddAllToAll(node);
      } else if (node.op->collective) {
        AddRowExchange(node);
      } else if (IsOp(&node, "literal")) {
        AddLiteral(node);
      } else if (node.op->view != nullptr) {
        AddViews(node);
      } else if (node.op->kernel != nullptr) {
        AddKernel(node);
      } else {
        throw Failure(node.op->name, " has no kernel: localize and fuse the graph first");
      }
    }
    scope_.clear();
    WaitForAll();
    AddOutputs();
    return std::move(list_);
  }

 private:
  int NewBlock(int64_t bytes, const std::string& name = {}) {
    list_.blocks.push_back({bytes, name});
    return static_cast<int>(list_.blocks.size()) - 1;
  }

  Located NewValue(const TensorDesc& desc) { return {{NewBlock(desc.span_bytes())}, desc}; }

  Located PortOf(const Port& port) {
    const TensorType& type = graph_.type(port.value);
    const auto [entry, is_new] = port_blocks_.try_emplace(port.name);
    if (is_new) entry->second = NewBlock(type.bytes(), port.name);
    return {{entry->second}, RowMajorOf(type)};
  }

  void AddInputs() {
    std::set<std::string_view> written;
    for (const Port& output : graph_.outputs) written.insert(output.name);
    for (const Port& input : graph_.inputs) {
      values_[input.value] = PortOf(input);
      list_.blocks[values_[input.value].address.block].is_spent =
          input.name.starts_with(port::kGradientPrefix) && !written.contains(input.name);
    }
  }

  void WaitFor(int block) {
    auto entry = in_flight_.extract(block);
    if (!entry) return;
    InFlight& collective = entry.mapped();
    collective.step.kind = Step::Kind::kWait;
    list_.steps.push_back(std::move(collective.step));
    if (collective.own_rows) Copy(*collective.own_rows, {{block}, collective.own_rows->desc});
  }

  void WaitForAll() {
    while (!in_flight_.empty()) WaitFor(in_flight_.begin()->first);
  }

  // A reduce-scatter has until the end of the next section. Then the whole gradient is let go.
  void EndSection() {
    for (int block : std::exchange(scatters_due_, std::exchange(scatters_started_, {})))
      WaitFor(block);
  }

  void AddStep(kernel::Any op, const std::vector<Located>& inputs,
               const std::vector<Located>& outputs) {
    Step step = {.spec = {.op = std::move(op), .reproducible = reproducible_},
                 .scope = scope_,
                 .section = section_};
    bool writes = false;
    for (const auto& [address, desc] : outputs) {
      step.outputs.push_back(address);
      step.spec.outputs.push_back(desc);
      writes = writes || desc.elements() > 0;
    }
    if (!writes) return;
    for (const auto& [address, desc] : inputs) {
      WaitFor(address.block);
      step.inputs.push_back(address);
      step.spec.inputs.push_back(desc);
    }
    list_.steps.push_back(std::move(step));
  }

  Located Copy(const Located& from, const Located& to) {
    AddStep(kernel::Copy{}, {from}, {to});
    return to;
  }

  Located Converted(const Located& from, const TensorDesc& desc) {
    Located to = NewValue(desc);
    KernelSpec spec = Conversion(from.desc, desc);
    AddStep(std::move(spec.op), {{from.address, spec.inputs[0]}}, {{to.address, spec.outputs[0]}});
    return to;
  }

  // The value with those strides and that type. A copy that forward made serves backward too,
  // unless it is wider: keeping that would undo what bf16 saves.
  Located Relaid(ValueId value, const TensorDesc& desc) {
    if (values_[value].desc.dtype != desc.dtype) return Converted(values_[value], desc);
    if (values_[value].desc.SameLayout(desc)) return {values_[value].address, desc};
    for (const Located& copy : copies_[value]) {
      if (copy.desc.SameLayout(desc)) return {copy.address, desc};
    }
    return copies_[value].emplace_back(Converted(values_[value], desc));
  }

  void AddLiteral(const Node& node) {
    const TensorType& type = graph_.type(node.outputs[0]);
    const int block = NewBlock(std::max<int64_t>(type.bytes(), 1), "$literal");
    std::vector<std::byte>& bytes = list_.blocks[block].literal;
    bytes.resize(list_.blocks[block].bytes);
    for (int64_t i = 0; double value : LiteralValues(graph_.CallOf(node)))
      StoreElement(type.dtype, bytes.data(), i++, value);
    values_[node.outputs[0]] = {{block}, RowMajorOf(type)};
  }

  void AddViews(const Node& node) {
    const OpCall call = graph_.CallOf(node);
    for (int i = 0; i < std::ssize(node.outputs); ++i) {
      Located base = values_[node.inputs[0]];
      std::optional<View> view = node.op->view(call, base.desc, i);
      if (!view) {
        base = Relaid(node.inputs[0], RowMajorOf(call.inputs[0]));
        view = node.op->view(call, base.desc, i);
      }
      if (!view) throw Failure(node.op->name, " has no view of a row-major input");
      base.address.offset += view->offset * SizeOf(base.desc.dtype);
      values_[node.outputs[i]] = {base.address, view->desc};
    }
  }

  // Their gradient is padded only if they are, so that it can still take their memory.
  void PadLogits(const Node& node, KernelSpec& spec) const {
    const bool makes_logits =
        kernel::IsAnyOf<kernel::Matmul>(spec.op) && is_logits_[node.outputs[0]];
    if (!makes_logits && !kernel::IsAnyOf<kernel::CrossEntropyGrad>(spec.op)) return;
    TensorDesc& result = spec.outputs[0];
    const TensorDesc padded =
        WithPitch(result, device_.PitchOfLogits(result.shape.back(), result.dtype));
    if (makes_logits || spec.inputs[1].SameLayout(padded)) result = padded;
  }

  void AddKernel(const Node& node) {
    // A collective may fail, and must then find the state untouched.
    if (std::ranges::any_of(node.outputs, [&](ValueId id) -> bool { return is_new_state_[id]; }))
      WaitForAll();
    const OpCall call = graph_.CallOf(node);
    KernelSpec spec = {.op = node.op->kernel(call), .reproducible = reproducible_};
    const bool reads_plain =
        reproducible_ && kernel::IsAnyOf<kernel::Matmul, kernel::Reduce>(spec.op);
    for (ValueId input : node.inputs)
      spec.inputs.push_back(reads_plain ? plain_layouts_[input] : values_[input].desc);
    for (const TensorType& output : call.outputs) spec.outputs.push_back(RowMajorOf(output));
    device_.ChooseLayouts(spec);
    if (!reproducible_) PadLogits(node, spec);

    std::vector<Located> inputs;
    inputs.reserve(node.inputs.size());
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      inputs.push_back(Relaid(node.inputs[i], spec.inputs[i]));
      // A device may choose its kernel by the alignment, too.
      if (reads_plain && inputs[i].address.offset % kBufferAlignment != 0)
        inputs[i] = Converted(inputs[i], inputs[i].desc);
    }
    std::vector<Located> outputs;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const bool row_major = kernel::WritesAnyLayout(spec.op) && exported_[node.outputs[i]];
      if (row_major) spec.outputs[i].strides = RowMajorStrides(call.outputs[i].shape);
      outputs.push_back(NewValue(spec.outputs[i]));
    }
    AddStep(std::move(spec.op), inputs, outputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      TensorDesc wanted = outputs[i].desc;
      wanted.dtype = call.outputs[i].dtype;
      values_[node.outputs[i]] =
          wanted == outputs[i].desc ? outputs[i] : Converted(outputs[i], wanted);
    }
  }

  void AddAllReduce(const Node& node) {
    const int bucket = NewBlock(0);
    int64_t bytes = 0;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const TensorType& type = graph_.type(node.inputs[i]);
      values_[node.outputs[i]] = Copy(values_[node.inputs[i]], {{bucket, bytes}, RowMajorOf(type)});
      // The gaps that alignment leaves are summed too, and never read.
      bytes += node.inputs.size() == 1 ? type.bytes() : AlignBuffer(type.bytes());
    }
    list_.blocks[bucket].bytes = bytes;
    in_flight_[bucket] = {Start(node, bucket, {Collective::Kind::kAllReduce})};
  }

  void AddRowExchange(const Node& node) {
    const bool gathers = IsOp(&node, "all_gather");
    const TensorType& whole_type = graph_.type(gathers ? node.outputs[0] : node.inputs[0]);
    const TensorType& own_type = graph_.type(gathers ? node.inputs[0] : node.outputs[0]);
    const std::vector<int64_t>& bounds = node.attributes.Ints("bounds");
    const int64_t row = RowElements(whole_type);
    Collective collective = {
        .kind = gathers ? Collective::Kind::kAllGather : Collective::Kind::kReduceScatter,
        .counts = CountsOf(bounds, row)};

    const Located whole = NewValue(RowMajorOf(whole_type));
    const Located own = {
        {whole.address.block, bounds[node.attributes.Int("rank")] * row * SizeOf(own_type.dtype)},
        RowMajorOf(own_type)};
    Copy(values_[node.inputs[0]], gathers ? own : whole);
    const int result =
        (values_[node.outputs[0]] = gathers ? whole : NewValue(own.desc)).address.block;
    in_flight_[result] = {Start(node, whole.address.block, std::move(collective)),
                          gathers ? std::nullopt : std::optional(own)};
    if (!gathers) scatters_started_.push_back(result);
  }

  // Each rank's part is a bucket of its terms.
  void AddGatherTerms(const Node& node) {
    const DType dtype = graph_.type(node.inputs[0]).dtype;
    const int64_t ranks = node.attributes.Int("ranks");
    int64_t part = 0;
    for (ValueId term : node.inputs) part += AlignBuffer(graph_.type(term).bytes());
    const int block = NewBlock(ranks * part);
    int64_t offset = 0;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const TensorType& term = graph_.type(node.inputs[i]);
      Copy(values_[node.inputs[i]],
           {{block, node.attributes.Int("rank") * part + offset}, RowMajorOf(term)});
      TensorDesc stack = RowMajorOf(graph_.type(node.outputs[i]));
      stack.strides[0] = part / SizeOf(dtype);
      values_[node.outputs[i]] = {{block, offset}, stack};
      offset += AlignBuffer(term.bytes());
    }
    in_flight_[block] = {Start(node, block,
                               {.kind = Collective::Kind::kAllGather,
                                .counts = std::vector(ranks, part / SizeOf(dtype))})};
  }

  void AddAllToAll(const Node& node) {
    const TensorType& term = graph_.type(node.inputs[0]);
    std::vector<int64_t> counts = node.attributes.Has("bounds")
                                      ? CountsOf(node.attributes.Ints("bounds"), RowElements(term))
                                      : std::vector(term.shape[0], RowElements(term));
    const int sent = Copy(values_[node.inputs[0]], NewValue(RowMajorOf(term))).address.block;
    values_[node.outputs[0]] = NewValue(RowMajorOf(graph_.type(node.outputs[0])));
    const int received = values_[node.outputs[0]].address.block;
    in_flight_[received] = {Start(
        node, sent, {.kind = Collective::Kind::kAllToAll, .counts = std::move(counts)}, received)};
    scatters_started_.push_back(received);
  }

  Step Start(const Node& node, int block, Collective collective,
             std::optional<int> other_result = std::nullopt) {
    const DType dtype = graph_.type(node.inputs[0]).dtype;
    const auto flat = [&](int whole) {
      return TensorDesc::RowMajor(dtype, {list_.blocks[whole].bytes / SizeOf(dtype)});
    };
    const int result = other_result.value_or(block);
    collective.group = GroupOf(node);
    return list_.steps.emplace_back(Step{Step::Kind::kStart,
                                         {{}, {flat(block)}, {flat(result)}},
                                         {Address{block}},
                                         {Address{result}},
                                         scope_,
                                         section_,
                                         std::move(collective)});
  }

  void AddOutputs() {
    // What lies in a port is saved first, since another output may overwrite that port.
    std::vector<Located> sources;
    for (const Port& output : graph_.outputs) {
      const Located& value = values_[output.value];
      const bool safe = list_.blocks[value.address.block].in_arena();
      sources.push_back(safe ? value
                             : Copy(value, NewValue(RowMajorOf(graph_.type(output.value)))));
    }
    for (size_t i = 0; i < sources.size(); ++i) Copy(sources[i], PortOf(graph_.outputs[i]));
  }

  const Graph& graph_;
  const Device& device_;
  bool reproducible_;
  std::vector<TensorDesc> plain_layouts_;  // If it is.
  StepList list_;
  std::vector<Located> values_;
  std::vector<bool> exported_;      // By value: whether it goes to a port or a bucket.
  std::vector<bool> is_new_state_;  // By value.
  std::vector<bool> is_logits_;     // By value.
  std::map<ValueId, std::vector<Located>> copies_;
  std::map<std::string, int> port_blocks_;
  std::map<int, InFlight> in_flight_;  // By the block of the result.
  std::vector<int> scatters_started_;  // In this section.
  std::vector<int> scatters_due_;
  std::string scope_;
  Section section_;
};

}  // namespace

StepList ChooseLayouts(const Graph& graph, const Device& device, bool reproducible) {
  return LayoutChooser(graph, device, reproducible).Run();
}

}  // namespace lockstep
