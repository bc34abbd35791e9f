#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::config {

/// Gathers what is wrong with a recipe, so that the user can mend it all at once.
class Faults {
 public:
  /// Throws once there are too many to read.
  void add(const std::string& message);
  /// Adds the BadInput that `check` throws, if any.
  void attempt(const std::function<void()>& check);
  /// Throws BadInput, with a line for each fault.
  void throw_if_any() const;

 private:
  std::string lines_;
};

/// The one of `keys` that `name` is a slip for: a letter is wrong, its section is, a word is
/// missing, or it is another trainer's. Empty if it merely resembles some, since those would be
/// other features.
std::string intended_key(std::string_view name, const std::vector<std::string>& keys);

}  // namespace lockstep::config
