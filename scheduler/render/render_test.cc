#include "scheduler/render/render.h"

#include <gmock/gmock.h>

#include <filesystem>
#include <random>

#include "absl/strings/str_format.h"
#include "kernels/base/file/mapped_file.h"
#include "kernels/base/file/test_folder.h"
#include "kernels/base/os/process.h"
#include "scheduler/job/job_file.h"
#include "yaml-cpp/yaml.h"

namespace lockstep {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

RenderRequest Request(std::vector<std::string> overrides = {}) {
  return {.job_file = WriteTestFile("books.yaml", R"(
model: {type: gpt2, vocab: 256, context: 8, layers: 1, heads: 1, width: 8}
data: {format: text, train: texts/*.txt}
train: {batch: 8, steps: 1})"),
          .overrides = std::move(overrides),
          .grace = "2m",
          .image = "lockstep:1",
          .volume = "data:/data",
          .trainctl = "/opt/trainctl"};
}

std::map<std::string, YAML::Node> Manifests(const RenderRequest& request) {
  std::map<std::string, YAML::Node> by_kind;
  for (const YAML::Node& node : YAML::LoadAll(RenderForKubernetes(request).text))
    by_kind[node["kind"].Scalar()] = node;
  return by_kind;
}

proto::Job JobInPod(const RenderRequest& request) {
  return LoadJob(WriteTestFile("pod/job.yaml",
                               Manifests(request)["ConfigMap"]["data"]["job.yaml"].Scalar()))
      .job;
}

// What could end a string, a line or a document, or be expanded.
std::string AwkwardText(std::mt19937& random) {
  const std::vector<std::string> parts = {
      "\"",     "'",      " ",          "\n",   "\t",    "\n---\n", "#",
      ": ",     "\\",     "$(id)",      "`id`", "$HOME", "<name>",  "é",
      "\u2028", "\u0085", "\U0001F600", "{",    "*",     ";",       "\n#SBATCH -x"};
  std::string text = "a";
  for (int i = 0; i < 6; ++i) text += parts[random() % parts.size()];
  return text + "z";
}

std::string Assignment(const std::string& key, const std::string& text) {
  YAML::Emitter out;
  out << YAML::EscapeNonAscii << YAML::DoubleQuoted << text;
  return key + "=" + out.c_str();
}

TEST(RenderForKubernetes, FollowsEveryFlag) {
  RenderRequest request = Request({"cluster.threads=3"});
  request.nodes = 4;
  request.gpus_per_node = 8;
  request.grace = "90";
  request.env_from = {"hub", "123"};
  std::map<std::string, YAML::Node> manifests = Manifests(request);
  EXPECT_THAT(manifests, testing::ElementsAre(testing::Key("ConfigMap"), testing::Key("Job"),
                                              testing::Key("NetworkPolicy"), testing::Key("Secret"),
                                              testing::Key("Service")));
  EXPECT_EQ(manifests["Job"]["spec"]["completions"].as<int>(), 4);
  const YAML::Node pod = manifests["Job"]["spec"]["template"]["spec"];
  EXPECT_EQ(pod["terminationGracePeriodSeconds"].as<int>(), 90);
  EXPECT_EQ(pod["containers"][0]["resources"]["limits"]["nvidia.com/gpu"].as<int>(), 8);
  EXPECT_EQ(pod["containers"][0]["resources"]["requests"]["cpu"].as<int>(), 24);
  EXPECT_EQ(pod["containers"][0]["envFrom"][1]["secretRef"]["name"].Scalar(), "123");
  EXPECT_NE(Manifests(request)["Secret"]["stringData"]["token"].Scalar(),
            manifests["Secret"]["stringData"]["token"].Scalar());
  EXPECT_EQ(Manifests(Request({"cluster.workers=3"}))["Job"]["spec"]["parallelism"].as<int>(), 3);
}

TEST(RenderForKubernetes, RelativePathsStartFromTheVolumeUnlessTheyLeadIntoIt) {
  RenderRequest request = Request();
  EXPECT_THAT(JobToYaml(JobInPod(request)),
              AllOf(HasSubstr("output: /data/runs/books"), HasSubstr("\"/data/texts/*.txt")));
  request.volume = "data:" + TestPath("texts");
  EXPECT_THAT(JobToYaml(JobInPod(request)), HasSubstr("\"" + TestPath("texts/*.txt")));
  EXPECT_THAT(RenderForKubernetes(Request({"data.train=/database/a.txt"})).warnings,
              testing::ElementsAre(HasSubstr("the image must hold it")));
  EXPECT_THAT(ErrorOf([] { RenderForKubernetes(Request({"output=/tmp/run"})); }),
              HasSubstr("would be lost"));
}

TEST(RenderForKubernetes, NamesAndPathsStayText) {
  std::mt19937 random(1);
  for (int i = 0; i < 50; ++i) {
    const std::string name = AwkwardText(random);
    const std::string path = "/" + AwkwardText(random);
    RenderRequest request = Request({Assignment("name", name)});
    request.volume = "data:" + path;
    std::map<std::string, YAML::Node> manifests = Manifests(request);
    ASSERT_EQ(manifests.size(), 5U);
    EXPECT_THAT(manifests["Job"]["metadata"]["name"].Scalar(),
                testing::MatchesRegex("[a-z][-a-z0-9]{0,51}[a-z0-9]"));
    EXPECT_EQ(manifests["Job"]["spec"]["template"]["spec"]["containers"][0]["workingDir"].Scalar(),
              path);
    EXPECT_EQ(JobInPod(request).output(), absl::StrCat(path, "/runs/", name));
  }
}

TEST(RenderForSlurm, FollowsEveryFlag) {
  RenderRequest request = Request();
  request.nodes = 2;
  request.gpus_per_node = 4;
  request.sbatch = {"--time=1:00:00", "-p gpu", "comment=say \"hi\"", "--cpus-per-task=9"};
  EXPECT_THAT(RenderForSlurm(request).text, testing::StartsWith(R"(#!/bin/bash
#SBATCH --job-name=books
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --gpus-per-node=4
#SBATCH --time=1:00:00
#SBATCH -p gpu
#SBATCH --comment="say \"hi\""
#SBATCH --cpus-per-task=9

)"));
}

TEST(RenderForSlurm, NamesAndPathsStayText) {
  std::filesystem::permissions(WriteTestFile("srun", "#!/bin/sh\nprintf '%s|' \"$@\"\n"),
                               std::filesystem::perms::owner_all);
  std::mt19937 random(2);
  for (int i = 0; i < 30; ++i) {
    RenderRequest request =
        Request({"name=\"" + std::string("x\r\ny\""), Assignment("name", AwkwardText(random))});
    request.job_file = WriteTestFile(AwkwardText(random), MapFile(request.job_file).text());
    request.trainctl = "/" + AwkwardText(random);
    const std::string script = RenderForSlurm(request).text;
    EXPECT_EQ(std::ranges::count(script, '\n'), 13);
    ChildProcess shell({.command = {"/bin/bash", WriteTestFile("script", script)},
                        .environment = {{"PATH", TestPath("")}},
                        .output = WriteTestFile("printed", "")});
    ASSERT_EQ(shell.Wait(), ExitStatus());
    EXPECT_EQ(MapFile(TestPath("printed")).text(),
              absl::StrFormat("--kill-on-bad-exit=1|%s|launch|--|%s|%s|%s|", request.trainctl,
                              request.job_file, request.overrides[0], request.overrides[1]));
  }
}

TEST(Render, OpensOnlyTheMetricsPortAndOnlyOnRequest) {
  RenderRequest request = Request();
  EXPECT_EQ(Manifests(request)["NetworkPolicy"]["spec"]["ingress"].size(), 1);
  request.metrics = ":9464";
  std::map<std::string, YAML::Node> manifests = Manifests(request);
  const YAML::Node container = manifests["Job"]["spec"]["template"]["spec"]["containers"][0];
  EXPECT_EQ(container["command"][3].Scalar(), "--metrics=:9464");
  EXPECT_EQ(YAML::Dump(container["ports"][1]), "{name: metrics, containerPort: 9464}");
  EXPECT_EQ(YAML::Dump(manifests["NetworkPolicy"]["spec"]["ingress"][1]["ports"]),
            "[{port: 9464}]");
  EXPECT_THAT(RenderForSlurm(request).text, HasSubstr(" launch --metrics=:9464 -- "));
}

TEST(Render, RefusesFlagsThatCannotWork) {
  const std::vector<std::pair<void (*)(RenderRequest&), std::string>> faults = {
      {[](RenderRequest& r) { r.image = ""; }, "needs --image"},
      {[](RenderRequest& r) { r.image = "a\nb"; }, "No image is called"},
      {[](RenderRequest& r) { r.volume = "data"; }, "needs --volume CLAIM:PATH"},
      {[](RenderRequest& r) { r.volume = "My Data:/data"; }, "not a Kubernetes name"},
      {[](RenderRequest& r) { r.volume = "data:/etc"; }, "cannot be mounted"},
      {[](RenderRequest& r) { r.env_from = {"a}"}; }, "--env-from"},
      {[](RenderRequest& r) { r.nodes = 0; }, "--nodes must be from 1"},
      {[](RenderRequest& r) { r.gpus_per_node = -1; }, "--gpus-per-node must be"},
      {[](RenderRequest& r) { r.grace = "soon"; }, "--grace must be"},
      {[](RenderRequest& r) { r.metrics = "node-a:9464"; }, "--metrics must be :PORT"},
      {[](RenderRequest& r) { r.metrics = ":80"; }, "--metrics must be :PORT"},
      {[](RenderRequest& r) { r.metrics = ":7071"; }, "the coordinator listens on"},
      {[](RenderRequest& r) { r.overrides = {"cluster.device=cuda"}; }, "Add --gpus-per-node"},
      {[](RenderRequest& r) { r.overrides = {"cluster.device=mps"}; }, "mps needs an Apple GPU"},
      {[](RenderRequest& r) { r.overrides = {"cluster.backend=mpi"}; }, "needs mpirun"},
  };
  for (const auto& [spoil, cause] : faults) {
    RenderRequest request = Request();
    spoil(request);
    EXPECT_THAT(ErrorOf([&] { RenderForKubernetes(request); }), HasSubstr(cause));
  }
  for (const char* option : {"", "--", "--time=1\nrm x", "$(id)"}) {
    RenderRequest request = Request();
    request.sbatch = {option};
    EXPECT_THAT(ErrorOf([&] { RenderForSlurm(request); }), HasSubstr("--sbatch takes"));
  }
}

}  // namespace
}  // namespace lockstep
