#include "lockstep/tasks/examples.hpp"

#include <algorithm>

namespace lockstep::tasks {
namespace {

constexpr Index kExamples = 8;

template <class T>
void put_value(std::string& message, const T& value) {
  message.append(reinterpret_cast<const char*>(&value), sizeof(T));
}

template <class T>
void put_all(std::string& message, const std::vector<T>& values) {
  put_value(message, values.size());
  message.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T));
}

template <class T>
void take_into(std::string_view& message, T* values, std::size_t count = 1) {
  message.remove_prefix(message.copy(reinterpret_cast<char*>(values), count * sizeof(T)));
}

std::size_t take_count(std::string_view& message) {
  std::size_t count = 0;
  take_into(message, &count);
  return count;
}

template <class T>
void take_all(std::string_view& message, std::vector<T>& values) {
  values.resize(take_count(message));
  take_into(message, values.data(), values.size());
}

}  // namespace

void put(std::string& message, const Prediction& prediction) {
  put_all(message, prediction.values);
  put_value(message, prediction.items.size());
  for (const PredictedItem& item : prediction.items) {
    put_value(message, item.label);
    put_value(message, item.score);
    put_value(message, item.box);
    put_all(message, item.polygon);
  }
}

Prediction take_prediction(std::string_view& message) {
  Prediction prediction;
  take_all(message, prediction.values);
  prediction.items.resize(take_count(message));
  for (PredictedItem& item : prediction.items) {
    take_into(message, &item.label);
    take_into(message, &item.score);
    take_into(message, &item.box);
    take_all(message, item.polygon);
  }
  return prediction;
}

bool is_example(Index sample, Index count) {
  const Index stride = std::max<Index>(1, count / kExamples);
  return sample % stride == 0 && sample / stride < kExamples;
}

void share_items(comm::World& world, std::map<Index, std::vector<PredictedItem>>& by_sample) {
  std::string own;
  for (const auto& [sample, items] : by_sample) {
    put_value(own, static_cast<std::size_t>(sample));
    put(own, {.items = items});
  }
  for (const std::string& part : world.all_gather(own)) {
    for (std::string_view message = part; !message.empty();) {
      const auto sample = static_cast<Index>(take_count(message));
      by_sample[sample] = take_prediction(message).items;
    }
  }
}

}  // namespace lockstep::tasks
