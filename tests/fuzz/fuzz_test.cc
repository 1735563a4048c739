// A short, seeded run of each fuzz target, which keeps them working.
#include "gtest/gtest.h"
#include "tests/fuzz/target.h"

namespace lockstep::fuzz {
namespace {

std::string Damaged(const std::string& seed, std::mt19937& random) {
  std::string input = random() % 2 == 0 ? MutateJson(seed, random) : seed;
  if (input != seed) return input;
  if (random() % 4 == 0) return input.substr(0, random() % input.size());
  input[random() % input.size()] = static_cast<char>(random());
  return input;
}

class Parsers : public testing::TestWithParam<Target> {};

TEST_P(Parsers, TakeTheirSeedsAndThrowOnlyErrorsAtDamagedOnes) {
  std::mt19937 random(1);
  int refused = 0;
  for (const std::string& seed : GetParam().seeds) {
    EXPECT_TRUE(GetParam().accepts(seed)) << seed;
    for (int i = 0; i < 100; ++i) {
      const std::string input = Damaged(seed, random);
      EXPECT_NO_THROW(refused += GetParam().accepts(input) ? 0 : 1) << input;
    }
  }
  EXPECT_GT(refused, 0);
}

INSTANTIATE_TEST_SUITE_P(, Parsers, testing::ValuesIn(AllTargets()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace lockstep::fuzz
