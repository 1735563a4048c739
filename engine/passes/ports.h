#pragma once

#include <string>
#include <string_view>

// The names of a step's inputs and outputs that are not state. No parameter's name starts with '$'.
namespace lockstep::port {

// Inputs.
inline constexpr const char* kKey = "$key";  // RandomScope's.
inline constexpr const char* kStep = "$step";
inline constexpr const char* kLearningRate = "$learning_rate";
inline constexpr const char* kLaterMicroBatches = "$later_micro_batches";
inline constexpr const char* kStopVote = "$stop_vote";  // This rank's own: 0 or 1.
inline constexpr std::string_view kFieldPrefix = "$field/";
inline std::string Field(size_t index) { return std::string(kFieldPrefix) + std::to_string(index); }

// Sums over samples, which add up across micro-batches and ranks.
inline constexpr const char* kLoss = "$loss";
inline constexpr const char* kTargets = "$targets";
inline constexpr const char* kCorrect = "$correct";
inline constexpr std::string_view kGradientPrefix = "$gradient/";
inline std::string Gradient(const std::string& name) { return std::string(kGradientPrefix) + name; }
inline std::string Folded(const std::string& name) { return "$folded/" + name; }

// What an update reports.
inline constexpr const char* kMeanLoss = "$mean_loss";
inline constexpr const char* kGradientNorm = "$gradient_norm";
inline constexpr const char* kStops = "$stops";      // Whether any rank voted to.
inline constexpr const char* kApplied = "$applied";  // An input too: once false, it stays so.

}  // namespace lockstep::port
