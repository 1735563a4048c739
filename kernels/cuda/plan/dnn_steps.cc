#include "kernels/cuda/plan/dnn_steps.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "kernels/base/number_text.h"

namespace lockstep::cuda {
namespace {

std::string KeyOf(const KernelSpec& spec) {
  std::string key = absl::StrCat(spec.op.index());
  std::visit(
      [&](const auto& op) {
        if constexpr (requires { op.window; }) {
          absl::StrAppend(&key, " ", absl::StrJoin(op.window.stride, ","), " ",
                          absl::StrJoin(op.window.padding, ","));
        }
        if constexpr (requires { op.epsilon; }) absl::StrAppend(&key, " ", ExactText(op.epsilon));
        if constexpr (requires { op.scale; })
          absl::StrAppend(&key, " ", ExactText(op.scale), op.causal ? " causal" : "");
      },
      spec.op);
  for (const auto* operands : {&spec.inputs, &spec.outputs}) {
    for (const TensorDesc& desc : *operands) {
      absl::StrAppend(&key, " ", NameOf(desc.dtype), ToString(desc.shape), ToString(desc.strides));
    }
  }
  return key;
}

}  // namespace

TensorDesc ImagesIn(ImageOrder order, DType dtype, const Shape& shape) {
  return order == ImageOrder::kChannelsLast ? TensorDesc::ChannelsLast(dtype, shape)
                                            : TensorDesc::RowMajor(dtype, shape);
}

Operand PlaceFor(Chain& chain, const Operand& operand, const TensorDesc& wanted) {
  const bool fits = operand.desc.dtype == wanted.dtype && operand.desc.SameLayout(wanted) &&
                    chain.AlignmentOf(operand) >= kDnnAlignment;
  return fits ? operand : chain.Temporary(wanted);
}

void CopyIfApart(Chain& chain, const Operand& from, const Operand& to) {
  if (from != to) chain.Copy(from, to);
}

const DnnPlan* FindDnnPlan(Chain& chain, const KernelSpec& spec) {
  Context& context = chain.context();
  const std::string key = KeyOf(spec);
  if (!context.dnn_plans.contains(key))
    context.dnn_plans[key] = BuildDnnPlan(context.handles, spec, context.tf32);
  const std::optional<DnnPlan>& plan = context.dnn_plans[key];
  return plan ? &*plan : nullptr;
}

void AddDnnPlan(Chain& chain, const DnnPlan& plan, const KernelSpec& spec,
                const std::vector<Operand>& inputs, const std::vector<Operand>& outputs,
                std::optional<Operand> workspace) {
  std::vector<Operand> places;
  places.reserve(inputs.size() + outputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    CopyIfApart(chain, inputs[i], places.emplace_back(PlaceFor(chain, inputs[i], spec.inputs[i])));
  }
  for (size_t i = 0; i < outputs.size(); ++i)
    places.push_back(PlaceFor(chain, outputs[i], spec.outputs[i]));
  if (!workspace) workspace = chain.Workspace(plan.workspace_bytes);
  chain.Add([&plan, places, workspace = *workspace,
             addresses = std::vector<void*>(places.size())](const Call& call) mutable {
    for (size_t i = 0; i < places.size(); ++i) addresses[i] = call.At(places[i]);
    plan.run(addresses, call.At(workspace), GpuStream::Of(call.stream));
  });
  for (size_t i = 0; i < outputs.size(); ++i)
    CopyIfApart(chain, places[inputs.size() + i], outputs[i]);
}

}  // namespace lockstep::cuda
