#include "lockstep/config/translator.hpp"

#include <algorithm>
#include <cmath>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/config/faults.hpp"
#include "lockstep/config/recipe.hpp"
#include "lockstep/config/values.hpp"

namespace lockstep::config {
namespace {

std::string below(const std::string& path, const Node& parent, std::size_t index) {
  const std::string name = parent.is_list() ? std::to_string(index) : parent.children[index].key;
  return path.empty() ? name : path + '.' + name;
}

/// False if there is a map or a null among them.
bool flatten(const Node& node, std::vector<std::string>& items) {
  if (node.is_scalar()) items.push_back(node.text);
  return node.is_scalar() ||
         (node.is_list() && std::ranges::all_of(node.children, [&](const Node& item) {
            return flatten(item, items);
          }));
}

Value value_at(const std::string& path, const Node& node) {
  Value value{.list = node.is_list()};
  if (!flatten(node, value.items)) {
    throw BadInput("{}: {} is {}, but must be a number, a word or a list of them.", node.origin,
                   path, node.spelling());
  }
  return value;
}

bool same_item(const std::string& a, const std::string& b) {
  if (to_number(a)) return to_number(a) == to_number(b);
  return to_flag(a) ? to_flag(a) == to_flag(b) : lower_case(a) == lower_case(b);
}

template <class T>
std::vector<T> each(const std::vector<std::string>& items,
                    std::optional<T> (*convert)(std::string_view)) {
  std::vector<T> values;
  values.reserve(items.size());
  for (const std::string& item : items) values.push_back(convert(item).value_or(0));
  return values;
}

std::string alternatives(const std::vector<std::string>& words) {
  return fmt::format("Lockstep takes {}{}.", words.size() > 1 ? "one of " : "only ",
                     join(words, ", "));
}

}  // namespace

ConfigTranslator::ConfigTranslator(Node document, std::string source,
                                   const std::vector<Assignment>& overrides)
    : document_(std::move(document)), source_(std::move(source)) {
  for (const Assignment& assignment : overrides) {
    Node value = assignment.value();
    Node* earlier = document_.find(assignment.key);
    if (earlier != nullptr && earlier->is_map() && value.is_map()) {
      value.tag = earlier->tag;
      earlier->merge(std::move(value));
    } else {
      document_.set(assignment.key, std::move(value));
    }
  }
}

bool ConfigTranslator::has(const std::string& path) const {
  const Node* node = document_.find(path);
  return node != nullptr && !node->is_null();
}

std::vector<std::string> ConfigTranslator::children(const std::string& path) const {
  const Node* node = path.empty() ? &document_ : document_.find(path);
  std::vector<std::string> paths;
  for (std::size_t i = 0; node != nullptr && i < node->children.size(); ++i) {
    paths.push_back(below(path, *node, i));
  }
  return paths;
}

std::string ConfigTranslator::origin(const std::string& path) const {
  if (path.empty()) return source_;
  const Node* node = document_.find(path);
  if (node == nullptr) return fmt::format("{} (the default of {})", source_, path);
  return fmt::format("{} ({})", node->origin, path);
}

const Node* ConfigTranslator::take(const std::string& path) {
  accounted_.insert(path);
  return has(path) ? document_.find(path) : nullptr;
}

std::optional<std::vector<std::string>> ConfigTranslator::read(const Key& key) {
  const Node* node = take(key.name);
  if (node == nullptr) return std::nullopt;
  return checked(key, {key.name, value_at(key.name, *node), node->origin}).items;
}

std::string ConfigTranslator::text(const std::string& path, const std::string& fallback) {
  const auto items = read(config::text(path, kRequired, ""));
  return items ? items->front() : fallback;
}

double ConfigTranslator::number(const std::string& path, double fallback) {
  const auto items = read(config::number(path, kRequired, ""));
  return items ? each(*items, to_number).front() : fallback;
}

Index ConfigTranslator::integer(const std::string& path, Index fallback) {
  // Small enough that an importer may multiply two.
  constexpr double kLargest = 2e9;
  const auto items = read(config::integer(path, kRequired, ""));
  if (!items) return fallback;
  const Index value = each(*items, to_integer).front();
  if (std::abs(static_cast<double>(value)) > kLargest) refuse(path, "It is too large.");
  return value;
}

bool ConfigTranslator::flag(const std::string& path, bool fallback) {
  const Node* node = take(path);
  if (node != nullptr && (node->text == "0" || node->text == "1")) return node->text == "1";
  const auto items = read(config::flag(path, kRequired, ""));
  return items ? items->front() == "true" : fallback;
}

std::vector<std::string> ConfigTranslator::texts(const std::string& path,
                                                 std::vector<std::string> fallback) {
  return read(config::texts(path, kRequired, "")).value_or(std::move(fallback));
}

std::vector<double> ConfigTranslator::numbers(const std::string& path,
                                              std::vector<double> fallback) {
  const auto items = read(config::numbers(path, kRequired, ""));
  return items ? each(*items, to_number) : std::move(fallback);
}

std::vector<Index> ConfigTranslator::integers(const std::string& path,
                                              std::vector<Index> fallback) {
  const auto items = read(config::integers(path, kRequired, ""));
  return items ? each(*items, to_integer) : std::move(fallback);
}

std::string ConfigTranslator::choice(
    const std::string& path, const std::string& fallback,
    const std::vector<std::pair<std::string, std::string>>& meanings) {
  const std::string given = text(path, fallback);
  std::vector<std::string> words;
  for (const auto& [word, meaning] : meanings) {
    if (lower_case(word) == lower_case(given)) return meaning;
    words.push_back(word);
  }
  throw BadInput("{}: {} is not supported. {}", origin(path), given, alternatives(words));
}

void ConfigTranslator::no_effect(const std::string& path, const std::string& reason) {
  accounted_.insert(path);
  if (document_.find(path) == nullptr) return;
  auto group = std::ranges::find_if(without_effect_,
                                    [&](const auto& entry) { return entry.first == reason; });
  if (group == without_effect_.end()) group = without_effect_.insert(group, {reason, {}});
  if (std::ranges::count(group->second, path) == 0) group->second.push_back(path);
}

void ConfigTranslator::refuse(const std::string& path, const std::string& remedy) const {
  const Node* node = document_.find(path);
  throw BadInput("{}: {} is not supported. {}", origin(path),
                 node == nullptr ? "this" : node->spelling(), remedy);
}

void ConfigTranslator::require(const std::string& path, const std::vector<std::string>& supported,
                               const std::string& remedy) {
  const Node* node = take(path);
  if (node == nullptr) return;
  std::vector<std::string> given;
  const bool flat = flatten(*node, given);
  for (const std::string& text : supported) {
    std::vector<std::string> items;
    flatten(Assignment{path, text}.value(), items);
    if (flat && std::ranges::equal(given, items, same_item)) return;
  }
  refuse(path, remedy.empty() ? alternatives(supported) : remedy);
}

void ConfigTranslator::set(const std::string& key, Value value, const std::string& from) {
  std::erase_if(settings_, [&](const Setting& setting) { return setting.key == key; });
  settings_.push_back({key, std::move(value), origin(from)});
}

void ConfigTranslator::copy(const std::string& path, const std::string& key,
                            const std::string& fallback) {
  if (const Node* node = take(path)) {
    set(key, value_at(path, *node), path);
  } else if (!fallback.empty()) {
    set(key, parse_override(key + '=' + fallback).value, path);
  }
}

std::string ConfigTranslator::spell(double value) {
  return fmt::format("{}", value);
}

void ConfigTranslator::check(const Node& node, const std::string& path,
                             const std::vector<std::string>& our_keys) const {
  if (accounted_.contains(path)) return;
  const auto next = accounted_.lower_bound(path + '.');
  const bool section = path.empty() || (next != accounted_.end() && next->starts_with(path + '.'));
  const bool plain_list = node.is_list() && !node.children.empty() && node.children[0].is_scalar();
  if (section && (node.is_scalar() || (plain_list && !accounted_.contains(path + ".0")))) {
    throw BadInput("{}: {} is a section, and cannot be {}.", node.origin, path, node.spelling());
  }
  if (section || (!node.children.empty() && !plain_list)) {
    Faults faults;
    for (std::size_t i = 0; i < node.children.size(); ++i) {
      faults.attempt([&] { check(node.children[i], below(path, node, i), our_keys); });
    }
    return faults.throw_if_any();
  }
  std::vector<std::string> names(accounted_.begin(), accounted_.end());
  if (node.origin == "--set") names.insert(names.end(), our_keys.begin(), our_keys.end());
  const std::string guess = intended_key(path, names);
  throw BadInput("{}: unknown key '{}'. {}", node.origin, path,
                 guess.empty()
                     ? "Lockstep does not know what it does; remove it if it can be spared."
                     : "Did you mean " + guess + "?");
}

ConfigTranslator::Result ConfigTranslator::close(const std::vector<std::string>& our_keys) const {
  check(document_, "", our_keys);
  Result result{settings_, notes_};
  for (const auto& [reason, paths] : without_effect_) {
    result.notes.push_back(fmt::format("{} {} no effect: {}.", join(paths, ", "),
                                       paths.size() == 1 ? "has" : "have", reason));
  }
  return result;
}

}  // namespace lockstep::config
