#include <algorithm>
#include <array>
#include <set>

#include <fmt/ranges.h>

#include "io/weights/arrays.hpp"

namespace lockstep::io::weights {
namespace {

constexpr int kMaxWrappers = 4;
constexpr int kMaxModuleDepth = 64;
constexpr std::size_t kMaxNameBytes = 1024;
/// Objects may be shared, so a walk can be far longer than its pickle.
constexpr std::size_t kMaxVisits = 2'000'000;

/// Where training scripts keep the model in a checkpoint. The first that is there counts.
constexpr std::array<std::string_view, 9> kModelKeys{"state_dict",  "model",   "model_state_dict",
                                                     "model_state", "net",     "network",
                                                     "module",      "weights", "params"};

class Finder {
 public:
  explicit Finder(Arrays& arrays) : arrays_(&arrays) {}

  /// The state dict or module in `object`; null if there is none.
  const Object* locate(const Object& object, int depth) {
    if (is_module(object)) return &object;
    const auto all = entries(object);
    if (depth > kMaxWrappers) return nullptr;
    for (const std::string_view key : kModelKeys) {
      const auto entry = std::ranges::find(all, key, &Entry::first);
      const Object* model = entry == all.end() ? nullptr : locate(*entry->second, depth + 1);
      if (model != nullptr) return model;
    }
    if (std::ranges::any_of(all, [&](const Entry& e) { return arrays_->is_array(*e.second); })) {
      return &object;
    }
    return only_candidate(all, depth);
  }

  NamedTensors collect(const Object& model) && {
    if (is_module(model)) {
      add_module(model, "", 0);
    } else {
      add_entries(model, "", {});
    }
    return std::move(tensors_);
  }

 private:
  using Entry = std::pair<std::string_view, const Object*>;

  void visit(const Object& object) {
    visits_ += 1 + object.items.size() + object.argument(0).items.size();
    if (visits_ > kMaxVisits) damaged("its objects refer to each other without end");
  }

  std::vector<Entry> entries(const Object& object) {
    visit(object);
    return object.entries();
  }

  bool is_module(const Object& object) {
    visit(object.state_or_none());
    return object.state_or_none().entry("_modules").kind != Object::Kind::none;
  }

  const Object* only_candidate(const std::vector<Entry>& all, int depth) {
    const Object* found = nullptr;
    std::vector<std::string> names;
    for (const auto& [name, value] : all) {
      const Object* model = name.starts_with("optim") ? nullptr : locate(*value, depth + 1);
      if (model == nullptr) continue;
      found = model;
      names.push_back(shown(name));
      if (names.size() > 1) {
        throw BadInput("it holds several models, such as {}. Save the one that you want by itself",
                       fmt::join(names, " and "));
      }
    }
    return found;
  }

  static std::string joined(const std::string& prefix, std::string_view name) {
    if (prefix.size() + name.size() > kMaxNameBytes) damaged("a tensor's name is too long");
    return prefix + std::string(name);
  }

  void add_entries(const Object& dict, const std::string& prefix,
                   const std::set<std::string_view>& left_out) {
    for (const auto& [key, value] : entries(dict)) {
      if (!arrays_->is_array(*value) || left_out.contains(key)) continue;
      const std::string name = joined(prefix, key);
      if (tensors_.size() == kMaxTensors) throw BadInput("it holds over {} tensors", kMaxTensors);
      tensors_[name] = arrays_->read(*value, name);
    }
  }

  /// As nn.Module.state_dict does.
  void add_module(const Object& module, const std::string& prefix, int depth) {
    if (depth > kMaxModuleDepth) damaged("its modules contain each other");
    const Object& attributes = module.state_or_none();
    visit(attributes);
    // Protocol 2 has no sets, and writes set([...]).
    const Object& transient = attributes.entry("_non_persistent_buffers_set");
    visit(transient);
    std::set<std::string_view> left_out;
    for (const Object* set : {&transient, &transient.argument(0)}) {
      for (const Object* name : set->items) left_out.insert(name->text);
    }
    add_entries(attributes.entry("_parameters"), prefix, {});
    add_entries(attributes.entry("_buffers"), prefix, left_out);
    for (const auto& [name, child] : entries(attributes.entry("_modules"))) {
      add_module(*child, joined(prefix, name) + '.', depth + 1);
    }
  }

  static constexpr std::size_t kMaxTensors = 100'000;

  Arrays* arrays_;
  NamedTensors tensors_;
  std::size_t visits_ = 0;
};

}  // namespace

NamedTensors find_model(const Object& saved, Arrays& arrays) {
  Finder finder(arrays);
  const Object* model = finder.locate(saved, 0);
  if (model == nullptr) {
    throw BadInput("it holds no named tensors. Save the model's state_dict()");
  }
  if (!model->made_by("ultralytics.").empty()) {
    throw BadInput(
        "it is a model of Ultralytics, whose networks Lockstep does not have. Your data works as "
        "it is, so train one of the recipes, such as detect/rfdetr-nano, without this file");
  }
  return std::move(finder).collect(*model);
}

}  // namespace lockstep::io::weights
