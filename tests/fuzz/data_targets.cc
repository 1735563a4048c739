// The files of data sets.
#include <filesystem>

#include "absl/strings/str_format.h"
#include "engine/data/dataset.h"
#include "engine/formats/tar.h"
#include "engine/formats/test_files.h"
#include "engine/images/image.h"
#include "tests/fuzz/samples.h"
#include "tests/fuzz/target.h"

namespace lockstep::fuzz {
namespace {

constexpr size_t kTarBlockBytes = 512;

bool Reads(const DataConfig& config, SampleNeeds needs = {}) {
  return Accepted([&] {
    const Dataset data(config, Split::kTrain, needs);
    const ValueLimits limits = {.classes = 1000, .vocabulary = 1000};
    data.CheckValues(limits);
    Batch batch = {.global_size = 2, .range = {0, 2}};
    data.Read(std::vector<int64_t>{0, data.size() - 1}, limits, {}, batch);
  });
}

DataConfig ConfigOf(DataFormat format, const std::string& path) {
  return {.format = format,
          .train = {{{"inputs", path}}, {{"targets", path}}, {path}},
          .fit = {.size = 4},
          .length = 8};
}

bool ReadsArray(std::string_view input) {
  const std::string path = ScratchFile("array", input);
  bool any = Reads(ConfigOf(DataFormat::kTokens, path), {.token_inputs = true});
  for (const DataFormat format : {DataFormat::kIdx, DataFormat::kNpy, DataFormat::kCifar})
    any |= Reads(ConfigOf(format, path), {.class_targets = false});
  return any;
}

std::vector<std::string> SampleArrays() {
  std::vector<uint32_t> llmc(256 + 10);
  std::ranges::copy(std::vector<uint32_t>{20240801, 7, 10}, llmc.begin());
  const std::string idx = IdxFile({2, 2, 3}, "abcdefghijkl");
  return {idx,
          Gzip(idx),
          IdxFile({2, 1}, "abcdefgh", 0x0D),
          NpyFile("<f4", {2, 2}, BytesOf<float>({1, 2, 3, 4})),
          NpyFile(">i2", {2, 3}, "abcdefghijkl", /*fortran_order=*/true),
          BytesOf(llmc),
          std::string(3073, '\1')};
}

// Otherwise no changed header would get past its checksum.
std::string WithTarChecksums(std::string archive) {
  for (size_t at = 0; at + kTarBlockBytes <= archive.size(); at += kTarBlockBytes) {
    if (archive.substr(at + 148, 8) != std::string(8, ' ')) continue;
    int sum = 0;
    for (const char byte : archive.substr(at, kTarBlockBytes)) sum += static_cast<uint8_t>(byte);
    archive.replace(at + 148, 7, absl::StrFormat("%07o", sum));
  }
  return archive;
}

std::string TarMember(const std::string& name, char kind, std::string contents) {
  std::string header(kTarBlockBytes, '\0');
  header.replace(0, name.size(), name).replace(148, 8, 8, ' ').replace(257, 5, "ustar");
  header.replace(124, 11, absl::StrFormat("%011o", contents.size()))[156] = kind;
  contents.resize((contents.size() + kTarBlockBytes - 1) / kTarBlockBytes * kTarBlockBytes);
  return header + contents;
}

bool ReadsShard(std::string_view input) {
  const std::string archive = WithTarChecksums(std::string(input));
  // A sanitizer sees a read past the end of a string, but not of a mapped file.
  Accepted([&] { ForEachInTar(archive, "", [](const std::string&, std::string_view) {}); });
  return Reads(ConfigOf(DataFormat::kWebDataset, ScratchFile("shard.tar", archive)));
}

std::vector<std::string> SampleShards() {
  const std::string image = TarMember("a/0.png", '0', SampleImages().at(3));
  const std::string label = TarMember("a/0.cls", '0', "1\n");
  return {image + label, TarMember("x", 'x', "14 path=b.png\n") + image +
                             TarMember("x", 'L', "b.cls") + label + std::string(1024, '\0')};
}

bool ReadsImage(std::string_view input) {
  OrientationIn(input);
  return Accepted([&] {
    const ImageFit fit = {.size = 4, .crop_share = 0.875, .is_bicubic = input.size() % 2 == 0};
    std::vector<float> pixels(Image::kChannels * fit.size * fit.size);
    FitImage(DecodeImage(input, "", fit.size), fit, pixels);
  });
}

bool ReadsLines(std::string_view input) {
  static const std::string tokenizer = [] {
    ScratchFile("lines/chat_template.jinja", SampleTemplates().front());
    ScratchFile("lines/tokenizer_config.json", R"({"eos_token": "<e>"})");
    return ScratchFile("lines/tokenizer.json", SampleTokenizers().front());
  }();
  DataConfig config = ConfigOf(DataFormat::kJsonl, ScratchFile("lines/train", input));
  config.tokenizer = tokenizer;
  config.length = 40;
  config.skip_bad = input.size() % 2 == 0;
  bool any = Reads(config, {.token_inputs = true, .text_labels = true});
  config.pack = input.size() % 3 == 0;
  any |= Reads(config, {.token_inputs = true});
  config.format = DataFormat::kText;
  config.length = 2;
  Reads(config, {.token_inputs = true});
  std::filesystem::remove_all(ScratchFolder() + "/cache");
  return any;
}

}  // namespace

std::vector<Target> DataTargets() {
  std::vector<std::string> lines = SampleLines();
  lines.push_back(Gzip(lines.back()));
  return {{"arrays", SampleArrays(), ReadsArray},
          {"webdataset", SampleShards(), ReadsShard},
          {"image", SampleImages(), ReadsImage},
          {"jsonl", lines, ReadsLines}};
}

}  // namespace lockstep::fuzz
