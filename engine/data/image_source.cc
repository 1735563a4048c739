// Images that are decoded, resized and augmented as their batches are read.
#include <filesystem>

#include "engine/data/image_index.h"
#include "engine/data/image_transform.h"
#include "engine/data/in_parallel.h"
#include "engine/data/labels.h"
#include "engine/formats/sha256.h"
#include "engine/images/image.h"
#include "kernels/base/error.h"
#include "kernels/base/file/disk_cache.h"

namespace lockstep {
namespace {

Image FromPlanes(std::string_view planes) {
  Image image = {kCifarSide, kCifarSide, std::vector<uint8_t>(planes.size())};
  const size_t area = planes.size() / Image::kChannels;
  for (size_t i = 0; i < planes.size(); ++i)
    image.pixels[i % area * Image::kChannels + i / area] = planes[i];
  return image;
}

class ImageSource final : public Source {
 public:
  explicit ImageSource(const SourceRequest& request)
      : fit_(request.config.fit),
        is_cifar_(request.config.format == DataFormat::kCifar),
        index_(IndexImages(request)),
        transform_(
            {.path = index_.files.front(), .shape = {1, Image::kChannels, fit_.size, fit_.size}},
            request.config, request.split) {
    if (request.needs.token_inputs)
      throw BadInput("this data is images, and the model takes tokens");
    if (request.config.skip_bad && !is_cifar_) LeaveOutBadImages();
    if (!index_.faults.empty())
      notes.push_back(SkippedNote(std::ssize(index_.faults), "image", index_.faults.front()));
    size = std::ssize(index_.entries);
    if (size == 0) {
      throw BadInput(index_.files.front(), ": ", request.key(), " has no image",
                     notes.empty() ? "" : ": " + notes.back());
    }
    spec = {{{"inputs", {DType::kF32, transform_.shape()}}}, {LabelField(request.needs)}};
    labels = index_.labels;
    held_bytes = size * static_cast<int64_t>(sizeof(ImageIndex::Entry));
    for (const std::string& file : index_.files) held_bytes += std::ssize(file);
  }

  const std::string& PathOf(size_t /*field*/) const override { return index_.files.front(); }

  void CheckValues(const ValueLimits& limits) const override {
    if (spec.targets[0].type.dtype != DType::kI32) return;
    for (const ImageIndex::Entry& entry : index_.entries) {
      if (const std::string fault = LabelFault(entry.label, limits); !fault.empty())
        throw BadInput(index_.Where(entry), ": ", fault);
    }
  }

  void Read(std::span<const int64_t> samples, const ValueLimits& /*limits*/, StepKey key,
            Batch& batch) const override {
    const int64_t elements = NumElements(transform_.shape());
    batch.fields[0].resize(samples.size() * spec.inputs[0].type.bytes());
    batch.fields[1].resize(samples.size() * spec.targets[0].type.bytes());
    ForEachInParallel(std::ssize(samples), [&](int64_t i) {
      const ImageIndex::Entry& entry = index_.entries[samples[i]];
      const std::span pixels(reinterpret_cast<float*>(batch.fields[0].data()) + i * elements,
                             elements);
      try {
        FitImage(Decode(entry), fit_, pixels);
      } catch (const Error& error) {
        throw BadInput(error.what(), ". To skip such images, set data.skip_bad to true");
      }
      std::vector<float> scratch;
      transform_.Apply(key, batch.range[i], pixels, scratch);
      StoreLabel(entry.label, spec.targets[0], i, batch.fields[1]);
    });
  }

 private:
  Image Decode(const ImageIndex::Entry& entry) const {
    const SharedBytes file = MapFile(index_.files[entry.file]);
    if (entry.offset + entry.bytes > std::ssize(file.bytes))
      throw BadInput(index_.Where(entry), ": the file has shrunk since the job began");
    const std::string_view bytes = file.text().substr(entry.offset, entry.bytes);
    if (is_cifar_) return FromPlanes(bytes);
    return DecodeImage(bytes, index_.Where(entry),
                       static_cast<int64_t>(static_cast<double>(fit_.size) / fit_.crop_share));
  }

  // Empty if there is none.
  std::string FaultOf(const ImageIndex::Entry& entry) const try {
    Decode(entry);
    return "";
  } catch (const Error& error) {
    return error.what();
  }

  // Every step's samples are fixed in advance, so each image is tried now. The verdicts are kept
  // for as long as no file changes.
  void LeaveOutBadImages() {
    std::string files;
    for (const std::string& path : index_.files) {
      std::error_code ignored;
      const auto written = std::filesystem::last_write_time(path, ignored).time_since_epoch();
      absl::StrAppend(&files, path, " ", std::filesystem::file_size(path, ignored), " ",
                      static_cast<int64_t>(written.count()), "\n");
    }
    std::vector<ImageIndex::Entry>& entries = index_.entries;
    const std::string key = absl::StrCat(Sha256(files), " ", entries.size());
    const std::string is_bad = DiskCache("images").FindOrMake(key, [&] {
      std::string verdicts(entries.size(), '0');
      ForEachInParallel(std::ssize(entries), [&](int64_t i) {
        if (!FaultOf(entries[i]).empty()) verdicts[i] = '1';
      });
      return verdicts;
    });
    std::vector<ImageIndex::Entry> good;
    for (size_t i = 0; i < entries.size(); ++i) {
      if (is_bad.at(i) == '0') {
        good.push_back(std::move(entries[i]));
      } else {
        index_.faults.push_back(index_.faults.empty() ? FaultOf(entries[i]) : "");
      }
    }
    entries = std::move(good);
  }

  ImageFit fit_;
  bool is_cifar_;
  ImageIndex index_;
  ImageTransform transform_;
};

}  // namespace

std::unique_ptr<Source> OpenImages(const SourceRequest& request) {
  return std::make_unique<ImageSource>(request);
}

}  // namespace lockstep
