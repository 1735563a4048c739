#pragma once

#include <string_view>
#include <vector>

#include "engine/graph/graph.h"

namespace lockstep {

// Each op's definition calls this once, as the program starts.
const OpDef& RegisterOp(const OpDef& op) noexcept;

// Throws kBadInput if there is none of that name.
const OpDef& FindOp(std::string_view name);
std::vector<const OpDef*> AllOps();

// False for null, which is what an input has for a producer.
bool IsOp(const Node* node, std::string_view name);
// Whether its outputs are its inputs' elements, rearranged.
bool OnlyMoves(const Node& node);

}  // namespace lockstep
