#include "device/cpu/method.hpp"
#include "device/cpu/onednn_call.hpp"

namespace lockstep::device::cpu {
namespace {

/// The fewest samples that still make good use of a weight once it is in the cache. A weight's
/// gradient sums over them, so it takes the lane whole.
ConvShape piece_of(ConvPass pass, const ConvShape& lane) {
  constexpr Index kFewestPixels = 1024;
  ConvShape piece = lane;
  if (pass == ConvPass::weight_gradient) return piece;
  piece.samples =
      std::min(lane.samples, ceil_div(kFewestPixels, lane.out_height() * lane.out_width()));
  while (lane.samples % piece.samples != 0) ++piece.samples;
  return piece;
}

class Direct final : public Method {
 public:
  Direct(ConvPass pass, const ConvShape& lane)
      : pass_(pass),
        piece_(piece_of(pass, lane)),
        pieces_(lane.samples / piece_.samples),
        call_(pass, piece_) {}

  std::string name() const override { return "oneDNN " + call_.name(); }
  Index pieces() const override { return pieces_; }
  std::size_t scratch_bytes() const override { return call_.scratch_bytes(); }

  void run(Index piece, const LaneOperands& operands) const override {
    const bool forward = pass_ == ConvPass::forward;
    const Index input = piece * piece_.input_size();
    const Index output = piece * piece_.output_size();
    call_.run(operands.first + (forward ? input : output), operands.second,
              operands.result + (forward ? output : input), operands.scratch);
  }

  Index packed_weight_size() const override { return call_.packed_weight_size(); }
  void repack(const Queue& /*queue*/, const float* source, float* target) const override {
    call_.repack(source, target);
  }

 private:
  ConvPass pass_;
  ConvShape piece_;
  Index pieces_;
  OneDnnCall call_;
};

}  // namespace

std::unique_ptr<Method> direct_method(ConvPass pass, const ConvShape& shape) {
  return std::make_unique<Direct>(pass, shape);
}

}  // namespace lockstep::device::cpu
