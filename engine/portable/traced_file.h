#pragma once

#include <functional>
#include <memory>
#include <string>

#include "engine/data/batch.h"
#include "engine/models/model_file.h"
#include "engine/nn/module.h"

// A module as a folder of files, which a job can train without the code that defined it:
// model.json has its graphs, and model.safetensors the values that it starts from.
namespace lockstep {

// Its result is as Module::OwnLoss's.
using LossFunction = std::function<Tensor(const Tensor& outputs, const Tensor& targets)>;

// Traces the module on samples of those types, for training and for evaluation. `loss` may be
// empty; if not, it takes the place of the module's own. A variable that has no value is saved as
// its initializer. The files go, whole or not at all, into a subfolder of `parent_folder` that is
// named by their digest, and its path is returned. Throws kBadInput if the module cannot be traced.
std::string SaveTracedModel(Module& module, const SampleSpec& samples, const LossFunction& loss,
                            const std::string& parent_folder);

// Throws kBadInput, naming the file, if it is damaged, too large, or from a later release.
std::unique_ptr<ModelFile> OpenTracedModel(const std::string& folder);

}  // namespace lockstep
