#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lockstep/tasks/evaluator.hpp"

namespace lockstep::tasks {

/// Appends `prediction` to a message for other ranks.
void put(std::string& message, const Prediction& prediction);
/// Removes the first prediction from `message`, and returns it.
Prediction take_prediction(std::string_view& message);

/// Whether an evaluation of `count` images keeps this one's items in Details::examples. Those
/// that it keeps are few, and spread evenly.
bool is_example(Index sample, Index count);
/// Collective. Gives every rank the items, by sample, that any has.
void share_items(comm::World& world, std::map<Index, std::vector<PredictedItem>>& by_sample);

}  // namespace lockstep::tasks
