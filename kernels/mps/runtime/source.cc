#include "kernels/mps/runtime/source.h"

#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "kernels/base/error.h"
#include "kernels/gpu/codegen/generate.h"

namespace lockstep::mps {
namespace {

std::string_view ContentsAt(std::string_view path) {
  for (const gpu::EmbeddedFile& file : SourceFiles()) {
    // In another workspace's build, a path has a prefix.
    if (absl::EndsWith(file.path, path)) return file.contents;
  }
  throw Failure("the plug-in lacks ", path);
}

// Each file comes once. #line keeps the compiler's messages pointing at our files.
void AppendFile(std::string_view path, std::set<std::string_view>& seen, std::string& text) {
  if (!seen.insert(path).second) return;
  int number = 1;
  const auto mark = [&] { absl::StrAppend(&text, "#line ", number, " \"", path, "\"\n"); };
  mark();
  for (std::string_view line : absl::StrSplit(ContentsAt(path), '\n')) {
    ++number;
    if (absl::ConsumePrefix(&line, "#include \"")) {
      AppendFile(line.substr(0, line.find('"')), seen, text);
      mark();
    } else {
      absl::StrAppend(&text, line == "#pragma once" ? "" : line, "\n");
    }
  }
}

std::string WholeFile(std::string_view path) {
  std::set<std::string_view> seen;
  std::string text;
  AppendFile(path, seen, text);
  return text;
}

}  // namespace

std::string WrittenSource() { return WholeFile("kernels/mps/source/kernels.metal"); }

std::string GeneratedName(size_t number) { return absl::StrCat(gpu::kGeneratedName, number); }

std::string GeneratedSource(std::span<const std::string> kernels) {
  std::string text = WholeFile("kernels/mps/source/generated.metal");
  for (size_t i = 0; i < kernels.size(); ++i) {
    absl::StrAppend(&text, "#line 1 \"", GeneratedName(i), "\"\n",
                    gpu::Renamed(kernels[i], GeneratedName(i)));
  }
  return text;
}

}  // namespace lockstep::mps
