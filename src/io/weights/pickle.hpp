#pragma once

#include <cstddef>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/base/shape.hpp"

#include "io/weights/cursor.hpp"

namespace lockstep::io::weights {

inline constexpr std::size_t kMaxDimensions = 32;

/// What a pickle says of a Python object. Where Python would import or call something, this only
/// records the request. Objects may refer to each other in circles.
struct Object {
  enum class Kind {
    none,
    /// Also a bool.
    integer,
    /// A float, or an integer beyond 64 bits.
    other_number,
    /// A str, as UTF-8, or bytes.
    text,
    /// The name of a class or function.
    global,
    /// A tuple, list or set.
    sequence,
    dict,
    /// What calling `maker` with `arguments` would give.
    instance,
    /// Stored outside the pickle, under the id in `arguments`.
    persistent
  };

  Kind kind = Kind::none;
  Index integer = 0;
  std::string_view text;
  std::string_view module;
  /// Keys and values by turns, in a dict and in an instance that is filled like one.
  std::vector<const Object*> items;
  const Object* maker = nullptr;
  const Object* arguments = nullptr;
  const Object* state = nullptr;

  // Accessors that give None for what is not there, so that they can be chained.
  const Object& operator[](std::size_t index) const;
  const Object& argument(std::size_t index) const;
  const Object& state_or_none() const;

  /// The name of an instance's maker, if its module's name starts with `package`; else empty.
  std::string_view made_by(std::string_view package) const;

  /// The entries of a dict or an OrderedDict whose keys are text.
  std::vector<std::pair<std::string_view, const Object*>> entries() const;
  const Object& entry(std::string_view key) const;

  // Conversions, which call the file damaged if the object is something else.
  Index as_integer() const;
  Shape as_integers() const;
  /// Text or an integer, as text.
  std::string as_key() const;
};

/// Reads pickles of protocols 2 to 5, and owns their objects. These refer to the bytes read.
class Unpickler {
 public:
  /// The pickle at `cursor`, which moves past it.
  const Object& load(Cursor& cursor);

  /// The objects of all pickles loaded so far.
  const std::deque<Object>& objects() const { return objects_; }

 private:
  std::deque<Object> objects_;
  std::size_t instructions_ = 0;
};

}  // namespace lockstep::io::weights
