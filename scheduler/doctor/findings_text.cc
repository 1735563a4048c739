#include "scheduler/doctor/findings_text.h"

#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace lockstep {
namespace {

const char* StateOf(const Finding& finding) {
  if (!finding.why_missing.empty()) return finding.broken ? "broken" : "missing";
  return finding.failed() ? "failed" : "ok";
}

}  // namespace

std::string ToText(const Finding& finding) {
  std::string text = absl::StrCat(finding.name, ": ", StateOf(finding), "\n");
  if (!finding.why_missing.empty()) absl::StrAppend(&text, "  ", finding.why_missing, "\n");
  if (!finding.caveat.empty()) absl::StrAppend(&text, "  ", finding.caveat, "\n");
  for (const auto& [name, detail, id] : finding.devices)
    absl::StrAppend(&text, "  ", name, ": ", detail, "\n");
  for (const auto& [name, version, id] : finding.software)
    absl::StrAppend(&text, "  ", name, " ", version, "\n");
  int cases = 0;
  for (const CheckResult& check : finding.checks) {
    if (!check.fault.empty()) {
      absl::StrAppend(&text, "  FAILED ", check.name, ": ",
                      absl::StrReplaceAll(check.fault, {{"\n", "\n    "}}), "\n");
    } else if (finding.devices.empty()) {
      absl::StrAppend(&text, "  ", check.name, ": every collective is right\n");
    } else {
      cases += check.cases;
    }
  }
  if (cases > 0)
    absl::StrAppend(&text, "  ", cases, " cases in f32 and bf16 match the reference kernels\n");
  return text;
}

std::string ToJson(const std::vector<Finding>& findings) {
  using Json = nlohmann::ordered_json;
  const auto object_of = [](const std::vector<DeviceInventory::Entry>& entries) {
    Json object = Json::object();
    for (const auto& [name, detail, id] : entries) object[name] = detail;
    return object;
  };
  Json all = Json::object();
  for (const Finding& finding : findings) {
    Json checks = Json::array();
    for (const auto& [name, cases, fault] : finding.checks) {
      checks.push_back(
          {{"name", name}, {"cases", cases}, {"fault", fault.empty() ? Json() : Json(fault)}});
    }
    all[finding.name] = {
        {"state", StateOf(finding)},
        {"reason", finding.why_missing.empty() ? Json() : Json(finding.why_missing)},
        {"caveat", finding.caveat.empty() ? Json() : Json(finding.caveat)},
        {"devices", object_of(finding.devices)},
        {"software", object_of(finding.software)},
        {"checks", checks}};
  }
  return all.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace lockstep
