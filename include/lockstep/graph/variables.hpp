#pragma once

#include <map>
#include <string>
#include <vector>

#include "lockstep/base/shape.hpp"

namespace lockstep::graph {

/// Variables start at multiples of this many elements, so no block is shared by two of them.
inline constexpr Index kVariableBlock = 128;

/// What four dimensions mean. With any other number of them, it makes no difference.
enum class Layout {
  /// An NHWC image or an OHWI filter, which checkpoints and ONNX hold with its channels second.
  channels_last,
  /// Dimensions that keep their order everywhere, such as [N, heads, T, C].
  plain,
};

enum class Role {
  weight,
  bias,
  norm_scale,
  norm_shift,
  /// A learned token or position, which does not decay.
  token,
  /// Part of the model but not trained, such as a running mean.
  buffer,
  /// The optimiser's own state, such as the loss scale.
  optimizer,
};

struct Init {
  enum class Kind { constant, normal, uniform };
  Kind kind = Kind::constant;
  double scale = 0;
  /// Added to the values, over and over from the first.
  std::vector<float> pattern;

  static Init constant(double value) { return {Kind::constant, value}; }
  static Init normal(double deviation) { return {Kind::normal, deviation}; }
  /// Between -bound and bound.
  static Init uniform(double bound) { return {Kind::uniform, bound}; }
};

/// A named fp32 tensor that lasts from step to step.
struct Variable {
  std::string name;
  Shape shape;
  Role role = Role::weight;
  Init init;
  /// In its bank, in elements. Set by Variables::declare.
  Index offset = 0;
  /// The layers of a backbone from this variable's up to the heads, for layer-wise rates.
  Index depth = 0;
  Layout layout = Layout::channels_last;

  bool is_filter() const { return shape.size() == 4 && layout == Layout::channels_last; }
  bool is_parameter() const { return role != Role::buffer && role != Role::optimizer; }
  Range span() const { return {offset, offset + element_count(shape)}; }
};

/// One allocation on the device.
struct Bank {
  std::string name;
  DType dtype = DType::f32;
  /// Copies of the layout.
  Index planes = 1;
  /// Whether a checkpoint holds it, as optimizer/<name>/<parameter>.
  bool saved = false;
};

/// The variables that a model's graphs share. Parameters lie end to end in one bank, and their
/// gradients and optimiser state in companion banks of the same layout, so that an update is one
/// launch and a gradient bucket is a plain range.
class Variables {
 public:
  static constexpr int kParameters = 0;
  static constexpr int kOthers = 1;

  explicit Variables(DType activation_dtype = DType::f32);

  DType activation_dtype() const { return activation_dtype_; }

  /// The index of the variable; declaring a name again gives the first one's.
  int declare(Variable variable);
  const std::vector<Variable>& all() const { return variables_; }
  static int bank_of(const Variable& variable) {
    return variable.is_parameter() ? kParameters : kOthers;
  }

  /// Variables whose names start with `prefix` get the initial values of those with `like` there.
  void start_alike(const std::string& prefix, const std::string& like) { alike_[prefix] = like; }
  /// The name for which a variable's initial values are drawn.
  std::string drawn_as(const std::string& name) const;

  /// The index of a bank with the parameters' layout; declaring a name again gives the first one's.
  int companion(const Bank& bank);
  const std::vector<Bank>& banks() const { return banks_; }
  /// The bank of the parameters in the activation type: kParameters itself for fp32.
  int rounded_parameters() const { return rounded_; }

  /// Ends the declaration of parameters, and pads their layout to a multiple of `blocks`.
  void close_parameters(Index blocks);
  /// Elements in one plane of the bank.
  Index plane_size(int bank) const { return bank == kOthers ? others_size_ : parameters_size_; }
  std::size_t bytes(int bank) const;
  /// The size of all banks together.
  std::size_t bytes() const;

 private:
  DType activation_dtype_;
  std::vector<Variable> variables_;
  std::map<std::string, int> by_name_;
  std::map<std::string, std::string> alike_;
  std::vector<Bank> banks_;
  int rounded_ = kParameters;
  Index parameters_size_ = 0;
  Index others_size_ = 0;
  bool closed_ = false;
};

}  // namespace lockstep::graph
