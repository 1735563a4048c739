#pragma once

#include <string>
#include <string_view>

#include "engine/graph/graph.h"

// A graph as text, one statement a line:
//
//   x = input f32[8,16] {shard 1}
//   w = input f32[16,4] {shard 0 bounds=[0,8,16] outer=1}
//   %2 = matmul x, w : f32[8,4] {partial} @"head" forward 3
//   %3, %4 = split %2 axis=1 sizes=[1,3]
//   output y = %3
//
// An input's name is its port's. Result types, placements and scopes may be left out, and so may
// the section, which comes after a type or a scope. `output y` is short for `output y = y`.
namespace lockstep {

std::string ToString(const Graph& graph);
// Throws kBadInput, with the line.
Graph ParseGraph(std::string_view text);

}  // namespace lockstep
