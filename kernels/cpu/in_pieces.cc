#include "kernels/cpu/in_pieces.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "kernels/base/rounding.h"
#include "kernels/cpu/onednn/bf16.h"
#include "kernels/cpu/simd/operands.h"
#include "kernels/cpu/simd/parallel_for.h"
#include "kernels/cpu/simd/routines.h"
#include "kernels/layouts.h"

namespace lockstep::cpu {
namespace {

constexpr int64_t kPieceBytes = 192 << 10;  // Of all its operands, as f32.
constexpr size_t kMostOperands = 10;
// Sums over the samples are taken in this many parts at most, whatever the threads.
constexpr int64_t kMostSumParts = 64;

// Which operands have a row for each sample, as one letter each, inputs first. That is "s", or "r"
// for one that lacks the axis, and so is the same for a whole run. Of the others, an input is read
// whole, and an output is a sum over the samples.
struct Cut {
  std::string_view inputs;
  std::string_view outputs;
  int axis = 0;  // The pieces are runs along it, within one index of the axis before it.
  bool widens = true;

  char LetterOf(const KernelSpec& spec, size_t operand) const {
    const size_t first_output = spec.inputs.size();
    return operand < first_output ? inputs[operand] : outputs[operand - first_output];
  }
  bool Splits(const KernelSpec& spec, size_t operand) const {
    return LetterOf(spec, operand) != '-';
  }
  bool HasAxis(const KernelSpec& spec, size_t operand) const {
    return LetterOf(spec, operand) == 's';
  }
};

std::optional<Cut> CutOf(const KernelSpec& spec) {
  using namespace kernel;
  const Any& op = spec.op;
  if (IsAnyOf<Pool, PoolGrad, Softmax, CrossEntropy, CrossEntropyGrad>(op))
    return Cut{"ssss", "ss"};
  if (IsAnyOf<Attention>(op)) return Cut{"sssr", "ss", 1};
  if (IsAnyOf<AttentionGrad>(op)) return Cut{"ssssssr", "sss", 1};
  if (IsAnyOf<LayerNorm>(op)) return Cut{"s--", "sss"};
  if (IsAnyOf<LayerNormGrad>(op)) return Cut{"ss-ss", "s--"};
  if (IsAnyOf<Conv, ConvInputGrad>(op)) return Cut{"s--", "s"};
  if (IsAnyOf<ConvWeightGrad>(op)) return Cut{"ss", "--"};
  if (IsAnyOf<Matmul>(op)) return Cut{"sss", "s"};  // Of a stack of matrices.
  return std::nullopt;
}

bool GainsByWidening(const KernelSpec& spec) {
  using namespace kernel;
  // Larger filters would cost more to lay out for each piece than the pieces save.
  if (IsAnyOf<Conv, ConvWeightGrad>(spec.op)) return HasFewChannels(spec);
  return !IsAnyOf<ConvInputGrad, Matmul>(spec.op);
}

template <typename Spec>
auto& OperandOf(Spec& spec, size_t operand) {
  return operand < spec.inputs.size() ? spec.inputs[operand]
                                      : spec.outputs[operand - spec.inputs.size()];
}

size_t OperandCount(const KernelSpec& spec) { return spec.inputs.size() + spec.outputs.size(); }

bool IsStaged(const KernelSpec& spec, const Cut& cut, size_t operand) {
  return cut.widens && cut.Splits(spec, operand) && OperandOf(spec, operand).dtype == DType::kBf16;
}

// The kernels for a piece of one size, on one thread.
class Piece {
 public:
  Piece(const KernelSpec& spec, const Cut& cut, int64_t length, const PlainKernels& plain)
      : first_output_(spec.inputs.size()), operands_(OperandCount(spec)) {
    KernelSpec narrow = {spec.op, spec.inputs, spec.outputs};
    KernelSpec wide = narrow;
    for (size_t i = 0; i < operands_.size(); ++i) {
      if (!cut.Splits(spec, i)) continue;
      TensorDesc& part = OperandOf(narrow, i);
      part.shape[0] = 1;
      if (cut.HasAxis(spec, i)) part.shape[cut.axis] = length;
      OperandOf(wide, i) =
          IsStaged(spec, cut, i) ? TensorDesc::RowMajor(DType::kF32, part.shape) : part;
    }
    KernelSpec wanted = wide;
    plain.choose_layouts(wanted);
    for (size_t i = 0; i < operands_.size(); ++i) {
      if (!IsStaged(spec, cut, i)) continue;
      const TensorDesc& staged = OperandOf(wide, i) = OperandOf(wanted, i);
      const TensorDesc& part = OperandOf(narrow, i);
      operands_[i] = {
          Keep(plain.prepare(
              i < first_output_ ? Conversion(part, staged) : Conversion(staged, part), 1)),
          staged_bytes_};
      staged_bytes_ += RoundUp(staged.span_bytes(), kBufferAlignment);
    }
    kernel_ = Keep(plain.prepare(wide, 1));
  }

  int64_t scratch_bytes() const { return staged_bytes_ + kernel_bytes_; }

  // `places` has the inputs and then the outputs.
  void Run(Stream& stream, const std::array<Buffer, kMostOperands>& places, Buffer scratch) const {
    std::array<Buffer, kMostOperands> staged = places;
    const auto convert = [&](size_t i, const Buffer& from, const Buffer& to) {
      if (operands_[i].conversion)
        operands_[i].conversion->Enqueue(stream, {{&from, 1}, {&to, 1}, scratch + staged_bytes_});
    };
    for (size_t i = 0; i < operands_.size(); ++i) {
      if (operands_[i].conversion) staged[i] = scratch + operands_[i].offset;
      if (i < first_output_) convert(i, places[i], staged[i]);
    }
    const std::span all(staged.data(), operands_.size());
    kernel_->Enqueue(
        stream, {all.first(first_output_), all.subspan(first_output_), scratch + staged_bytes_});
    for (size_t i = first_output_; i < operands_.size(); ++i) convert(i, staged[i], places[i]);
  }

 private:
  struct Operand {
    std::unique_ptr<Kernel> conversion;
    int64_t offset = 0;
  };

  std::unique_ptr<Kernel> Keep(std::unique_ptr<Kernel> kernel) {
    kernel_bytes_ = std::max(kernel_bytes_, RoundUp(kernel->scratch_bytes(), kBufferAlignment));
    return kernel;
  }

  size_t first_output_;
  std::vector<Operand> operands_;
  std::unique_ptr<Kernel> kernel_;
  int64_t staged_bytes_ = 0;
  int64_t kernel_bytes_ = 0;
};

class KernelInPieces final : public Kernel {
 public:
  KernelInPieces(KernelSpec spec, const Cut& cut, int threads, const PlainKernels& plain)
      : spec_(std::move(spec)), cut_(cut), run_(spec_.inputs[0].shape[cut.axis]) {
    const int64_t runs = cut.axis == 0 ? 1 : spec_.inputs[0].shape[0];
    int64_t split_floats = 0;
    int64_t whole_floats = 0;
    for (size_t i = 0; i < OperandCount(spec_); ++i) {
      const int64_t elements = OperandOf(spec_, i).elements();
      (cut.Splits(spec_, i) ? split_floats : whole_floats) += elements;
      if (IsSum(i)) sum_floats_ += RoundUp(elements, kBufferAlignment / SizeOf(DType::kF32));
    }
    // Every piece goes through all of the other operands, which must stay a small part of its work.
    const int64_t piece_floats = std::max(kPieceBytes / SizeOf(DType::kF32), 2 * whole_floats);
    const int64_t fitting = piece_floats * runs * run_ / split_floats;
    length_ = std::clamp<int64_t>(fitting, 1, (run_ + 1) / 2);
    pieces_in_run_ = DivideUp(run_, length_);
    pieces_ = runs * pieces_in_run_;
    parts_ = sum_floats_ > 0 ? std::min(pieces_, kMostSumParts) : pieces_;
    threads_ = ThreadsFor(threads, split_floats);
    // A library's kernel keeps its operands' addresses, so each thread needs its own.
    for (int thread = 0; thread < std::min<int64_t>(threads_, parts_); ++thread) {
      whole_.emplace_back(spec_, cut, length_, plain);
      if (run_ % length_ != 0) last_.emplace_back(spec_, cut, run_ % length_, plain);
    }
    piece_bytes_ =
        std::max(whole_[0].scratch_bytes(), last_.empty() ? 0 : last_[0].scratch_bytes());
  }

  int64_t scratch_bytes() const override {
    return parts_ * SumBytes() + std::ssize(whole_) * (SumBytes() + piece_bytes_);
  }

  void Enqueue(Stream& stream, const KernelArgs& args) override {
    ParallelShare(threads_, parts_, 1, [&](int64_t begin, int64_t end, int thread) {
      const Buffer own = args.scratch + parts_ * SumBytes() + thread * (SumBytes() + piece_bytes_);
      for (int64_t part = begin; part < end; ++part) {
        const Buffer totals = args.scratch + part * SumBytes();
        const int64_t first = pieces_ * part / parts_;
        for (int64_t piece = first; piece < pieces_ * (part + 1) / parts_; ++piece) {
          const bool is_short = !last_.empty() && (piece + 1) % pieces_in_run_ == 0;
          (is_short ? last_ : whole_)[thread].Run(
              stream, PlacesOf(args, piece, piece == first ? totals : own), own + SumBytes());
          if (piece > first) AddSums(own, totals);
        }
      }
    });
    if (sum_floats_ > 0) FinishSums(args);
  }

 private:
  bool IsSum(size_t operand) const {
    return operand >= spec_.inputs.size() && !cut_.Splits(spec_, operand);
  }
  int64_t SumBytes() const { return sum_floats_ * SizeOf(DType::kF32); }

  std::array<Buffer, kMostOperands> PlacesOf(const KernelArgs& args, int64_t piece,
                                             Buffer sums) const {
    std::array<Buffer, kMostOperands> places;
    for (size_t i = 0; i < OperandCount(spec_); ++i) {
      const TensorDesc& desc = OperandOf(spec_, i);
      places[i] = OperandOf(args, i);
      if (IsSum(i)) {
        places[i] = std::exchange(sums, sums + RoundUp(desc.span_bytes(), kBufferAlignment));
      } else if (cut_.Splits(spec_, i)) {
        const int64_t along = cut_.HasAxis(spec_, i) ? piece % pieces_in_run_ * length_ : 0;
        places[i].offset += SizeOf(desc.dtype) * (piece / pieces_in_run_ * desc.strides[0] +
                                                  along * desc.strides[cut_.axis]);
      }
    }
    return places;
  }

  void AddSums(Buffer terms, Buffer totals) const {
    const Lanes sum = {HostAddress(totals)};
    add_(sum, {HostAddress(terms)}, sum, sum.data, sum_floats_);
  }

  void FinishSums(const KernelArgs& args) const {
    for (int64_t part = 1; part < parts_; ++part)
      AddSums(args.scratch + part * SumBytes(), args.scratch);
    const std::array<Buffer, kMostOperands> totals = PlacesOf(args, 0, args.scratch);
    for (size_t i = 0; i < OperandCount(spec_); ++i) {
      if (!IsSum(i)) continue;
      std::copy_n(HostAddress(totals[i]), OperandOf(spec_, i).span_bytes(),
                  HostAddress(OperandOf(args, i)));
    }
  }

  KernelSpec spec_;
  Cut cut_;
  int64_t run_;         // The size of the axis that is cut.
  int64_t length_ = 0;  // Of a piece along it.
  int64_t pieces_in_run_ = 0;
  int64_t pieces_ = 0;
  int64_t parts_ = 0;
  int64_t sum_floats_ = 0;
  int64_t piece_bytes_ = 0;
  int threads_ = 1;
  std::vector<Piece> whole_;  // By thread.
  std::vector<Piece> last_;   // For the end of a run, if that is shorter.
  MapFunction add_ = BestRoutines().map(ExprOp::kAdd);
};

}  // namespace

bool WidensInPieces(const KernelSpec& spec, int threads) {
  const std::optional<Cut> cut = CutOf(spec);
  if (!cut || !GainsByWidening(spec)) return false;
  bool has_bf16 = false;
  for (size_t i = 0; i < OperandCount(spec); ++i) {
    if (OperandOf(spec, i).elements() == 0) return false;
    has_bf16 = has_bf16 || IsStaged(spec, *cut, i);
  }
  const Shape& shape = spec.inputs[0].shape;
  return has_bf16 && shape[0] * (cut->axis == 0 ? 1 : shape[1]) >= threads;
}

void ChooseLayoutsInPieces(KernelSpec& spec, const PlainKernels& plain) {
  const Cut cut = CutOf(spec).value();
  KernelSpec wide = spec;
  WidenAll(wide);
  plain.choose_layouts(wide);
  for (size_t i = 0; i < OperandCount(spec); ++i) {
    if (!IsStaged(spec, cut, i)) continue;
    TensorDesc& chosen = OperandOf(wide, i);
    if (i < spec.inputs.size()) chosen = spec.inputs[i];  // Widening takes any layout.
    chosen.dtype = DType::kBf16;
  }
  spec = std::move(wide);
}

std::unique_ptr<Kernel> PrepareInPieces(const KernelSpec& spec, int threads,
                                        const PlainKernels& plain) {
  return std::make_unique<KernelInPieces>(spec, CutOf(spec).value(), threads, plain);
}

std::unique_ptr<Kernel> PrepareInPlainPieces(const KernelSpec& spec, int threads,
                                             const PlainKernels& plain) {
  Cut cut = CutOf(spec).value();
  cut.widens = false;
  return std::make_unique<KernelInPieces>(spec, cut, threads, plain);
}

}  // namespace lockstep::cpu
