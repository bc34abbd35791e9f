#include "simgpu/api/cudnn_engines.hpp"

#include <algorithm>

#include "simgpu/core/gpu.hpp"
#include "simgpu/core/report.hpp"

namespace simgpu {
namespace {

enum Kind {
  kDirect,
  kImplicitGemm,
  kTensorCore,
  kSplitByBatch,
  kStreamK,
  kAtomic,
  kCompiled,
  kWinograd,
  kGreedy
};

}  // namespace

std::vector<cudnnBackendNumericalNote_t> Engine::numerics() const {
  if (index == kTensorCore || index == kStreamK) return {CUDNN_NUMERICAL_NOTE_TENSOR_CORE};
  if (index == kAtomic) return {CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC};
  if (index == kWinograd)
    return {CUDNN_NUMERICAL_NOTE_WINOGRAD, CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4};
  return {};
}

std::vector<cudnnBackendBehaviorNote_t> Engine::behaviour() const {
  if (index == kCompiled) return {CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION};
  return {};
}

bool Engine::has_knob() const {
  return index == kTensorCore;
}

bool Engine::supports(const Convolution& c) const {
  if (c.x.format != c.y.format || (c.x.format == Format::bf16 && gpu().capability < 80))
    return false;
  // No real engine makes an fp32 weight gradient of bf16. Here one makes it of fp16.
  if (c.w.format != c.x.format) {
    return c.pass == Pass::weight_gradient && c.x.format == Format::f16 &&
           c.w.format == Format::f32 && index == kImplicitGemm;
  }
  if (index == kWinograd)
    return c.w.height == 3 && c.w.width == 3 && c.stride == std::array<Index, 2>{1, 1};
  if (index != kTensorCore && index != kStreamK) return true;
  return std::ranges::all_of(std::array{c.x, c.w, c.y}, [](const Tensor& tensor) {
    return tensor.alignment % 16 == 0 && tensor.channels * size_of(tensor.format) % 16 == 0;
  });
}

std::size_t Engine::workspace(const Convolution& c) const {
  if (index == kGreedy) return std::size_t{1} << 30U;
  if (index == kSplitByBatch) return 8 * c.result().size();
  return index == kDirect ? 0 : 4 * c.rows() + 4;
}

ConvolutionOrder Engine::order(const Convolution& c) const {
  const bool tf32 = c.x.format == Format::f32;
  switch (index) {
    case kDirect:
      return {.taps_inside = true};
    case kTensorCore:
      return {{.piece = 16 << tile_k, .tf32 = tf32}};
    case kSplitByBatch:
      return {{.piece = 1 + c.depth() / (2 + Index(scramble({c.x.count}) % 3))}};
    case kStreamK:
      return {{.piece = 16, .tail = (c.rows() - 1) / 32 * 32, .tf32 = tf32}};
    case kAtomic:
      return {{.piece = 1 + Index(dice()() % c.depth())}};
    case kWinograd:
      return {{.piece = 4, .tf32 = true}, true};
    default:
      return {};
  }
}

std::vector<Engine> ranked_engines(const Convolution& c, bool fallback) {
  if (planted("no-engines") || (planted("no-heuristics") && !fallback)) return {};
  std::vector<Engine> engines;
  for (Index index = 0; index < (fallback ? Index{kTensorCore} : kEngines); ++index) {
    for (Engine engine{index}; engine.tile_k <= engine.has_knob(); ++engine.tile_k) {
      if (engine.supports(c) || (index == kStreamK && c.w.format == c.x.format))
        engines.push_back(engine);
    }
  }
  std::ranges::sort(engines, {}, [&](const Engine& engine) {
    return scramble({c.x.size(), c.w.size(), Index(c.pass), engine.index, engine.tile_k});
  });
  return engines;
}

}  // namespace simgpu
