#pragma once

#include <cstddef>
#include <limits>
#include <string>
#include <utility>
#include <vector>

namespace lockstep::config {

enum class Type { integer, number, flag, text };

/// In place of a default: the recipe must give the key.
inline constexpr const char* kRequired = "";
/// In place of a default: the key may stay without a value.
inline constexpr const char* kOptional = "null";

/// Whether a key changes what trained weights compute without changing the shape of any, so that
/// loading cannot notice a wrong value. Exported weights record such keys.
enum class Binding {
  none,
  /// Evaluation needs the value that the weights were trained with. Fine-tuning may choose another.
  adaptable,
  /// Evaluation and fine-tuning of a whole model both need the value that the weights were trained
  /// with, since nothing is gained by another.
  strict,
};

/// One key of a recipe. A part declares the keys that it reads, with the functions below:
///
///     config::number("loss.smoothing", "0.1", "Label smoothing.").between(0, 1)
///     config::integers("image.size", "[256, 128]", "Height and width.").of_length(2).at_least(1)
struct Key {
  /// A dotted path, such as "loss.smoothing".
  std::string name;
  Type type = Type::text;
  /// The default as YAML text, kRequired or kOptional.
  std::string fallback;
  /// One sentence.
  std::string help;

  bool list = false;
  /// The number of items that a list must have; 0 for any.
  std::size_t length = 0;
  /// All the values of a text key; the words that a numeric key takes besides numbers.
  std::vector<std::string> choices;
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
  /// Whether the bound itself is refused.
  bool low_open = false;
  bool high_open = false;
  /// A key that says the same in another way: a recipe gives one of the two, and overriding one
  /// drops the other.
  std::string rival;
  Binding binding = Binding::none;

  Key at_least(double bound) &&;
  Key above(double bound) &&;
  Key at_most(double bound) &&;
  Key below(double bound) &&;
  /// Inclusive.
  Key between(double least, double most) &&;
  Key one_of(std::vector<std::string> words) &&;
  Key of_length(std::size_t count) &&;
  Key instead_of(std::string other) &&;
  Key binds_weights(Binding how = Binding::adaptable) &&;
};

Key integer(std::string name, std::string fallback, std::string help);
Key number(std::string name, std::string fallback, std::string help);
Key flag(std::string name, std::string fallback, std::string help);
Key text(std::string name, std::string fallback, std::string help);
Key integers(std::string name, std::string fallback, std::string help);
Key numbers(std::string name, std::string fallback, std::string help);
Key texts(std::string name, std::string fallback, std::string help);

/// What the key takes, in words: "a whole number, at least 1".
std::string expectation(const Key& key);

struct Conditions;
struct Dependence;
/// Gives the conditions under which an owner's keys have an effect; see dependence.hpp.
using Dependences = std::vector<Dependence> (*)(const Conditions& when);

/// `task`, `seed` and `batch`, which several parts read.
std::vector<Key> shared_keys();

}  // namespace lockstep::config
