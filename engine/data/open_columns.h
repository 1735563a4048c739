#pragma once

#include <vector>

#include "engine/data/column.h"
#include "engine/data/data_config.h"
#include "engine/data/dataset.h"

namespace lockstep {

// Opens a split's files as its format says: the inputs, then the targets.
std::vector<Column> OpenColumns(const DataConfig& config, Split split, SampleNeeds needs);

}  // namespace lockstep
