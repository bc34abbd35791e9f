#include "io/weights/pickle.hpp"

namespace lockstep::io::weights {
namespace {

const Object& or_none(const Object* object) {
  static const Object none;
  return object == nullptr ? none : *object;
}

}  // namespace

const Object& Object::operator[](std::size_t index) const {
  return or_none(index < items.size() ? items[index] : nullptr);
}

const Object& Object::argument(std::size_t index) const {
  return or_none(arguments)[index];
}

const Object& Object::state_or_none() const {
  return or_none(state);
}

std::string_view Object::made_by(std::string_view package) const {
  const Object& callee = or_none(maker);
  return callee.kind == Kind::global && callee.module.starts_with(package) ? callee.text : "";
}

std::vector<std::pair<std::string_view, const Object*>> Object::entries() const {
  std::vector<std::pair<std::string_view, const Object*>> found;
  const auto add = [&](const Object& key, const Object& value) {
    if (key.kind == Kind::text) found.emplace_back(key.text, &value);
  };
  // Python 2 passes an OrderedDict its pairs.
  if (made_by("collections") == "OrderedDict") {
    for (const Object* pair : argument(0).items) add((*pair)[0], (*pair)[1]);
  }
  if (kind == Kind::dict || kind == Kind::instance) {
    for (std::size_t i = 0; i + 1 < items.size(); i += 2) add(*items[i], *items[i + 1]);
  }
  return found;
}

const Object& Object::entry(std::string_view key) const {
  const Object* last = nullptr;
  for (const auto& [name, value] : entries()) {
    if (name == key) last = value;
  }
  return or_none(last);
}

Index Object::as_integer() const {
  if (kind != Kind::integer) damaged("something else stands where a whole number belongs");
  return integer;
}

Shape Object::as_integers() const {
  if (kind != Kind::sequence || items.size() > kMaxDimensions) damaged("a shape is not valid");
  Shape values;
  values.reserve(items.size());
  for (const Object* item : items) values.push_back(item->as_integer());
  return values;
}

std::string Object::as_key() const {
  constexpr std::size_t kLongest = 256;
  if (text.size() > kLongest) damaged("the name of a storage is too long");
  return kind == Kind::text ? std::string(text) : std::to_string(as_integer());
}

}  // namespace lockstep::io::weights
