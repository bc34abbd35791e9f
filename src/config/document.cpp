#include "lockstep/config/document.hpp"

#include <algorithm>
#include <utility>

#include "lockstep/base/error.hpp"
#include "lockstep/config/values.hpp"
#include "lockstep/io/files.hpp"
#include "lockstep/io/text.hpp"

namespace lockstep::config {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxBaseFiles = 64;

/// For a Node or a const one.
template <class N>
N* child(N& parent, std::string_view name) {
  if (parent.is_list()) {
    const Index index = to_integer(name).value_or(-1);
    const bool inside = index >= 0 && index < std::ssize(parent.children);
    return inside ? &parent.children[static_cast<std::size_t>(index)] : nullptr;
  }
  const auto found = std::ranges::find(parent.children, name, &Node::key);
  return found == parent.children.end() ? nullptr : &*found;
}

template <class N>
N* descendant(N& node, std::string_view path) {
  if (N* whole = child(node, path)) return whole;
  const std::size_t dot = path.find('.');
  N* next = dot == std::string_view::npos ? nullptr : child(node, path.substr(0, dot));
  return next == nullptr ? nullptr : descendant(*next, path.substr(dot + 1));
}

bool same(const Node& a, const Node& b) {
  return a.kind == b.kind && a.text == b.text && a.tag == b.tag && a.key == b.key &&
         std::ranges::equal(a.children, b.children, same);
}

class BaseReader {
 public:
  Node resolve(Node document, const fs::path& file) {
    chain_.push_back(file);
    Node merged{.kind = Node::Kind::map, .origin = document.origin};
    for (const char* key : {"_BASE_", "_READER_"}) {
      const Node* named = document.find(key);
      if (named == nullptr) continue;
      for (const Node& base : named->is_list() ? named->children : std::vector{*named}) {
        if (!base.is_null()) merged.merge(read(base, key, file.parent_path()));
      }
      std::erase_if(document.children, [&](const Node& entry) { return entry.key == key; });
    }
    chain_.pop_back();
    if (document.is_map()) merged.merge(std::move(document));
    return merged;
  }

 private:
  Node read(const Node& base, const char* key, const fs::path& folder) {
    const std::string where = fmt::format("{} ({})", base.origin, key);
    if (!base.is_scalar()) throw BadInput("{}: {} is no file's name.", where, base.spelling());
    const fs::path file = folder / written_path(base.text);
    std::error_code ignored;
    for (const fs::path& earlier : chain_) {
      if (fs::equivalent(earlier, file, ignored)) {
        throw BadInput("{}: {} is built on this file in turn. Break the circle.", where, base.text);
      }
    }
    if (++files_ > kMaxBaseFiles) {
      throw BadInput("{}: a config is built on at most {} files.", where, kMaxBaseFiles);
    }
    // The shorter name is the same file unless a link lies on the way.
    const fs::path normal = file.lexically_normal();
    const fs::path& name = fs::equivalent(normal, file, ignored) ? normal : file;
    std::string text;
    try {
      text = io::read_text(name, kMaxConfigBytes);
    } catch (const BadInput& error) {
      throw BadInput("{}: {}", where, error.what());
    }
    Node document = parse_document(text, name.string());
    if (!document.is_map() && !document.is_null()) {
      throw BadInput("{}: {} is not made of `key: value` lines.", where, name.string());
    }
    return resolve(std::move(document), name);
  }

  std::vector<fs::path> chain_;
  int files_ = 0;
};

}  // namespace

Node Node::scalar(std::string text, std::string origin) {
  return {.kind = Kind::scalar, .text = std::move(text), .origin = std::move(origin)};
}

const Node* Node::find(std::string_view path) const {
  return descendant(*this, path);
}

Node* Node::find(std::string_view path) {
  return descendant(*this, path);
}

void Node::add(Node entry) {
  constexpr std::size_t kMaxKeys = 4096;
  if (children.size() >= kMaxKeys) {
    throw BadInput("{}: a section holds at most {} keys.", entry.origin, kMaxKeys);
  }
  const Node* earlier = child(*this, entry.key);
  if (earlier == nullptr) {
    children.push_back(std::move(entry));
  } else if (!same(*earlier, entry)) {
    throw BadInput("{}: {} is given again, after {}. Keep one of the two.", entry.origin, entry.key,
                   earlier->origin);
  }
}

void Node::set(std::string_view path, Node value) {
  if (std::ranges::count(path, '.') >= kMaxNesting) {
    throw BadInput("{}: keys nest more than {} deep.", value.origin, kMaxNesting);
  }
  Node* target = this;
  for (std::string_view rest = path; !rest.empty();) {
    const std::string_view name =
        child(*target, rest) != nullptr ? rest : rest.substr(0, rest.find('.'));
    rest.remove_prefix(std::min(rest.size(), name.size() + 1));
    if (target->is_null()) target->kind = Kind::map;
    Node* next = child(*target, name);
    if (next == nullptr && !target->is_map()) {
      throw BadInput("{}: {} cannot be set, since {} has no part '{}'.", value.origin, path,
                     target->spelling(), name);
    }
    if (next == nullptr) {
      target->children.push_back({.origin = value.origin, .key = std::string(name)});
      next = &target->children.back();
    }
    target = next;
  }
  value.key = target->key;
  *target = std::move(value);
}

void Node::merge(Node later) {
  // A section whose keys are all commented out changes nothing.
  if (is_map() && later.is_null() && later.tag.empty()) return;
  if (!is_map() || !later.is_map() || later.tag != tag) {
    later.key = key;
    *this = std::move(later);
    return;
  }
  for (Node& entry : later.children) {
    if (Node* earlier = child(*this, entry.key)) {
      earlier->merge(std::move(entry));
    } else {
      children.push_back(std::move(entry));
    }
  }
}

std::string Node::spelling() const {
  constexpr std::size_t kShownBytes = 200;
  std::vector<std::string> parts;
  parts.reserve(children.size());
  for (const Node& part : children) {
    parts.push_back((is_map() ? part.key + ": " : "") + part.spelling());
  }
  std::string words = is_null() ? "null" : text;
  if (is_list()) words = '[' + join(parts, ", ") + ']';
  if (is_map()) words = '{' + join(parts, ", ") + '}';
  if (!tag.empty() && !tag.starts_with("python/")) words = '!' + tag + ' ' + words;
  return words.size() > kShownBytes ? words.substr(0, kShownBytes) + "..." : words;
}

std::size_t Node::count() const {
  std::size_t total = 1;
  for (const Node& part : children) total += part.count();
  return total;
}

Node with_bases(Node document, const fs::path& file) {
  return BaseReader().resolve(std::move(document), file);
}

fs::path written_path(std::string text) {
  std::ranges::replace(text, '\\', '/');
  const auto home = io::environment("HOME");
  return home && text.starts_with("~/") ? *home + text.substr(1) : text;
}

}  // namespace lockstep::config
