#include "kernels/base/shape.h"

#include <gtest/gtest.h>

#include <set>

#include "kernels/testing/dice.h"

namespace lockstep {
namespace {

using kernel_testing::Dice;

constexpr int kRounds = 2000;

// Where each element lies, in row-major order of the indices.
std::vector<int64_t> Offsets(const TensorDesc& desc) {
  std::vector<int64_t> offsets(desc.elements());
  for (int64_t i = 0; i < desc.elements(); ++i) {
    int64_t rest = i;
    for (int axis = desc.rank() - 1; axis >= 0; rest /= desc.shape[axis--]) {
      offsets[i] += rest % desc.shape[axis] * desc.strides[axis];
    }
  }
  return offsets;
}

TensorDesc AnyDesc(Dice& dice) {
  return dice.InputLayout(DType::kF32, dice.AnyShape(dice.Between(0, 4), 48));
}

Shape AnyFactoring(Dice& dice, int64_t count) {
  Shape shape;
  for (int64_t left = dice.Between(0, 5); left > 0; --left) {
    const int64_t size = dice.Between(1, 6);
    if (count % size != 0) continue;
    shape.push_back(size);
    count /= size;
  }
  shape.push_back(count);
  return shape;
}

// If any strides give `shape` these offsets, then these do.
TensorDesc OnlyCandidate(const Shape& shape, const std::vector<int64_t>& offsets) {
  TensorDesc desc = TensorDesc::RowMajor(DType::kF32, shape);
  for (int64_t& stride : desc.strides) stride = stride < std::ssize(offsets) ? offsets[stride] : 0;
  return desc;
}

TEST(TensorDesc, ReshapesInPlaceExactlyWhenThatIsPossible) {
  Dice dice(1);
  for (int round = 0; round < kRounds; ++round) {
    const TensorDesc desc = AnyDesc(dice);
    const Shape target = AnyFactoring(dice, desc.elements());
    const std::vector<int64_t> offsets = Offsets(desc);
    const std::optional<TensorDesc> reshaped = desc.Reshaped(target);
    ASSERT_EQ(reshaped.has_value(), Offsets(OnlyCandidate(target, offsets)) == offsets) << round;
    if (reshaped) {
      ASSERT_EQ(reshaped->shape, target);
      ASSERT_EQ(Offsets(*reshaped), offsets) << round;
    }
  }
}

TEST(TensorDesc, IsDenseWhenItsElementsFillItsSpanOnce) {
  Dice dice(2);
  for (int round = 0; round < kRounds; ++round) {
    const TensorDesc desc = AnyDesc(dice);
    const std::vector<int64_t> offsets = Offsets(desc);
    const std::set<int64_t> distinct(offsets.begin(), offsets.end());
    const int64_t span = distinct.empty() ? 0 : *distinct.rbegin() + 1;
    ASSERT_EQ(desc.span_bytes(), span * SizeOf(desc.dtype));
    ASSERT_EQ(desc.IsDense(), distinct.size() == offsets.size() && span == desc.elements())
        << round;
  }
}

TEST(TensorDesc, BroadcastingRepeatsAlongNewAxesAndThoseOfSizeOne) {
  Dice dice(3);
  for (int round = 0; round < kRounds; ++round) {
    const TensorDesc column = dice.Layout(DType::kF32, {dice.Between(1, 4), 1});
    const Shape target = {dice.Between(0, 3), column.shape[0], dice.Between(0, 3)};
    ASSERT_EQ(BroadcastShapes(column.shape, target), target);
    const std::vector<int64_t> offsets = Offsets(column.BroadcastTo(target));
    for (int64_t i = 0; i < std::ssize(offsets); ++i) {
      ASSERT_EQ(offsets[i], i / target[2] % target[1] * column.strides[0]);
    }
  }
  EXPECT_FALSE(BroadcastShapes({2, 3}, {2}));
}

}  // namespace
}  // namespace lockstep
