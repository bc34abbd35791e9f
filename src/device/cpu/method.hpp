#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "lockstep/device/convolution.hpp"

namespace lockstep::device::cpu {

/// One lane's operands, in ConvPass's order, with the weight or its gradient as the method packs
/// it.
struct LaneOperands {
  const float* first = nullptr;
  const float* second = nullptr;
  float* result = nullptr;
  /// Scratch memory of the calling thread alone.
  float* scratch = nullptr;
};

/// A way to compute one pass of one lane in fp32. The work is cut into pieces by the shape alone,
/// and a piece is done by one thread, so the number of threads changes no bit.
class Method {
 public:
  virtual ~Method() = default;

  virtual std::string name() const = 0;
  /// The number of pieces, each of which writes its own part of the result.
  virtual Index pieces() const = 0;
  virtual std::size_t scratch_bytes() const { return 0; }
  virtual void run(Index piece, const LaneOperands& operands) const = 0;

  /// In floats; zero if the weight is used as it is.
  virtual Index packed_weight_size() const { return 0; }
  /// Packs a weight, or unpacks its gradient. That comes after lanes are added, so it may only move
  /// numbers.
  virtual void repack(const Queue& /*queue*/, const float* /*source*/, float* /*target*/) const {}
};

/// For 3x3 kernels: Winograd's F(2x2, 3x3) or, on large maps, F(4x4, 3x3). Null for a shape that
/// does not suit it.
std::unique_ptr<Method> winograd_method(ConvPass pass, const ConvShape& shape);
/// A matrix product for each tap of the kernel. Null for a shape that does not suit it.
std::unique_ptr<Method> product_method(ConvPass pass, const ConvShape& shape);

/// oneDNN's convolution.
std::unique_ptr<Method> direct_method(ConvPass pass, const ConvShape& shape);

}  // namespace lockstep::device::cpu
