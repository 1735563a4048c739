#include "engine/ops/registry.h"

#include <map>

#include "glog/logging.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

std::map<std::string_view, OpDef>& OpsByName() {
  static auto* const ops = new std::map<std::string_view, OpDef>();
  return *ops;
}

}  // namespace

const OpDef& RegisterOp(const OpDef& op) noexcept {
  const auto [entry, is_new] = OpsByName().emplace(op.name, op);
  CHECK(is_new) << "two ops are called " << op.name;
  return entry->second;
}

const OpDef& FindOp(std::string_view name) {
  const auto entry = OpsByName().find(name);
  if (entry == OpsByName().end()) throw BadInput("unknown op \"", name, "\"");
  return entry->second;
}

std::vector<const OpDef*> AllOps() {
  std::vector<const OpDef*> ops;
  for (const auto& [name, op] : OpsByName()) ops.push_back(&op);
  return ops;
}

bool IsOp(const Node* node, std::string_view name) {
  return node != nullptr && node->op == &FindOp(name);
}

bool OnlyMoves(const Node& node) { return node.op->view != nullptr || IsOp(&node, "concat"); }

}  // namespace lockstep
