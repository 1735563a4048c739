#include "kernels/gpu/codegen/walk.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/gpu/codegen/expression.h"

namespace lockstep::gpu {

Walk::Walk(std::vector<TensorDesc> operands, const Axes& order, int64_t alignment)
    : operands_(std::move(operands)), loops_(NestLoops(operands_, order)), alignment_(alignment) {
  constexpr int64_t kPackBytes = 16;
  std::erase_if(loops_, [](const Loop& loop) { return loop.size == 1; });
  if (loops_.empty()) loops_.push_back({1, Strides(operands_.size())});
  int64_t widest = 2;
  for (size_t i = 0; i < operands_.size(); ++i) {
    if (innermost().strides[i] != 0) widest = std::max(widest, SizeOf(operands_[i].dtype));
  }
  width_ = kPackBytes / widest;
  while (innermost().size % width_ != 0) width_ /= 2;
}

int64_t Walk::PacksOf(size_t loop) const {
  return loops_[loop].size / (loop + 1 == loops_.size() ? width_ : 1);
}

int64_t Walk::CountPacks(const LoopFilter& filter) const {
  int64_t count = 1;
  for (size_t loop = 0; loop < loops_.size(); ++loop)
    count *= filter(loops_[loop]) ? PacksOf(loop) : 1;
  return count;
}

std::string Walk::Opening() const {
  // 32-bit arithmetic is much cheaper. Half its range leaves room to step past the end.
  const bool small = std::all_of(operands_.begin(), operands_.end(), [](const TensorDesc& operand) {
    return std::max(operand.elements(), operand.span_bytes() / SizeOf(operand.dtype)) <= INT32_MAX;
  });
  return absl::StrCat("GPU_INLINE void RunGenerated(GPU_THREAD const Operands<", operands_.size(),
                      ">& args, Thread self) {\n  using Index = ", small ? "unsigned" : "Int64",
                      ";\n");
}

std::string Walk::Closing() const {
  return absl::StrCat("}\nGPU_ENTRY(Generated, Operands<", operands_.size(), ">)\n");
}

std::string Walk::Indices(const std::string& number, const LoopFilter& filter) const {
  std::string text;
  int64_t inside = CountPacks(filter);
  for (size_t loop = 0; loop < loops_.size(); ++loop) {
    if (!filter(loops_[loop])) continue;
    inside /= PacksOf(loop);
    // The outermost needs no remainder, which keeps its size out of the source.
    const std::string remainder = text.empty() ? "" : absl::StrCat(" % Index(", PacksOf(loop), ")");
    const char* guard = inside == 65536 && !remainder.empty() ? "Opaque" : "";  // For Metal.
    absl::StrAppend(&text, "  const Index i", loop, " = ", guard, "(", number, " / Index(", inside,
                    "))", remainder, " * ", loops_[loop].size / PacksOf(loop), ";\n");
  }
  return text;
}

bool Walk::IsPacked(size_t operand) const {
  return innermost().strides[operand] == 1 &&
         alignment_ >= width_ * SizeOf(operands_[operand].dtype) &&
         std::all_of(loops_.begin(), loops_.end() - 1,
                     [&](const Loop& loop) { return loop.strides[operand] % width_ == 0; });
}

std::string Walk::Access(const char* function, size_t operand, int64_t lanes) const {
  const std::string stride =
      IsPacked(operand) ? "kPacked" : absl::StrCat(innermost().strides[operand]);
  std::string text = absl::StrCat(function, "<", TypeName(operands_[operand].dtype), ", ", lanes,
                                  ", ", stride, ">(args.at[", operand, "], Index(0)");
  for (size_t loop = 0; loop < loops_.size(); ++loop) {
    const int64_t step = loops_[loop].strides[operand];
    if (step != 0) absl::StrAppend(&text, " + i", loop, " * Index(", step, ")");
  }
  return text;
}

std::string Walk::Load(size_t operand) const {
  return absl::StrCat("  const auto x", operand, " = ", Access("Load", operand, width_), ");\n");
}

int64_t Walk::StoredLanes(size_t operand) const {
  return innermost().strides[operand] == 0 ? 1 : width_;
}

std::string Walk::Store(size_t operand, const std::string& pack,
                        const std::string& extra_offset) const {
  return absl::StrCat("  ", Access("Store", operand, StoredLanes(operand)), extra_offset, ", ",
                      pack, ");\n");
}

}  // namespace lockstep::gpu
