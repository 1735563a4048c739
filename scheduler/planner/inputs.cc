#include "scheduler/planner/inputs.h"

#include <libdeflate.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "kernels/base/error.h"
#include "kernels/base/file/glob.h"
#include "kernels/base/file/mapped_file.h"
#include "kernels/base/rounding.h"
#include "scheduler/job/engine_configs.h"
#include "scheduler/planner/job_model.h"

namespace lockstep {
namespace {

constexpr int64_t kBlockBytes = int64_t{64} << 10;

// It reads through a buffer, since mapped pages would count as the worker's memory.
proto::Work::Input Fingerprint(const std::string& path, int64_t files) {
  const auto size = static_cast<int64_t>(MapFile(path).bytes.size());
  const int64_t blocks = DivideUp(size, kBlockBytes);
  const int64_t taken =
      std::min(blocks, std::max<int64_t>(kChecksumBytes / kBlockBytes / files, 2));
  std::ifstream file(path, std::ios::binary);
  std::vector<char> block(kBlockBytes);
  uint32_t checksum = 0;
  for (int64_t i = 0; i < taken; ++i) {
    const int64_t offset = (blocks - 1) * i / std::max<int64_t>(taken - 1, 1) * kBlockBytes;
    const int64_t length = std::min(kBlockBytes, size - offset);
    if (!file.seekg(offset).read(block.data(), length))
      throw BadInput(path, ": cannot read the file");
    checksum = libdeflate_crc32(checksum, block.data(), length);
  }
  proto::Work::Input input;
  input.set_path(path);
  input.set_size(size);
  input.set_checksum(checksum);
  return input;
}

}  // namespace

std::vector<std::string> InputFiles(const proto::Job& job) {
  std::set<std::string> paths;
  for (const std::string& pattern : InputPatterns(job)) {
    for (std::string& path : ExpandGlob(pattern)) paths.insert(std::move(path));
  }
  if (job.model().has_onnx()) {  // It may have data in other files.
    for (std::string& path : JobModel(job).file()->paths()) paths.insert(std::move(path));
  }
  return {paths.begin(), paths.end()};
}

void RecordInputs(const proto::Job& job, proto::Work& work) {
  const std::vector<std::string> paths = InputFiles(job);
  for (const std::string& path : paths) *work.add_inputs() = Fingerprint(path, std::ssize(paths));
}

void CheckInputs(const proto::Job& job, const proto::Work& work) {
  constexpr std::string_view kRule =
      ". Every host needs the same files at the same paths, and they must not change";
  std::set<std::string_view> expected;
  for (const proto::Work::Input& theirs : work.inputs()) {
    expected.insert(theirs.path());
    proto::Work::Input ours;
    try {
      ours = Fingerprint(theirs.path(), work.inputs_size());
    } catch (const Error& error) {
      throw BadInput(error.what(), kRule);
    }
    if (ours.size() != theirs.size()) {
      throw BadInput(theirs.path(), " has ", ours.size(), " bytes here, but had ", theirs.size(),
                     " for the coordinator", kRule);
    }
    if (ours.checksum() != theirs.checksum())
      throw BadInput(theirs.path(), " has other contents here than it had for the coordinator",
                     kRule);
  }
  for (const std::string& path : InputFiles(job)) {
    if (!expected.contains(path))
      throw BadInput(path, " matches the job's glob here, but the coordinator did not see it",
                     kRule);
  }
}

}  // namespace lockstep
