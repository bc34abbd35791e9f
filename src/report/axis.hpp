#pragma once

#include <string>
#include <vector>

namespace lockstep::report {

struct Axis {
  double low = 0;
  double high = 1;
  bool logarithmic = false;
  /// Round values from `low` to `high`; at least two, and few enough for a phone.
  std::vector<double> ticks;

  /// 0 at `low` and 1 at `high`.
  double place(double value) const;
};

/// Linear and logarithmic axes widen [low, high] to round values. They take any finite range, even
/// an empty one; that of a logarithmic axis must be positive.
Axis linear_axis(double low, double high);
Axis logarithmic_axis(double low, double high);
/// For steps, ranks and the like: [low, high] as it is, with ticks at whole numbers.
Axis counting_axis(double low, double high);

/// "0.25", "5e-5", "200k", "1.5M".
std::string tick_label(double value);

}  // namespace lockstep::report
