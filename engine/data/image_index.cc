#include "engine/data/image_index.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "engine/data/labels.h"
#include "engine/formats/stored_array.h"
#include "engine/formats/tar.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

bool NamesImage(std::string_view name) {
  const std::string lower = absl::AsciiStrToLower(name);
  return lower.ends_with(".jpg") || lower.ends_with(".jpeg") || lower.ends_with(".png");
}

// Sorted, and without those that are hidden or that an archiver has left.
std::vector<std::filesystem::directory_entry> VisibleIn(const std::string& folder) {
  std::vector<std::filesystem::directory_entry> entries;
  std::error_code error;
  for (std::filesystem::directory_iterator next(folder, error), end; next != end;
       next.increment(error)) {
    const std::string name = next->path().filename();
    if (!name.starts_with('.') && name != "__MACOSX") entries.push_back(*next);
  }
  if (error) throw BadInput(folder, ": cannot read the folder: ", error.message());
  std::ranges::sort(entries);
  return entries;
}

void FindImages(const std::string& folder, int depth, std::vector<std::string>& paths) {
  constexpr int kDeepest = 8;
  if (depth > kDeepest)
    throw BadInput(folder, ": folders nest over ", kDeepest, " deep. Is it a loop of links?");
  for (const std::filesystem::directory_entry& entry : VisibleIn(folder)) {
    if (std::error_code ignored; entry.is_directory(ignored)) {
      FindImages(entry.path(), depth + 1, paths);
    } else if (NamesImage(entry.path().native())) {
      paths.push_back(entry.path());
    }
  }
}

ImageIndex IndexFolders(const SourceRequest& request) {
  ImageIndex index;
  std::vector<std::pair<std::filesystem::path, size_t>> classes;  // With the end of their files.
  std::set<std::string> names;
  for (const std::string& root : request.files().globs) {
    const size_t before_root = index.files.size();
    for (const std::filesystem::directory_entry& entry : VisibleIn(root)) {
      const size_t before = index.files.size();
      if (std::error_code ignored; entry.is_directory(ignored))
        FindImages(entry.path(), 0, index.files);
      if (index.files.size() == before) continue;
      CheckClassName(entry.path().filename(), root);
      names.insert(entry.path().filename());
      classes.emplace_back(entry.path(), index.files.size());
    }
    if (index.files.size() == before_root)
      throw BadInput(root,
                     ": it needs a folder for each class, with .jpg, .jpeg or .png files inside");
  }
  const ClassNames numbers(request.config.labels, names);
  index.labels = numbers.names();
  for (const auto& [folder, end] : classes) {
    const auto label = static_cast<float>(numbers.NumberOf(folder.filename(), folder));
    while (index.entries.size() < end)
      index.entries.push_back({.file = std::ssize(index.entries), .label = label});
  }
  return index;
}

// Files that share a name up to its first dot are one sample.
void IndexShard(const std::string& path, bool skips_bad, ImageIndex& index) {
  struct Sample {
    std::optional<ImageIndex::Entry> image;
    std::optional<int32_t> label;
  };
  const SharedBytes archive = MapFile(path);
  std::vector<std::string> order;
  std::map<std::string, Sample> samples;
  ForEachInTar(archive.text(), path, [&](const std::string& name, std::string_view contents) {
    const size_t base = name.rfind('/') + 1;
    const bool is_label = absl::AsciiStrToLower(name).ends_with(".cls");
    if (name[base] == '.' || (!is_label && !NamesImage(name))) return;
    const auto [entry, is_new] = samples.try_emplace(name.substr(0, name.find('.', base)));
    if (is_new) order.push_back(entry->first);
    Sample& sample = entry->second;
    if (int32_t label = 0; is_label && absl::SimpleAtoi(contents, &label)) sample.label = label;
    if (!is_label && !sample.image) {
      sample.image = {std::ssize(index.files), contents.data() - archive.text().data(),
                      std::ssize(contents), 0, QuoteFileText(name)};
    }
  });
  for (const std::string& key : order) {
    auto& [image, label] = samples.at(key);
    if (image && label) {
      image->label = static_cast<float>(*label);
      index.entries.push_back(*std::move(image));
      continue;
    }
    index.faults.push_back(absl::StrCat(path, ": the sample ", QuoteFileText(key), " has no ",
                                        image ? ".cls file with a whole number" : "JPEG or PNG"));
    if (!skips_bad) throw BadInput(index.faults.back());
  }
}

// CIFAR-100's records have a coarse label before the one that is used.
void IndexCifarBatch(const std::string& path, ImageIndex& index) {
  constexpr int64_t kPixels = 3 * kCifarSide * kCifarSide;
  const SharedBytes file = MapFile(path);
  const int64_t size = std::ssize(file.bytes);
  const int64_t record = kPixels + (size % (kPixels + 1) == 0 ? 1 : 2);
  if (size % record != 0) {
    throw BadInput(path, ": its ", size,
                   " bytes are no whole number of CIFAR's records. It is cut "
                   "short, or is of the Python version: fetch the binary one");
  }
  for (int64_t end = record; end <= size; end += record) {
    index.entries.push_back(
        {std::ssize(index.files), end - kPixels, kPixels,
         static_cast<float>(static_cast<uint8_t>(file.bytes[end - kPixels - 1])),
         absl::StrCat("image ", end / record - 1)});
  }
}

}  // namespace

ImageIndex IndexImages(const SourceRequest& request) {
  const DataConfig& config = request.config;
  if (config.format == DataFormat::kImages) return IndexFolders(request);
  ImageIndex index;
  for (const std::string& path : request.MatchingFiles()) {
    config.format == DataFormat::kCifar ? IndexCifarBatch(path, index)
                                        : IndexShard(path, config.skip_bad, index);
    index.files.push_back(path);
  }
  return index;
}

}  // namespace lockstep
