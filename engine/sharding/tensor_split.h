#pragma once

#include <map>
#include <string>

#include "engine/graph/graph.h"

namespace lockstep {

// Chooses how that many ranks split the state of a forward graph, from the ops' rules alone. State
// that stays whole is left out.
//
// A split of one weight's dimension spreads to every dimension that the rules tie to it, until it
// is summed away. It coarsens where a reshape or a concatenation needs that, and so comes to cut
// between attention heads. Of the splits that never need a gather, those that share out the most
// weights for the least traffic are taken first.
std::map<std::string, Placement> ChooseTensorSplit(const Graph& forward, int ranks);

}  // namespace lockstep
