#pragma once

#include <string>
#include <vector>

#include "proto/control.pb.h"
#include "proto/job.pb.h"

// How workers know that they see the files which the coordinator checked.
namespace lockstep {

// The data and the weights, with globs expanded.
std::vector<std::string> InputFiles(const proto::Job& job);

// Notes each file's size and checksum. It reads about kChecksumBytes in all: the whole of small
// files, and evenly spaced blocks of large ones.
inline constexpr int64_t kChecksumBytes = int64_t{64} << 20;
void RecordInputs(const proto::Job& job, proto::Work& work);

// Throws kBadInput, naming the first file that this host lacks, adds or has another version of.
void CheckInputs(const proto::Job& job, const proto::Work& work);

}  // namespace lockstep
