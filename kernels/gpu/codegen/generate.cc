#include "kernels/gpu/codegen/generate.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "kernels/base/rounding.h"
#include "kernels/gpu/codegen/expression.h"
#include "kernels/gpu/codegen/walk.h"
#include "kernels/gpu/source/block.h"

namespace lockstep::gpu {
namespace {

using absl::StrAppend;
using absl::StrCat;

// The outputs come last. They repeat along any axis that is reduced.
Walk WalkOf(const KernelSpec& spec, const Shape& shape, const Axes& order) {
  std::vector<TensorDesc> operands = spec.inputs;
  for (const TensorDesc& output : spec.outputs) operands.push_back(output.BroadcastTo(shape));
  return {operands, order, spec.alignment};
}

// A thread for each pack. It has read all its inputs before it writes, so they may overlap.
GeneratedKernel GenerateMap(const KernelSpec& spec,
                            const std::function<std::string(const Walk&)>& body) {
  const Walk walk = WalkOf(spec, spec.outputs[0].shape, spec.outputs[0].AxisOrder());
  const auto every = [](const Loop&) { return true; };
  std::string source =
      StrCat(walk.Opening(),
             "  const Index item = Index(self.block) * kBlockThreads + self.index;\n"
             "  if (item >= Index(args.count)) return;\n",
             walk.Indices("item", every));
  for (size_t i = 0; i < spec.inputs.size(); ++i) source += walk.Load(i);
  const int64_t count = walk.CountPacks(every);
  return {StrCat(source, body(walk), walk.Closing()), count, DivideUp(count, kBlockThreads)};
}

std::string LaneLoop(int64_t lanes) {
  return StrCat("  for (int lane = 0; lane < ", lanes, "; ++lane) {\n");
}

std::string ComputeLanes(const Expr& expr, const Walk& walk, DType wide) {
  return LaneLoop(walk.width()) + WriteInstructions(expr, wide, [](size_t input) {
           return StrCat("x", input, ".lanes[lane]");
         });
}

std::string DeclarePack(DType dtype, int64_t lanes, const std::string& name) {
  return StrCat("  Pack<", TypeName(dtype), ", ", lanes, "> ", name, ";\n");
}

// A block is `keepers` threads that have different outputs by `sharers` that share one. Whichever
// run along the innermost loop are neighbours, so that their loads coalesce.
struct Reducer {
  explicit Reducer(const KernelSpec& spec)
      : walk(WalkOf(spec, spec.inputs[0].shape,
                    LeadingAxisOrder(spec.inputs, spec.outputs[0].rank()))),
        kept(walk.CountPacks(IsKept)),
        reduced(walk.CountPacks(IsReduced)) {
    const auto threads_for = [](int64_t items, int64_t most) {
      return std::min(static_cast<int64_t>(std::bit_ceil<uint64_t>(items)), most);
    };
    constexpr int64_t kLeastPacksEach = 4;
    const int64_t along = IsKept(walk.innermost()) ? threads_for(kept, kWarpThreads) : 1;
    sharers = threads_for(reduced / kLeastPacksEach, kBlockThreads / along);
    keepers = kBlockThreads / sharers;
  }

  static bool IsKept(const Loop& loop) { return loop.strides.back() != 0; }
  static bool IsReduced(const Loop& loop) { return !IsKept(loop); }
  int64_t blocks() const { return DivideUp(kept, keepers); }

  Walk walk;
  int64_t kept;  // Both in packs.
  int64_t reduced;
  int64_t sharers = 1;
  int64_t keepers = 1;
};

}  // namespace

GeneratedKernel GenerateElementwise(const Expr& expr, const KernelSpec& spec, DType wide) {
  return GenerateMap(spec, [&](const Walk& walk) {
    std::string packs;
    std::string results;
    std::string stores;
    for (size_t i = 0; i < spec.outputs.size(); ++i) {
      const DType dtype = spec.outputs[i].dtype;
      packs += DeclarePack(dtype, walk.width(), StrCat("y", i));
      StrAppend(&results, "    y", i, ".lanes[lane] = Narrow<", TypeName(dtype), ">(v",
                expr.results[i], ");\n");
      stores += walk.Store(spec.inputs.size() + i, StrCat("y", i));
    }
    return StrCat(packs, ComputeLanes(expr, walk, wide), results, "  }\n", stores);
  });
}

GeneratedKernel GenerateCopy(const KernelSpec& spec) {
  return GenerateMap(spec, [](const Walk& walk) { return walk.Store(1, "x0"); });
}

int64_t ReductionParts(const KernelSpec& spec) {
  constexpr int64_t kEnoughBlocks = 1024;
  constexpr int64_t kLeastPacksEach = 16;
  const Reducer reducer(spec);
  return std::max<int64_t>(1, std::min(kEnoughBlocks / reducer.blocks(),
                                       reducer.reduced / (reducer.sharers * kLeastPacksEach)));
}

GeneratedKernel GenerateReduce(kernel::Reduction reduction, const Expr& expr,
                               const KernelSpec& spec, int64_t parts, DType wide) {
  const Reducer reducer(spec);
  const Walk& walk = reducer.walk;
  const bool keeps_lanes = Reducer::IsKept(walk.innermost());
  const int64_t lanes = keeps_lanes ? walk.width() : 1;
  const bool sums = reduction == kernel::Reduction::kSum;

  std::string totals;
  std::string updates;
  std::string folds;
  std::string stores;
  for (size_t i = 0; i < spec.outputs.size(); ++i) {
    const TensorDesc& output = spec.outputs[i];
    const std::string total = StrCat("total", i, keeps_lanes ? ".lanes[lane]" : ".lanes[0]");
    const DType lane = LaneTypeOf(expr.code[expr.results[i]].dtype, wide);
    StrAppend(&totals, DeclarePack(lane, lanes, StrCat("total", i)), LaneLoop(lanes), "    ", total,
              " = ", sums ? "0" : StrCat("Narrow<", TypeName(lane), ">(-Infinity())"), ";\n  }\n");
    StrAppend(&updates, "    ", total, " = fold(", total, ", v", expr.results[i], ");\n");
    StrAppend(&folds, DeclarePack(output.dtype, lanes, StrCat("y", i)), LaneLoop(lanes), "    y", i,
              ".lanes[lane] = Narrow<", TypeName(output.dtype), ">(FoldAcross(self, ", total, ", ",
              keeps_lanes ? reducer.keepers : 1, ", ", reducer.sharers, ", fold));\n  }\n");
    stores +=
        walk.Store(spec.inputs.size() + i, StrCat("y", i),
                   parts == 1 ? "" : StrCat(" + self.block_y * Index(", output.elements(), ")"));
  }

  const int64_t neighbours = keeps_lanes ? reducer.keepers : reducer.sharers;
  const std::string near = StrCat("self.index % ", neighbours);
  const std::string far = StrCat("self.index / ", neighbours);
  std::string source = StrCat(
      walk.Opening(), "  const ", sums ? "Summing" : "Maximizing", " fold = {};\n",
      "  const Index item = Index(self.block) * ", reducer.keepers, " + ", keeps_lanes ? near : far,
      ";\n", "  const Index sharer = ", keeps_lanes ? far : near, ";\n",
      "  const Index terms = item < Index(args.count) ? Index(", reducer.reduced, ") : 0;\n",
      walk.Indices("item", Reducer::IsKept), totals, "  for (Index term = self.block_y * ",
      reducer.sharers, " + sharer; term < terms; term += ", parts * reducer.sharers, ") {\n",
      walk.Indices("term", Reducer::IsReduced));
  for (size_t i = 0; i < spec.inputs.size(); ++i) source += walk.Load(i);
  StrAppend(&source, ComputeLanes(expr, walk, wide), updates, "  }\n  }\n", folds,
            "  if (sharer != 0 || terms == 0) return;\n", stores, walk.Closing());
  return {source, reducer.kept, reducer.blocks()};
}

std::string Renamed(const std::string& source, std::string_view name) {
  return absl::StrReplaceAll(source, {{kGeneratedName, name}});
}

}  // namespace lockstep::gpu
