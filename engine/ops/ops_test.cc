#include "engine/ops/ops.h"

#include <cmath>

#include "engine/ops/random.h"
#include "engine/testing/tensors.h"
#include "kernels/base/file/test_folder.h"

namespace lockstep {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Ops : public testing::Test {
  TestDevice device_;
};

Tensor KeyOf(double seed, double step, double first_sample) {
  return {RandomScope::KeyType(), {seed, step, first_sample}};
}

TEST_F(Ops, BroadcastAsNumPyDoes) {
  const Tensor sum =
      Tensor({DType::kF32, {2, 1}}, {10, 20}) + Tensor({DType::kF32, {3}}, {1, 2, 3});
  EXPECT_EQ(sum.shape(), (Shape{2, 3}));
  EXPECT_THAT(sum.ToVector(), ElementsAre(11, 12, 13, 21, 22, 23));
  EXPECT_THAT(ErrorOf([&] { sum + Full({DType::kF32, {2}}, 0); }),
              HasSubstr("[2,3] and [2] do not broadcast"));
}

TEST_F(Ops, ANumberWidensATensorOnlyIfItMust) {
  const Tensor bytes({DType::kU8, {2}}, {0, 200});
  EXPECT_EQ((bytes + 1).dtype(), DType::kU8);
  EXPECT_THAT((bytes * 0.5).ToVector(), ElementsAre(0, 100));
  EXPECT_THAT(Equal(bytes, -100).ToVector(), ElementsAre(0, 0));
  EXPECT_THAT((bytes / 400).ToVector(), ElementsAre(0, 0.5));
  EXPECT_EQ(Sum(Concat({bytes, bytes}, 0)).item(), 400);
}

TEST_F(Ops, ErrorsNameTheOpAndItsOperands) {
  const Tensor a = Full({DType::kF32, {2, 3}}, 1);
  EXPECT_THAT(ErrorOf([&] { Matmul(a, a); }),
              testing::AllOf(HasSubstr("matmul"), HasSubstr("f32[2,3], f32[2,3]")));
  EXPECT_THAT(ErrorOf([&] { Reshape(a, {4}); }), HasSubstr("reshape"));
  EXPECT_THAT(ErrorOf([&] { Sum(a, {2}); }), HasSubstr("has no axis 2"));
  EXPECT_THAT(ErrorOf([&] { BroadcastTo(a, {1LL << 40, 1LL << 40, 2, 3}); }), HasSubstr("2^48"));
}

TEST_F(Ops, IotaCounts) {
  EXPECT_THAT(Iota(DType::kI32, 5).ToVector(), ElementsAre(0, 1, 2, 3, 4));
  EXPECT_EQ(Iota(DType::kF32, 0).elements(), 0);
}

TEST_F(Ops, NormalDrawsHaveTheMomentsOfANormal) {
  const RandomScope random(KeyOf(1, 0, 0));
  const Tensor x = StandardNormal({100000});
  // Five standard errors each.
  EXPECT_NEAR(Mean(x, {0}).item(), 0, 0.016);
  EXPECT_NEAR(Mean(Square(x), {0}).item(), 1, 0.023);
  EXPECT_NEAR(Mean(Square(Square(x)), {0}).item(), 3, 0.16);
}

TEST_F(Ops, DropoutKeepsTheMean) {
  const RandomScope random(KeyOf(1, 1, 0));
  const Tensor ones = Full({DType::kF32, {100000}}, 1);
  const Tensor y = Dropout(ones, 0.25);
  EXPECT_NEAR(Mean(Equal(y, 0), {0}).item(), 0.25, 0.007);
  EXPECT_NEAR(Mean(y, {0}).item(), 1, 0.01);
  EXPECT_EQ(Sum(Dropout(ones, 1)).item(), 0);
}

TEST_F(Ops, DrawsDependOnSeedStepModuleAndCallAndOnNothingElse) {
  const auto draw = [](const Tensor& key, const std::string& module, int calls) {
    const RandomScope random(key);
    const NameScope scope(module);
    for (int i = 1; i < calls; ++i) RandomScope::Uniform({1});
    return RandomScope::Uniform({4, 3});
  };
  const std::vector<double> base = draw(KeyOf(1, 1, 0), "a", 1).ToVector();
  EXPECT_EQ(draw(KeyOf(1, 1, 0), "a", 1).ToVector(), base);
  EXPECT_NE(draw(KeyOf(2, 1, 0), "a", 1).ToVector(), base);
  EXPECT_NE(draw(KeyOf(1, 2, 0), "a", 1).ToVector(), base);
  EXPECT_NE(draw(KeyOf(1, 1, 0), "b", 1).ToVector(), base);
  EXPECT_NE(draw(KeyOf(1, 1, 0), "a", 2).ToVector(), base);
  EXPECT_EQ(Slice(draw(KeyOf(1, 1, 3), "a", 1), 0, 0, 1).ToVector(),
            std::vector(base.begin() + 9, base.end()));
}

}  // namespace
}  // namespace lockstep
