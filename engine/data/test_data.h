#pragma once

#include <string_view>
#include <vector>

#include "engine/data/dataset.h"
#include "engine/formats/test_files.h"
#include "kernels/base/file/test_folder.h"

namespace lockstep {

inline DataConfig ArrayConfig(DataFormat format, std::string_view inputs,
                              std::string_view targets) {
  return {.format = format,
          .train = {.inputs = {{"inputs", WriteTestFile("x", inputs)}},
                    .targets = {{"targets", WriteTestFile("y", targets)}}}};
}

template <typename T>
std::vector<T> FieldOf(const Batch& batch, size_t field) {
  const auto* values = reinterpret_cast<const T*>(batch.fields.at(field).data());
  const size_t count = batch.fields[field].size() / sizeof(T);
  return {values, values + count};
}

inline Batch ReadSamples(const Dataset& dataset, const std::vector<int64_t>& samples,
                         const ValueLimits& limits = {}, StepKey key = {}) {
  Batch batch = {.global_size = std::ssize(samples), .range = {0, std::ssize(samples)}};
  dataset.Read(samples, limits, key, batch);
  return batch;
}

}  // namespace lockstep
