#include "scheduler/job/job_file.h"

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "absl/strings/match.h"
#include "proto/machine.pb.h"
#include "scheduler/job/job_reader.h"
#include "scheduler/job/job_rules.h"
#include "scheduler/job/overrides.h"
#include "scheduler/job/scalars.h"

namespace lockstep {
namespace {

// Reads one byte past the limit at most, so that a pipe or a device is safe too.
std::string ReadYamlText(const std::string& path, std::string_view kind) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) {
    throw BadInput(path, ": this is a directory. Name a ", kind, " file, such as ",
                   (std::filesystem::path(path) / kind).string(), ".yaml");
  }
  std::ifstream file(path, std::ios::binary);
  std::string text(kMaxYamlBytes + 1, '\0');
  if (file) file.read(text.data(), static_cast<std::streamsize>(text.size()));
  if (!file && !file.eof()) {
    throw BadInput(path, ": cannot read the ", kind,
                   " file: ", std::generic_category().message(errno));
  }
  text.resize(file.gcount());
  return text;
}

Folders FoldersOf(const std::string& path) {
  std::error_code error;
  const std::string current = std::filesystem::current_path(error).string();
  if (error) throw BadInput("cannot find the current directory: ", error.message());
  // A job that comes through a pipe has no folder.
  if (path.starts_with("/dev/fd/") || path == "/dev/stdin") return {current, current};
  return {AbsolutePath(std::filesystem::absolute(path).parent_path().string(), current, {path}),
          current};
}

void FillNameAndOutput(const std::string& path, const Folders& folders, LoadedJob& loaded) {
  proto::Job& job = loaded.job;
  const Place file{path};
  if (job.name().empty()) {
    const std::string stem = std::filesystem::path(path).stem().string();
    const std::string folder = std::filesystem::path(folders.job).filename().string();
    job.set_name(stem == "job" && !folder.empty() ? folder : stem);
    CheckText(job.name(), "name", file);
  }
  if (!job.output().empty()) return;
  if (absl::StrContains(job.name(), '/') || job.name() == "." || job.name() == "..") {
    throw loaded.origins.ErrorAt("name", "the name ", Quoted(job.name()),
                                 " cannot name a run directory. Change it, or set \"output\"");
  }
  job.set_output(folders.Resolve("runs/" + job.name(), folders.current, file));
  CheckText(job.output(), "output", file);
}

}  // namespace

LoadedJob LoadJob(const std::string& path, const std::vector<std::string>& overrides,
                  const std::string& volume) {
  if (path.empty()) throw BadInput("the job file's path is empty");
  YamlNode::Entry root = ParseYaml(ReadYamlText(path, "job"), path);
  if (root.value->kind != YamlNode::Kind::kMap) {
    const bool empty = root.value->kind == YamlNode::Kind::kNull;
    throw root.place.Refuse("the file ", empty ? "is empty" : "holds " + root.value->Describe(),
                            ". A job is a map with the keys model, data and train");
  }
  root.place = {path};  // A missing section belongs to no line.
  for (const std::string& assignment : overrides) ApplyOverride(assignment, root);

  Folders folders = FoldersOf(path);
  folders.volume = volume;
  LoadedJob loaded{.origins = Origins(path)};
  ReadKeys(root, folders, loaded.origins, loaded.job);
  FillNameAndOutput(path, folders, loaded);
  ApplyRules(loaded);
  return loaded;
}

proto::Machine LoadMachine(const std::string& path) {
  YamlNode::Entry root = ParseYaml(ReadYamlText(path, "cluster"), path);
  root.place = {path};
  if (root.value->kind != YamlNode::Kind::kMap)
    throw root.place.Refuse(
        "a cluster file is a map, with keys such as memory and workers_per_host");
  proto::Machine machine;
  Origins origins(path);
  ReadKeys(root, {}, origins, machine);
  return machine;
}

}  // namespace lockstep
