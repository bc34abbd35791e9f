#include "lockstep/nn/selection.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include <fmt/ranges.h>

#include "lockstep/base/error.hpp"
#include "lockstep/config/recipe.hpp"

namespace lockstep::nn {
namespace {

std::string place_of(const config::Recipe& recipe, const std::string& key) {
  return fmt::format("{}: {}", recipe.origin(key), key);
}

void require_used(const std::vector<std::string>& prefixes, const graph::Variables& variables,
                  const std::string& where) {
  for (const std::string& prefix : prefixes) {
    const auto has_prefix = [&](const graph::Variable& v) { return v.name.starts_with(prefix); };
    if (std::ranges::any_of(variables.all(), has_prefix)) continue;
    // Within the prefix's first module, if the model has that.
    std::string outer = prefix.substr(0, prefix.find('.') + 1);
    const auto within = [&](const graph::Variable& v) { return v.name.starts_with(outer); };
    if (std::ranges::none_of(variables.all(), within)) outer.clear();
    std::set<std::string> modules;
    for (const graph::Variable& variable : variables.all()) {
      if (!variable.is_parameter() || !within(variable)) continue;
      modules.insert(variable.name.substr(0, variable.name.find('.', outer.size())));
    }
    throw BadInput("{} names '{}', but no tensor's name starts so. They start with {}.", where,
                   prefix, fmt::join(modules, ", "));
  }
}

}  // namespace

ByPrefix::ByPrefix(const config::Recipe& recipe, const std::string& key)
    : where_(place_of(recipe, key)) {
  for (const std::string& item : recipe.texts(key)) {
    const std::size_t equals = std::min(item.rfind('='), item.size());
    const char* end = item.data() + item.size();
    double value = -1;
    if (equals == item.size() || std::from_chars(&item[equals + 1], end, value).ptr != end ||
        !std::isfinite(value) || value < 0) {
      throw BadInput("{} has '{}', but takes a prefix and a number from 0 up, as in heads.=10",
                     where_, item);
    }
    prefixes_.push_back(item.substr(0, equals));
    values_.push_back(value);
  }
}

std::optional<double> ByPrefix::of(std::string_view name) const {
  std::optional<double> value;
  std::size_t longest = 0;
  for (std::size_t i = 0; i < prefixes_.size(); ++i) {
    if (!name.starts_with(prefixes_[i]) || prefixes_[i].size() < longest) continue;
    longest = prefixes_[i].size();
    value = values_[i];
  }
  return value;
}

void ByPrefix::check(const graph::Variables& variables) const {
  require_used(prefixes_, variables, where_);
}

std::vector<config::Key> Freezing::keys() {
  using config::kOptional;
  return {
      config::texts("freeze.layers", kOptional,
                    "Tensors whose names start so are not trained, and their batch norms use the "
                    "running statistics.")
          .instead_of("freeze.except"),
      config::texts("freeze.except", kOptional,
                    "Freeze all tensors except those whose names start so.")
          .instead_of("freeze.layers"),
      config::integer("freeze.steps", kOptional,
                      "How long layers stay frozen, if not for the whole run.")
          .at_least(0),
  };
}

Freezing::Freezing(const config::Recipe& recipe) : inverted_(recipe.has("freeze.except")) {
  const std::string key = inverted_ ? "freeze.except" : "freeze.layers";
  if (recipe.has("freeze.backbone") && recipe.flag("freeze.backbone")) {
    where_ = place_of(recipe, "freeze.backbone");
    if (recipe.has(key)) throw BadInput("{} and {} exclude each other. Keep one.", where_, key);
    // Only `classify` has the key, and this is its head.
    prefixes_ = {"fc."};
    inverted_ = true;
  } else if (recipe.has(key)) {
    where_ = place_of(recipe, key);
    prefixes_ = recipe.texts(key);
  }
  if (recipe.has("freeze.steps")) steps_ = recipe.integer("freeze.steps");
}

bool Freezing::holds(std::string_view name) const {
  const auto starts = [&](const std::string& prefix) { return name.starts_with(prefix); };
  return std::ranges::any_of(prefixes_, starts) != inverted_;
}

void Freezing::check(const graph::Variables& variables) const {
  require_used(prefixes_, variables, where_);
  const auto trains = [&](const graph::Variable& v) { return v.is_parameter() && !holds(v.name); };
  if (!std::ranges::any_of(variables.all(), trains)) {
    throw BadInput("{} leaves nothing to train.", where_);
  }
}

}  // namespace lockstep::nn
