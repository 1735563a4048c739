#include "engine/formats/safetensors.h"

#include <algorithm>
#include <set>
#include <string_view>
#include <utility>

#include "engine/formats/stored_array.h"
#include "glog/logging.h"
#include "kernels/base/error.h"
#include "kernels/base/file/atomic_file.h"

namespace lockstep {
namespace {

constexpr size_t kLengthBytes = sizeof(uint64_t);  // The header's length comes first.
constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.

Encoding EncodingOf(DType dtype) {
  switch (dtype) {
    case DType::kBool:
      return Encoding::kBool;
    case DType::kU8:
      return Encoding::kU8;
    case DType::kI32:
      return Encoding::kI32;
    case DType::kI64:
      return Encoding::kI64;
    case DType::kBf16:
      return Encoding::kBf16;
    case DType::kF32:
      return Encoding::kF32;
    case DType::kF64:
      break;
  }
  return Encoding::kF64;
}

std::string_view AdviceForOtherFile(std::string_view text) {
  if (text.starts_with("PK")) {
    return "It is a zip archive, as torch.save writes: use safetensors.torch.save_file instead";
  }
  if (text.starts_with("version https://git-lfs")) {
    return "It is a Git LFS pointer: run git lfs pull";
  }
  return "Its header would be over 100 MB";
}

// Adds a line such as `heading: a, b and 7 more`, unless there are no items.
void AppendFaults(std::string& report, std::string_view heading,
                  const std::vector<std::string>& items) {
  constexpr size_t kShown = 8;
  for (size_t i = 0; i < std::min(items.size(), kShown); ++i) {
    absl::StrAppend(&report, i == 0 ? absl::StrCat("\n  ", heading, ": ") : ", ", items[i]);
  }
  if (items.size() > kShown) absl::StrAppend(&report, " and ", items.size() - kShown, " more");
}

}  // namespace

SafetensorsReader::SafetensorsReader(std::string path)
    : path_(std::move(path)), data_(MapFile(path_)) {
  const std::string_view text = data_.text();
  const uint64_t header_bytes = LittleEndian(text.substr(0, kLengthBytes));
  if (header_bytes > kMaxHeaderBytes) {
    throw BadInput(path_, ": this is not a safetensors file. ", AdviceForOtherFile(text));
  }
  if (text.size() < kLengthBytes + header_bytes) {
    throw BadInput(path_, ": the file is truncated inside its safetensors header");
  }
  data_.bytes = data_.bytes.subspan(kLengthBytes + header_bytes);
  entries_ = ParseSafetensorsHeader(text.substr(kLengthBytes, header_bytes),
                                    std::ssize(data_.bytes), path_);
}

std::vector<std::string> SafetensorsReader::Check(
    const std::vector<ExpectedTensor>& expected,
    const std::function<bool(const std::string& name)>& ignorable) const {
  std::vector<std::string> present;
  std::vector<std::string> missing;
  std::vector<std::string> misshapen;
  std::vector<std::string> integers;
  for (const auto& [name, type, optional] : expected) {
    const auto found = entries_.find(name);
    if (found == entries_.end()) {
      if (!optional) missing.push_back(QuoteFileText(name));
      continue;
    }
    present.push_back(name);
    const SafetensorsEntry& entry = found->second;
    if (entry.shape != type.shape) {
      misshapen.push_back(absl::StrCat(QuoteFileText(name), " is ", ToString(entry.shape),
                                       " in the file but ", ToString(type.shape), " in the model"));
    }
    if (IsFloat(type.dtype) && !IsFloat(entry.encoding)) integers.push_back(QuoteFileText(name));
  }
  const std::set<std::string_view> known(present.begin(), present.end());
  std::vector<std::string> unexpected;
  for (const auto& [name, entry] : entries_) {
    if (!known.contains(name) && !(ignorable && ignorable(name))) {
      unexpected.push_back(QuoteFileText(name));
    }
  }
  std::string report;
  AppendFaults(report, "wrong shape", misshapen);
  AppendFaults(report, "integers where the model has floats", integers);
  AppendFaults(report, "missing from the file", missing);
  AppendFaults(report, "not in the model", unexpected);
  if (!report.empty()) throw BadInput(path_, ": these weights do not fit the model", report);
  return present;
}

void SafetensorsReader::Read(const std::string& name, DType dtype, int64_t offset,
                             std::span<std::byte> to) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) throw BadInput(path_, ": it has no tensor ", QuoteFileText(name));
  const SafetensorsEntry& entry = found->second;
  const int64_t first = offset / SizeOf(dtype);
  const int64_t count = std::ssize(to) / SizeOf(dtype);
  CHECK(offset >= 0 && offset % SizeOf(dtype) == 0 && count * SizeOf(dtype) == std::ssize(to));
  // The file may have been replaced since another process checked it.
  if (first + count > NumElements(entry.shape)) {
    throw BadInput(path_, ": the tensor ", QuoteFileText(name), " is smaller than expected");
  }
  const int64_t size = SizeOf(entry.encoding);
  const std::byte* from = data_.bytes.data() + entry.begin + first * size;
  if (entry.encoding == EncodingOf(dtype) && dtype != DType::kBool) {
    std::copy_n(from, to.size(), to.begin());
  } else if (dtype == DType::kF32) {
    Decode(entry.encoding, from, std::span(reinterpret_cast<float*>(to.data()), count));
  } else {
    for (int64_t i = 0; i < count; ++i) {
      double value = 0;
      Decode(entry.encoding, from + i * size, std::span(&value, 1));
      StoreElement(dtype, to.data(), i, value);
    }
  }
  data_.Release({from, static_cast<size_t>(count * size)});
}

void WriteSafetensors(const std::string& path, std::vector<NamedTensorType> tensors,
                      const TensorSource& source, const SafetensorsWriting& writing) {
  // The format allows no gaps, so only this order keeps every tensor aligned.
  std::stable_sort(tensors.begin(), tensors.end(), [](const auto& a, const auto& b) {
    return SizeOf(a.type.dtype) > SizeOf(b.type.dtype);
  });
  SafetensorsEntries entries;
  int64_t end = 0;
  for (const auto& [name, type] : tensors) {
    const SafetensorsEntry entry = {EncodingOf(type.dtype), type.shape, end, end + type.bytes()};
    CHECK(entries.emplace(name, entry).second) << name << " appears twice";
    end = entry.end;
  }
  const std::string header = FormatSafetensorsHeader(entries);
  const uint64_t header_bytes = header.size();
  AtomicFile file(path);
  if (writing.bypasses_page_cache) file.BypassPageCache();
  const auto append = [&](std::string_view bytes) {
    if (writing.on_bytes) writing.on_bytes(bytes);
    file.Append(bytes);
  };
  append({reinterpret_cast<const char*>(&header_bytes), kLengthBytes});
  append(header);
  std::vector<char> chunk;
  for (const auto& [name, type] : tensors) {
    for (int64_t offset = 0; offset < type.bytes(); offset += kSafetensorsChunkBytes) {
      chunk.resize(std::min(kSafetensorsChunkBytes, type.bytes() - offset));
      source(name, offset, std::as_writable_bytes(std::span(chunk)));
      append({chunk.data(), chunk.size()});
    }
  }
  if (writing.replaces) return file.PublishOver();
  file.PublishNew();
}

}  // namespace lockstep
