#pragma once

#include <array>
#include <string_view>

// The kernel table is proof only if it fails when a kernel is wrong.
namespace lockstep::gpu::emulator {

struct PlantedFault {
  const char* name;
  const char* kernel;  // The row of the table that must notice.
  const char* file;    // In kernels/gpu/source.
  std::string_view right;
  std::string_view wrong;
};

// There is an entry for each barrier in our source.
inline constexpr auto kPlantedFaults = std::to_array<PlantedFault>({
    {"RowsOverlap", "Softmax", "operands.h", "row * rows.pitch + column;",
     "row * (rows.pitch / 2) + column;"},
    {"WindowStartsLate", "Pool", "max_pool.h", "at.column = window.left;",
     "at.column = window.left + 1;"},
    {"NoBarrierBeforeAFold", "LayerNorm", "fold.h", "= value;\n  Barrier();", "= value;"},
    {"NoBarrierAfterAFold", "LayerNorm", "fold.h", "Barrier();\n  return value;", "return value;"},
    {"NoBarrierBeforeAProduct", "Attention", "tiles.h", "{\n  Barrier();", "{"},
    {"NoBarrierAfterAProduct", "Attention", "tiles.h", "Barrier();\n}", "}"},
    {"NoBarrierBeforeSorting", "ScatterAdd", "embedding.h", "Barrier();\n  if (position",
     "if (position"},
    {"OnlySomeShuffle", "Softmax", "softmax.h",
     "const ExpSum total = SumExponentials(team, args.x);",
     "if (!team.has_row) return; const ExpSum total = SumExponentials(team, args.x);"},
});

}  // namespace lockstep::gpu::emulator
