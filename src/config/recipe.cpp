#include "lockstep/config/recipe.hpp"

#include <algorithm>
#include <set>

#include "lockstep/base/error.hpp"
#include "lockstep/base/secrets.hpp"
#include "lockstep/config/faults.hpp"
#include "lockstep/config/values.hpp"

namespace lockstep::config {
namespace {

constexpr const char* kDefault = "default";

Value default_of(const Key& key) {
  if (key.fallback == kRequired) return {};
  Setting setting = parse_override(key.name + '=' + key.fallback);
  setting.origin = kDefault;
  return checked(key, setting);
}

template <class T>
T declared_as(const std::optional<T>& value, std::string_view name) {
  if (!value) throw Failure("recipe key {} holds a word, not a number", name);
  return *value;
}

/// Keys that say the same name one another in a ring.
template <class Entry, class Entries>
std::vector<Entry*> rivals_of(const Entry& entry, Entries& entries) {
  std::vector<Entry*> rivals;
  auto next = entries.find(entry.key.rival);
  while (next != entries.end() && &next->second != &entry && rivals.size() < entries.size()) {
    rivals.push_back(&next->second);
    next = entries.find(next->second.key.rival);
  }
  return rivals;
}

}  // namespace

Recipe::Recipe(const std::vector<Key>& keys, const Settings& settings, const Settings& overrides) {
  for (const Key& key : keys) {
    if (!entries_.emplace(key.name, Entry{key, default_of(key), kDefault}).second) {
      throw Failure("recipe key {} is declared twice", key.name);
    }
  }
  const auto take = [&](const Setting& setting) {
    Entry* target = entry_for(setting);
    if (target == nullptr) return;
    if (target->origin != kDefault) {
      throw BadInput("{}: {} is given again, after {}. Keep one of the two.", setting.origin,
                     setting.key, target->origin);
    }
    for (const Entry* rival : rivals_of(*target, entries_)) {
      if (rival->value.is_null() || rival->origin == kDefault || setting.value.is_null()) continue;
      throw BadInput("{}: {} and {} ({}) say the same thing. Keep one of the two.", setting.origin,
                     setting.key, rival->key.name, rival->origin);
    }
    assign(*target, setting);
  };
  Faults faults;
  for (const Setting& setting : settings) faults.attempt([&] { take(setting); });
  for (const Setting& setting : overrides) faults.attempt([&] { set(setting); });
  faults.throw_if_any();
  for (const Key& key : keys) {
    if (key.fallback == kRequired && !has(key.name)) {
      throw BadInput("The recipe lacks {0}. Add a line `{0}: ...` with {1}.", key.name,
                     expectation(key));
    }
  }
}

Recipe Recipe::parse(const std::vector<Key>& keys, const std::string& yaml,
                     const std::vector<std::string>& overrides) {
  Settings parsed;
  for (const std::string& assignment : overrides) parsed.push_back(parse_override(assignment));
  return {keys, parse_yaml(yaml, "recipe"), parsed};
}

void Recipe::set(const Setting& setting) {
  if (Entry* target = entry_for(setting)) assign(*target, setting);
}

/// Null for a section with nothing in it, as when its keys are commented out.
Recipe::Entry* Recipe::entry_for(const Setting& setting) {
  if (const auto found = entries_.find(setting.key); found != entries_.end()) return &found->second;

  std::vector<std::string> names;
  std::vector<std::string> members;
  for (const auto& [name, ignored] : entries_) {
    names.push_back(name);
    if (name.starts_with(setting.key + '.')) members.push_back(name);
  }
  if (!members.empty()) {
    if (setting.value.is_null()) return nullptr;
    throw BadInput("{}: {} is a section and takes no value. Its keys are {}.", setting.origin,
                   setting.key, join(members, ", "));
  }
  const std::string guess = intended_key(setting.key, names);
  // With its meaning, in case it is another feature all the same.
  throw BadInput("{}: unknown key '{}'. {}", setting.origin, setting.key,
                 guess.empty() ? "`lockstep keys` lists them all."
                               : fmt::format("Did you mean {}? {}", guess, key(guess).help));
}

void Recipe::assign(Entry& entry, const Setting& setting) {
  entry.value = checked(entry.key, setting);
  entry.origin = setting.origin;
  if (entry.value.is_null()) return;
  for (Entry* rival : rivals_of(entry, entries_)) rival->value = {};
}

const Recipe::Entry& Recipe::entry(std::string_view name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) throw Failure("recipe key {} is read but not declared", name);
  return found->second;
}

const std::vector<std::string>& Recipe::items(std::string_view name, Type type, bool list) const {
  const Entry& found = entry(name);
  const bool widens =
      type == Type::text || (type == Type::number && found.key.type == Type::integer);
  if ((found.key.type != type && !widens) || found.key.list != list) {
    throw Failure("recipe key {} is not read as {}", name, expectation(found.key));
  }
  if (found.value.is_null()) throw Failure("recipe key {} is read but has no value", name);
  return found.value.items;
}

bool Recipe::has(std::string_view name) const {
  const auto found = entries_.find(name);
  return found != entries_.end() && !found->second.value.is_null();
}

Index Recipe::integer(std::string_view name) const {
  return declared_as(to_integer(items(name, Type::integer, false).front()), name);
}

double Recipe::number(std::string_view name) const {
  return declared_as(to_number(items(name, Type::number, false).front()), name);
}

bool Recipe::flag(std::string_view name) const {
  return items(name, Type::flag, false).front() == "true";
}

const std::string& Recipe::text(std::string_view name) const {
  return items(name, Type::text, false).front();
}

std::vector<Index> Recipe::integers(std::string_view name) const {
  std::vector<Index> values;
  for (const std::string& item : items(name, Type::integer, true)) {
    values.push_back(declared_as(to_integer(item), name));
  }
  return values;
}

std::vector<double> Recipe::numbers(std::string_view name) const {
  std::vector<double> values;
  for (const std::string& item : items(name, Type::number, true)) {
    values.push_back(declared_as(to_number(item), name));
  }
  return values;
}

const std::vector<std::string>& Recipe::texts(std::string_view name) const {
  return items(name, Type::text, true);
}

const std::string& Recipe::origin(std::string_view name) const {
  return entry(name).origin;
}

std::string Recipe::spelling(std::string_view name) const {
  if (!has(name)) return "(not set)";
  Value value = entry(name).value;
  for (std::string& item : value.items) item = without_secrets(item);
  return to_yaml(entry(name).key, value);
}

std::string Recipe::yaml() const {
  std::string top;
  std::string sections;
  std::string section;
  for (const auto& [name, ignored] : entries_) {
    if (!has(name)) continue;
    const std::size_t dot = name.find('.');
    if (dot == std::string::npos) {
      top += fmt::format("{}: {}\n", name, spelling(name));
      continue;
    }
    if (name.substr(0, dot) != section) {
      section = name.substr(0, dot);
      sections += section + ":\n";
    }
    sections += fmt::format("  {}: {}\n", name.substr(dot + 1), spelling(name));
  }
  return top + sections;
}

std::vector<std::string> differing_keys(const Recipe& before, const Recipe& after) {
  std::set<std::string> names;
  for (const Recipe* recipe : {&before, &after}) {
    for (const auto& [name, ignored] : recipe->entries_) names.insert(name);
  }
  std::erase_if(names,
                [&](const auto& name) { return before.spelling(name) == after.spelling(name); });
  return {names.begin(), names.end()};
}

std::vector<std::string> differences(const Recipe& before, const Recipe& after) {
  std::vector<std::string> lines;
  for (const std::string& name : differing_keys(before, after)) {
    lines.push_back(fmt::format("{}: {} -> {}", name, before.spelling(name), after.spelling(name)));
  }
  return lines;
}

}  // namespace lockstep::config
