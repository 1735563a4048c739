#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "kernels/base/file/disk_cache.h"
#include "kernels/base/os/process.h"
#include "scheduler/job/engine_configs.h"
#include "scheduler/job/scalars.h"
#include "scheduler/job/value_reader.h"
#include "scheduler/render/allocation.h"
#include "yaml-cpp/emitter.h"

namespace lockstep {
namespace {

constexpr std::string_view kJobFolder = "/etc/lockstep";
constexpr int kControlPort = 7071;

// Each <word> is replaced once, and what replaces it is never read again.
constexpr std::string_view kManifests = R"(apiVersion: v1
kind: ConfigMap
metadata:
  name: <version>
  labels: <labels>
immutable: true
data:
  job.yaml: <job>
---
apiVersion: v1
kind: Secret
metadata:
  name: <version>
  labels: <labels>
immutable: true
stringData:
  token: <token>
---
# It names the pods, so that they can find the first, which coordinates.
apiVersion: v1
kind: Service
metadata:
  name: <name>
  labels: <labels>
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: <labels>
  ports:
    - {name: control, port: <control port>}
---
# Gradients are not encrypted, so only the job's own pods may reach its pods.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: <name>
  labels: <labels>
spec:
  podSelector:
    matchLabels: <labels>
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: <labels><metrics rule>
---
apiVersion: batch/v1
kind: Job
metadata:
  name: <name>
  labels: <labels>
spec:
  completionMode: Indexed
  completions: <nodes>
  parallelism: <nodes>
  # A pod that is lost or stopped starts again, and the job resumes. One that has failed would only
  # fail again.
  backoffLimit: <restarts>
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
      - action: FailJob
        onExitCodes: {containerName: lockstep, operator: In, values: [1, 2]}
  template:
    metadata:
      labels: <labels>
    spec:
      subdomain: <name>
      restartPolicy: Never
      terminationGracePeriodSeconds: <grace>
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: lockstep
          image: <image>
          command: [trainctl, launch, <job folder>/job.yaml<metrics flag>]
          workingDir: <path>
          terminationMessagePolicy: FallbackToLogsOnError
          ports:
            - {name: control, containerPort: <control port>}<metrics port>
          env:
            - {name: LOCKSTEP_COORDINATOR, value: <coordinator>}
            - {name: LOCKSTEP_NODES, value: "<nodes>"}
            - {name: LOCKSTEP_WORKERS_PER_NODE, value: "<workers per node>"}
            - {name: LOCKSTEP_GRACE, value: "<grace>"}
            - {name: HF_HOME, value: <hub home>}
            - name: LOCKSTEP_JOB_ID
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/controller-uid']"}
            - name: LOCKSTEP_TOKEN
              valueFrom:
                secretKeyRef: {name: <version>, key: token}
          envFrom: [<env from>]
          resources: <resources>
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: job, mountPath: <job folder>, readOnly: true}
            - {name: shm, mountPath: /dev/shm}
            - {name: data, mountPath: <path>}
      volumes:
        - name: job
          configMap: {name: <version>}
        - name: shm
          emptyDir: {medium: Memory}
        - name: data
          persistentVolumeClaim: {claimName: <claim>}
)";

std::string YamlText(const std::string& text) {
  YAML::Emitter out;
  out << YAML::EscapeNonAscii << YAML::DoubleQuoted << text;
  return out.c_str();
}

// As a block where that is safe, so that it can be read and edited.
std::string YamlFile(const std::string& text) {
  if (!std::ranges::all_of(text, [](char c) { return c == '\n' || absl::ascii_isprint(c); }))
    return YamlText(text);
  return "|\n    " +
         absl::StrReplaceAll(absl::StripTrailingAsciiWhitespace(text), {{"\n", "\n    "}});
}

std::string ObjectName(const std::string& name, std::string_view flag) {
  constexpr size_t kLongest = 253;
  const auto is_inner = [](char c) {
    return absl::ascii_islower(c) || absl::ascii_isdigit(c) || c == '-';
  };
  for (const std::string_view part : absl::StrSplit(name, '.')) {
    if (name.size() > kLongest || part.empty() || part.starts_with('-') || part.ends_with('-') ||
        !std::ranges::all_of(part, is_inner)) {
      throw BadInput(flag, ": ", Quoted(name),
                     " is not a Kubernetes name, which has small letters, digits, - and .");
    }
  }
  return YamlText(name);
}

struct Volume {
  std::string claim;  // In YAML.
  std::string path;
};

Volume VolumeOf(const std::string& flag) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(flag, absl::MaxSplits(':', 1));
  if (!parts.second.starts_with('/')) {
    throw BadInput(
        "--for kubernetes needs --volume CLAIM:PATH, such as data:/data: a volume claim that all "
        "pods can "
        "write, and the absolute path to mount it at",
        flag.empty() ? "" : ". It got " + Quoted(flag));
  }
  CheckText(parts.second, "--volume", {});
  Volume volume = {ObjectName(parts.first, "--volume"), AbsolutePath(parts.second, "/", {})};
  for (const std::string_view taken : {kJobFolder, std::string_view("/dev/shm")}) {
    if (LiesIn(taken, volume.path) || LiesIn(volume.path, taken))
      throw BadInput("--volume cannot be mounted at ", volume.path, ", since the pods use ", taken);
  }
  return volume;
}

std::vector<std::string> CheckPaths(const LoadedJob& loaded, const std::string& volume) {
  const proto::Job& job = loaded.job;
  if (!LiesIn(job.output(), volume)) {
    throw loaded.origins.ErrorAt(
        "output", job.output(), " is outside the volume at ", volume,
        ", so the run would be lost with its pod. Set output= to a folder inside");
  }
  std::vector<std::string> inputs = InputPatterns(job);
  if (job.cluster().has_tls_dir()) inputs.push_back(job.cluster().tls_dir());
  std::vector<std::string> warnings;
  for (const std::string& input : inputs) {
    if (!LiesIn(input, volume))
      warnings.push_back(
          absl::StrCat(input, " is outside the volume at ", volume, ", so the image must hold it"));
  }
  return warnings;
}

std::string ResourcesOf(const NodeRequest& asked, const proto::Cluster& cluster) {
  const std::string gpus =
      asked.gpus_per_node > 0 ? absl::StrCat("nvidia.com/gpu: ", asked.gpus_per_node) : "";
  const std::string cpus = cluster.has_threads()
                               ? absl::StrCat("cpu: ", cluster.threads() * asked.workers_per_node())
                               : "";
  return absl::StrCat("{requests: {", gpus, gpus.empty() || cpus.empty() ? "" : ", ", cpus,
                      "}, limits: {", gpus, "}}");
}

}  // namespace

Rendering RenderForKubernetes(const RenderRequest& request) {
  if (request.image.empty() || !std::ranges::all_of(request.image, absl::ascii_isgraph)) {
    throw BadInput("--for kubernetes needs --image IMAGE, one that has trainctl on its PATH",
                   request.image.empty() ? "" : ". No image is called " + Quoted(request.image));
  }
  const Volume volume = VolumeOf(request.volume);
  const LoadedJob loaded = LoadJob(request.job_file, request.overrides, volume.path);
  const NodeRequest asked = RequestNodes(request, loaded);
  if (asked.metrics_port == kControlPort)
    throw BadInput("--metrics cannot have port ", kControlPort,
                   ", which the coordinator listens on");
  const std::string env_from =
      absl::StrJoin(request.env_from, ", ", [](std::string* out, const std::string& secret) {
        absl::StrAppend(out, "{secretRef: {name: ", ObjectName(secret, "--env-from"), "}}");
      });
  const std::string name = YamlText(asked.name);
  const std::string job = JobToYaml(loaded.job);
  // Another job of this name then makes another Job, which Kubernetes refuses while the first
  // exists.
  const std::string version = absl::StrCat(asked.name, "-", DiskCache::Digest(job).substr(0, 8));
  const auto if_serving = [&](std::string_view before, std::string_view after) {
    return asked.metrics_port ? absl::StrCat(before, *asked.metrics_port, after) : "";
  };
  return {
      absl::StrReplaceAll(
          kManifests,
          {{"<name>", name},
           {"<version>", YamlText(version)},
           {"<labels>",
            absl::StrCat(
                "{app.kubernetes.io/name: lockstep-job, app.kubernetes.io/instance: ", name, "}")},
           {"<job>", YamlFile(job)},
           {"<job folder>", kJobFolder},
           {"<token>", YamlText(RandomToken())},
           {"<nodes>", absl::StrCat(asked.nodes)},
           {"<workers per node>", absl::StrCat(asked.workers_per_node())},
           // The loss of the first pod ends them all.
           {"<restarts>",
            absl::StrCat(std::min<int64_t>(
                int64_t{asked.nodes} * loaded.job.cluster().max_restarts(), INT32_MAX - 1))},
           {"<hub home>", YamlText(volume.path + "/.cache/huggingface")},
           {"<grace>", absl::StrCat(asked.grace_seconds)},
           {"<image>", YamlText(request.image)},
           {"<coordinator>",
            YamlText(absl::StrCat(asked.name, "-0.", asked.name, ":", kControlPort))},
           {"<control port>", absl::StrCat(kControlPort)},
           {"<env from>", env_from},
           {"<metrics flag>", if_serving(", \"--metrics=:", "\"")},
           {"<metrics port>", if_serving("\n            - {name: metrics, containerPort: ", "}")},
           {"<metrics rule>",
            if_serving("\n    - from: [{namespaceSelector: {}}]\n      ports: [{port: ", "}]")},
           {"<resources>", ResourcesOf(asked, loaded.job.cluster())},
           {"<path>", YamlText(volume.path)},
           {"<claim>", volume.claim}}),
      CheckPaths(loaded, volume.path)};
}

}  // namespace lockstep
