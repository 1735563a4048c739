// ONNX Runtime checks what the files compute, in tests/interop/test_onnx_export.py.
#include "engine/onnx_export/export_onnx.h"

#include <filesystem>

#include "engine/nn/layers.h"
#include "gmock/gmock.h"
#include "kernels/base/file/test_folder.h"
#include "proto/onnx.pb.h"

namespace lockstep {
namespace {

// Its weight takes more than one chunk.
constexpr int64_t kSide = 1100;

char ByteOf(const std::string& name, int64_t offset) {
  return static_cast<char>(name.size() + offset % 251);
}

void Pattern(const std::string& name, int64_t offset, std::span<std::byte> to) {
  for (std::byte& byte : to) byte = static_cast<std::byte>(ByteOf(name, offset++));
}

std::vector<std::string> ExportLinear(int64_t most_inline_bytes, const TensorSource& source) {
  nn::Linear model(kSide, kSide);
  return ExportOnnx(
      model, {.inputs = {{"x", {DType::kF32, {kSide}}}}, .most_inline_bytes = most_inline_bytes},
      source, TestPath("model.onnx"));
}

TEST(ExportOnnx, WeightsLieInTheFileOrBesideIt) {
  for (const bool external : {false, true}) {
    const std::vector<std::string> files = ExportLinear(external ? 1000 : INT32_MAX, Pattern);
    ASSERT_EQ(files.size(), external ? 2 : 1);
    onnx::Model model;
    ASSERT_TRUE(model.ParseFromString(MapFile(files[0]).text()));
    ASSERT_EQ(model.graph().initializer_size(), 2);
    for (const onnx::Tensor& tensor : model.graph().initializer()) {
      std::string bytes = tensor.raw_data();
      if (external) {
        std::map<std::string, std::string> where;
        for (const onnx::Entry& entry : tensor.external_data()) where[entry.key()] = entry.value();
        EXPECT_EQ(where["location"], "model.onnx.data");
        bytes = MapFile(files[1]).text().substr(std::stoul(where["offset"]),
                                                std::stoul(where["length"]));
      }
      std::string expected(sizeof(float) * (tensor.name() == "bias" ? kSide : kSide * kSide), '\0');
      Pattern(tensor.name(), 0, std::as_writable_bytes(std::span(expected)));
      EXPECT_TRUE(bytes == expected) << tensor.name();
    }
    for (const std::string& file : files) std::filesystem::remove(file);
  }
}

TEST(ExportOnnx, AFailureLeavesNothingAndTakesNothing) {
  const auto fails = [](const std::string&, int64_t offset, std::span<std::byte>) {
    if (offset > 0) throw BadInput("the weights are gone");
  };
  for (const int64_t most : {0, INT32_MAX})
    EXPECT_EQ(ErrorOf([&] { ExportLinear(most, fails); }), "the weights are gone");
  EXPECT_TRUE(std::filesystem::is_empty(TestPath("")));

  const std::string data = WriteTestFile("model.onnx.data", "mine");
  EXPECT_THAT(ErrorOf([] { ExportLinear(0, Pattern); }), testing::HasSubstr(".data exists"));
  EXPECT_EQ(MapFile(data).text(), "mine");
  EXPECT_FALSE(std::filesystem::exists(TestPath("model.onnx")));
}

}  // namespace
}  // namespace lockstep
