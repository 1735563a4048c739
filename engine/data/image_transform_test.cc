#include <algorithm>
#include <map>

#include "engine/data/test_data.h"
#include "gmock/gmock.h"

namespace lockstep {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

DataConfig OneImage(const Shape& shape, const std::vector<uint8_t>& pixels) {
  return ArrayConfig(DataFormat::kIdx, IdxFile(shape, BytesOf(pixels)), IdxFile({1}, "\1"));
}

std::vector<float> PixelsOf(const Dataset& dataset, StepKey key = {}) {
  return FieldOf<float>(ReadSamples(dataset, {0}, {}, key), 0);
}

TEST(Images, BytesAreScaledAndGainAChannel) {
  const std::string pixels = BytesOf<uint8_t>({51, 255});
  DataConfig npy =
      ArrayConfig(DataFormat::kNpy, NpyFile("|u1", {1, 1, 2}, pixels), NpyFile("|u1", {1}, "\1"));
  npy.image = true;
  const Dataset from_npy(npy, Split::kTrain, {});
  const Dataset from_idx(OneImage({1, 1, 2}, {51, 255}), Split::kTrain, {});
  for (const Dataset* dataset : {&from_npy, &from_idx}) {
    EXPECT_THAT(dataset->spec().inputs[0].type.shape, ElementsAre(1, 1, 2));
    EXPECT_THAT(PixelsOf(*dataset), ElementsAre(0.2F, 1));
  }
}

TEST(Images, NormalizeGoesByChannelAfterScaling) {
  DataConfig config = OneImage({1, 2, 1, 2}, {0, 255, 0, 255});
  config.normalize = Normalize{.mean = {0.5}, .std = {0.5, 0.25}};
  EXPECT_THAT(PixelsOf(Dataset(config, Split::kTrain, {})), ElementsAre(-1, 1, -2, 2));
  config.normalize = Normalize{.mean = {0, 0, 0}};
  EXPECT_THAT(ErrorOf([&] { Dataset(config, Split::kTrain, {}); }), HasSubstr("have 2 channels"));
}

// Pads by two, crops at (top, left), mirrors if asked, and subtracts one.
std::vector<float> PaddedCrop(const std::vector<uint8_t>& image, int top, int left, bool flip) {
  std::vector<float> result;
  for (int i = 0; i < 24; ++i) {
    const int y = i / 4 % 3 + top - 2;
    const int x = (flip ? 3 - i % 4 : i % 4) + left - 2;
    const bool inside = y >= 0 && y < 3 && x >= 0 && x < 4;
    result.push_back(static_cast<float>(inside ? image[i / 12 * 12 + y * 4 + x] : 0) / 255 - 1);
  }
  return result;
}

TEST(Images, AugmentationDrawsEveryCropAndFlipEvenlyInTrainingOnly) {
  std::vector<uint8_t> image(24);
  std::generate(image.begin(), image.end(), [next = 0]() mutable { return ++next; });
  DataConfig config = OneImage({1, 2, 3, 4}, image);
  config.eval = config.train;
  config.normalize = Normalize{.mean = {1}};
  config.augment = {.crop = 2, .flip = true};
  const Dataset train(config, Split::kTrain, {});
  std::map<std::vector<float>, int> seen;
  for (int64_t step = 1; step <= 5000; ++step) ++seen[PixelsOf(train, {.step = step})];
  EXPECT_EQ(seen.size(), 50U);
  for (int i = 0; i < 50; ++i) {
    EXPECT_NEAR(seen[PaddedCrop(image, i / 10, i / 2 % 5, i % 2 == 1)], 100, 40) << i;
  }
  EXPECT_EQ(PixelsOf(Dataset(config, Split::kEval, {})), PaddedCrop(image, 2, 2, false));
}

TEST(Images, AugmentationIsRefusedForWhatIsNotAnImage) {
  DataConfig config = OneImage({1, 2}, {1, 2});
  config.augment.flip = true;
  EXPECT_THAT(ErrorOf([&] { Dataset(config, Split::kTrain, {}); }), HasSubstr("these are [1,2]"));
  config.format = DataFormat::kNpy;
  EXPECT_THAT(ErrorOf([&] { Dataset(config, Split::kTrain, {}); }), HasSubstr("image: true"));
}

}  // namespace
}  // namespace lockstep
