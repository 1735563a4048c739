#include "engine/formats/safetensors_header.h"

#include <algorithm>
#include <array>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "engine/formats/stored_array.h"
#include "kernels/base/error.h"
#include "kernels/base/rounding.h"
#include "nlohmann/json.hpp"

namespace lockstep {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kMetadataKey = "__metadata__";

// In the order of Encoding.
constexpr std::array<std::string_view, 13> kSafetensorsTypes = {
    "BOOL", "U8", "I8", "U16", "I16", "U32", "I32", "U64", "I64", "F16", "BF16", "F32", "F64"};

// Takes the parser's events and builds no tree, so a hostile header is refused at its first odd
// token. The format is {name: {"dtype": type, "shape": [size...], "data_offsets": [begin, end]}}.
class HeaderEvents final : public Json::json_sax_t {
 public:
  HeaderEvents(const std::string& path, SafetensorsEntries& entries)
      : path_(path), entries_(entries) {}

  bool start_object(size_t /*size*/) override {
    Require(depth_ < kInTensor);
    ++depth_;
    return true;
  }

  bool key(std::string& key) override {
    (depth_ == kInHeader ? name_ : field_) = key;
    return true;
  }

  bool end_object() override {
    if (depth_-- == kInTensor && name_ != kMetadataKey) AddTensor();
    return true;
  }

  bool start_array(size_t /*size*/) override {
    Require(depth_++ == kInTensor && name_ != kMetadataKey &&
            (field_ == "shape" || field_ == "data_offsets") && !list());
    list().emplace();
    return true;
  }

  bool end_array() override {
    --depth_;
    return true;
  }

  bool number_unsigned(uint64_t number) override {
    if (depth_ != kInList) return OtherValue();
    Require(std::in_range<int64_t>(number) && list()->size() < kMaxStoredRank);
    list()->push_back(static_cast<int64_t>(number));
    return true;
  }

  bool string(std::string& text) override {
    if (depth_ != kInTensor || name_ == kMetadataKey) return OtherValue();
    Require(field_ == "dtype" && !encoding_);
    const auto* type = std::find(kSafetensorsTypes.begin(), kSafetensorsTypes.end(), text);
    if (type == kSafetensorsTypes.end()) {
      throw Fault("has the type ", QuoteFileText(text), ", which cannot be read. Save it as F32");
    }
    encoding_ = static_cast<Encoding>(type - kSafetensorsTypes.begin());
    return true;
  }

  bool null() override { return OtherValue(); }
  bool boolean(bool /*value*/) override { return OtherValue(); }
  bool number_integer(int64_t /*value*/) override { return OtherValue(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return OtherValue(); }
  bool binary(Json::binary_t& /*value*/) override { return OtherValue(); }

  bool parse_error(size_t position, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    throw BadInput(path_, ": the safetensors header is not valid JSON at its byte ", position);
  }

 private:
  static constexpr int kInHeader = 1;
  static constexpr int kInTensor = 2;
  static constexpr int kInList = 3;

  std::optional<Shape>& list() { return field_ == "shape" ? shape_ : offsets_; }

  template <typename... Parts>
  Error Fault(const Parts&... parts) const {
    return BadInput(path_, ": the tensor ", QuoteFileText(name_), " ", parts...);
  }

  void Require(bool well_formed) const {
    if (well_formed) return;
    throw BadInput(path_, ": the safetensors header is malformed at ",
                   depth_ < kInHeader ? "its start" : QuoteFileText(name_));
  }

  bool OtherValue() const {
    Require(name_ == kMetadataKey);
    return true;
  }

  void AddTensor() {
    const std::optional<Encoding> encoding = std::exchange(encoding_, std::nullopt);
    const std::optional<Shape> shape = std::exchange(shape_, std::nullopt);
    const std::optional<Shape> offsets = std::exchange(offsets_, std::nullopt);
    if (!encoding || !shape || !offsets || offsets->size() != 2) {
      throw Fault("needs a dtype, a shape and two data_offsets");
    }
    const SafetensorsEntry entry = {*encoding, *shape, offsets->front(), offsets->back()};
    if (StoredBytes(entry.encoding, entry.shape) != entry.end - entry.begin) {
      throw Fault("has the shape ", ToString(entry.shape), ", which does not fit its offsets ",
                  ToString(*offsets));
    }
    if (!entries_.emplace(name_, entry).second) throw Fault("appears twice");
  }

  const std::string& path_;
  SafetensorsEntries& entries_;
  int depth_ = 0;
  std::string name_;
  std::string field_;
  std::optional<Encoding> encoding_;
  std::optional<Shape> shape_;
  std::optional<Shape> offsets_;
};

void CheckCoverage(const SafetensorsEntries& entries, int64_t data_bytes, const std::string& path) {
  std::vector<std::tuple<int64_t, int64_t, std::string_view>> ranges;
  ranges.reserve(entries.size());
  for (const auto& [name, entry] : entries) ranges.emplace_back(entry.begin, entry.end, name);
  std::sort(ranges.begin(), ranges.end());
  int64_t covered = 0;
  for (const auto& [begin, end, name] : ranges) {
    if (begin != covered) {
      throw BadInput(path, ": the tensor ", QuoteFileText(name),
                     begin < covered ? " overlaps another" : " follows a gap in the data");
    }
    covered = end;
  }
  if (covered != data_bytes) {
    throw BadInput(
        path, covered > data_bytes ? ": the file is truncated" : ": the file is too long",
        ": its tensors take ", covered, " bytes, but ", data_bytes, " follow the header");
  }
}

}  // namespace

SafetensorsEntries ParseSafetensorsHeader(std::string_view json, int64_t data_bytes,
                                          const std::string& path) {
  SafetensorsEntries entries;
  HeaderEvents events(path, entries);
  Json::sax_parse(json, &events);
  CheckCoverage(entries, data_bytes, path);
  return entries;
}

std::string FormatSafetensorsHeader(const SafetensorsEntries& entries) {
  // transformers refuses a file that does not name its framework.
  std::string json = absl::StrCat("{\"", kMetadataKey, R"(":{"format":"pt"})");
  for (const auto& [name, entry] : entries) {
    absl::StrAppend(&json, ",", Json(name).dump(), R"(:{"dtype":")",
                    kSafetensorsTypes.at(static_cast<size_t>(entry.encoding)), R"(","shape":)",
                    ToString(entry.shape), R"(,"data_offsets":[)", entry.begin, ",", entry.end,
                    "]}");
  }
  json += "}";
  json.resize(RoundUp(std::ssize(json), 8), ' ');
  return json;
}

}  // namespace lockstep
