#include "scheduler/cli/samples_json.h"

#include <nlohmann/json.hpp>

#include "kernels/base/error.h"

namespace lockstep {
namespace {

nlohmann::json FieldsJson(const std::vector<Field>& fields) {
  nlohmann::json json = nlohmann::json::array();
  for (const auto& [name, type] : fields)
    json.push_back({{"name", name}, {"dtype", NameOf(type.dtype)}, {"shape", type.shape}});
  return json;
}

}  // namespace

std::string SamplesJson(const SampleDescription& description) try {
  const nlohmann::json json = {{"output", description.output},
                               {"inputs", FieldsJson(description.spec.inputs)},
                               {"targets", FieldsJson(description.spec.targets)},
                               {"freeze", description.freeze}};
  return json.dump() + "\n";
} catch (const nlohmann::json::type_error&) {
  throw BadInput("the job's output, the names of its inputs and its globs must be UTF-8");
}

}  // namespace lockstep
