#include "engine/onnx/arrays.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/numbers.h"
#include "kernels/base/error.h"

namespace lockstep::onnx {
namespace {

namespace fs = std::filesystem;

SharedBytes Owned(std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {std::as_bytes(std::span(*owner)), owner};
}

// Narrow numbers are listed in wider ones, whose low bytes they are.
template <typename T>
std::string LowBytes(const google::protobuf::RepeatedField<T>& list, int64_t size) {
  std::string bytes;
  for (const T& number : list)
    bytes.append(reinterpret_cast<const char*>(&number), std::min<size_t>(size, sizeof(T)));
  return bytes;
}

std::string ListedBytes(const Tensor& tensor, Encoding encoding) {
  const int64_t size = SizeOf(encoding);
  if (encoding == Encoding::kF32) return LowBytes(tensor.float_data(), size);
  if (encoding == Encoding::kF64) return LowBytes(tensor.double_data(), size);
  if (encoding == Encoding::kI64) return LowBytes(tensor.int64_data(), size);
  if (encoding == Encoding::kU32 || encoding == Encoding::kU64)
    return LowBytes(tensor.uint64_data(), size);
  return LowBytes(tensor.int32_data(), size);
}

std::string ExternalKey(const Tensor& tensor, std::string_view key) {
  for (const Entry& entry : tensor.external_data()) {
    if (entry.key() == key) return entry.value();
  }
  return "";
}

bool LiesIn(const fs::path& file, const fs::path& folder) {
  const fs::path rest = file.lexically_relative(folder);
  return !rest.empty() && *rest.begin() != "..";
}

// A hub's cache links each file of a model to one folder of blobs, so the model's own target
// counts.
std::string PathWithin(const fs::path& model, const std::string& location) {
  std::error_code ignored;
  const fs::path folder = fs::absolute(model, ignored).parent_path();
  const fs::path path = (folder / location).lexically_normal();
  const fs::path real = fs::weakly_canonical(path, ignored);
  if (location.empty() || location.find('\0') != std::string::npos ||
      fs::path(location).is_absolute() || !LiesIn(path, folder.lexically_normal()) ||
      !(LiesIn(real, fs::weakly_canonical(folder, ignored)) ||
        real.parent_path() == fs::weakly_canonical(model, ignored).parent_path())) {
    throw BadInput("its data is in ", QuoteFileText(location),
                   ", which is outside the model's folder. Keep a model's files together");
  }
  return path;
}

}  // namespace

Encoding EncodingOfType(int64_t data_type) {
  using enum Encoding;
  static const std::map<int64_t, Encoding> kEncodings = {
      {Tensor::FLOAT, kF32},    {Tensor::UINT8, kU8},   {Tensor::INT8, kI8},
      {Tensor::UINT16, kU16},   {Tensor::INT16, kI16},  {Tensor::INT32, kI32},
      {Tensor::INT64, kI64},    {Tensor::BOOL, kBool},  {Tensor::FLOAT16, kF16},
      {Tensor::DOUBLE, kF64},   {Tensor::UINT32, kU32}, {Tensor::UINT64, kU64},
      {Tensor::BFLOAT16, kBf16}};
  const auto found = kEncodings.find(data_type);
  if (found != kEncodings.end()) return found->second;
  throw BadInput("ONNX's data type ", data_type, " is not supported. Lockstep takes booleans, ",
                 "integers of 8 bits or more, and floats of 16 or more");
}

DType ComputedType(Encoding encoding) {
  if (encoding == Encoding::kBool) return DType::kBool;
  return IsFloat(encoding) ? DType::kF32 : DType::kI64;
}

SharedBytes ExternalFiles::DataOf(const Tensor& tensor, int64_t bytes) {
  const std::string path = PathWithin(model_path_, ExternalKey(tensor, "location"));
  if (!opened_.contains(path)) opened_[path] = MapFile(path);
  SharedBytes data = opened_.at(path);
  const auto number = [&](std::string_view key, int64_t value) {
    const std::string text = ExternalKey(tensor, key);
    if (text.empty() || (absl::SimpleAtoi(text, &value) && value >= 0)) return value;
    throw BadInput("its data's ", key, " is ", QuoteFileText(text));
  };
  const int64_t offset = number("offset", 0);
  const int64_t length = number("length", bytes);
  if (offset > std::ssize(data.bytes) || length > std::ssize(data.bytes) - offset)
    throw BadInput("its data lies past the end of ", path, ", which may be truncated");
  data.bytes = data.bytes.subspan(offset, length);
  return data;
}

StoredArray ArrayOf(const Tensor& tensor, SharedBytes raw, ExternalFiles* files) try {
  StoredArray array = {.encoding = EncodingOfType(tensor.data_type()),
                       .shape = {tensor.dims().begin(), tensor.dims().end()}};
  const bool is_shape = array.shape.size() <= kMaxStoredRank &&
                        std::ranges::all_of(array.shape, [](int64_t size) { return size >= 0; });
  const std::optional<int64_t> bytes =
      is_shape ? StoredBytes(array.encoding, array.shape) : std::nullopt;
  if (!bytes) throw BadInput("no tensor can have its shape");
  if (tensor.data_location() == Tensor::EXTERNAL) {
    if (files == nullptr) throw BadInput("only an initializer can have external data");
    array.data = files->DataOf(tensor, *bytes);
  } else if (raw.owner != nullptr) {
    array.data = std::move(raw);
  } else {
    array.data =
        Owned(tensor.has_raw_data() ? tensor.raw_data() : ListedBytes(tensor, array.encoding));
  }
  if (std::ssize(array.data.bytes) != *bytes) {
    throw BadInput("it has ", array.data.bytes.size(), " bytes, but its shape ",
                   ToString(array.shape), " needs ", *bytes);
  }
  return array;
} catch (const Error& error) {
  throw BadInput("the tensor ", QuoteFileText(tensor.name()), ": ", error.what());
}

std::vector<double> ValuesOf(const StoredArray& array) {
  std::vector<double> values(NumElements(array.shape));
  Decode(array.encoding, array.data.bytes.data(), std::span(values));
  return values;
}

}  // namespace lockstep::onnx
