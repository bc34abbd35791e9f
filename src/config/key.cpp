#include "lockstep/config/key.hpp"

#include <cmath>

#include <fmt/format.h>

#include "lockstep/config/values.hpp"

namespace lockstep::config {
namespace {

Key as_list(Key key) {
  key.list = true;
  return key;
}

std::string noun(const Key& key) {
  switch (key.type) {
    case Type::integer:
      return key.list ? "whole numbers" : "a whole number";
    case Type::number:
      return key.list ? "numbers" : "a number";
    case Type::flag:
      return "true or false";
    case Type::text:
      break;
  }
  if (key.choices.empty()) return key.list ? "texts" : "text";
  return (key.list ? "any of " : "one of ") + join(key.choices, ", ");
}

std::string bounds(const Key& key) {
  const bool has_low = std::isfinite(key.low);
  const bool has_high = std::isfinite(key.high);
  if (has_low && has_high && !key.low_open && !key.high_open) {
    return fmt::format(" from {} to {}", key.low, key.high);
  }
  std::string words;
  if (has_low) words += fmt::format(", {} {}", key.low_open ? "above" : "at least", key.low);
  if (has_high) words += fmt::format(", {} {}", key.high_open ? "below" : "at most", key.high);
  return words;
}

}  // namespace

Key Key::at_least(double bound) && {
  low = bound;
  return std::move(*this);
}

Key Key::above(double bound) && {
  low_open = true;
  return std::move(*this).at_least(bound);
}

Key Key::at_most(double bound) && {
  high = bound;
  return std::move(*this);
}

Key Key::below(double bound) && {
  high_open = true;
  return std::move(*this).at_most(bound);
}

Key Key::between(double least, double most) && {
  return std::move(*this).at_least(least).at_most(most);
}

Key Key::one_of(std::vector<std::string> words) && {
  choices = std::move(words);
  return std::move(*this);
}

Key Key::of_length(std::size_t count) && {
  length = count;
  return std::move(*this);
}

Key Key::instead_of(std::string other) && {
  rival = std::move(other);
  return std::move(*this);
}

Key Key::binds_weights(Binding how) && {
  binding = how;
  return std::move(*this);
}

Key integer(std::string name, std::string fallback, std::string help) {
  return {std::move(name), Type::integer, std::move(fallback), std::move(help)};
}

Key number(std::string name, std::string fallback, std::string help) {
  return {std::move(name), Type::number, std::move(fallback), std::move(help)};
}

Key flag(std::string name, std::string fallback, std::string help) {
  return {std::move(name), Type::flag, std::move(fallback), std::move(help)};
}

Key text(std::string name, std::string fallback, std::string help) {
  return {std::move(name), Type::text, std::move(fallback), std::move(help)};
}

Key integers(std::string name, std::string fallback, std::string help) {
  return as_list(integer(std::move(name), std::move(fallback), std::move(help)));
}

Key numbers(std::string name, std::string fallback, std::string help) {
  return as_list(number(std::move(name), std::move(fallback), std::move(help)));
}

Key texts(std::string name, std::string fallback, std::string help) {
  return as_list(text(std::move(name), std::move(fallback), std::move(help)));
}

std::string expectation(const Key& key) {
  std::string words;
  if (key.list) words = key.length > 0 ? fmt::format("a list of {} ", key.length) : "a list of ";
  words += noun(key) + bounds(key);
  if (key.type != Type::text && !key.choices.empty()) words += ", or " + join(key.choices, " or ");
  return words;
}

std::vector<Key> shared_keys() {
  return {
      text("task", kRequired, "What to train. It decides which other keys there are."),
      integer("seed", "0", "Decides initial weights, sampling and augmentation.").at_least(0),
      integer("batch", "64", "Images in a step, over all ranks.").between(1, 1 << 20),
  };
}

}  // namespace lockstep::config
