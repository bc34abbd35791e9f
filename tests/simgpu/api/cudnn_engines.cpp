#include "simgpu/api/cudnn_engines.hpp"

#include <algorithm>

#include "simgpu/core/gpu.hpp"
#include "simgpu/core/report.hpp"

namespace simgpu {

std::vector<cudnnBackendNumericalNote_t> Engine::numerics() const {
  if (kind() == Kind::tensor_core || kind() == Kind::stream_k)
    return {CUDNN_NUMERICAL_NOTE_TENSOR_CORE};
  if (kind() == Kind::atomic) return {CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC};
  if (kind() == Kind::winograd)
    return {CUDNN_NUMERICAL_NOTE_WINOGRAD, CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4};
  return {};
}

std::vector<cudnnBackendBehaviorNote_t> Engine::behaviour() const {
  if (kind() == Kind::compiled) return {CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION};
  return {};
}

bool Engine::has_knob() const {
  return kind() == Kind::tensor_core;
}

bool Engine::supports(const Convolution& c) const {
  if (c.x.format != c.y.format || (c.x.format == Format::bf16 && gpu().capability < 80))
    return false;
  // No real engine makes an fp32 weight gradient of bf16. Here one makes it of fp16.
  if (c.w.format != c.x.format) {
    return c.pass == Pass::weight_gradient && c.x.format == Format::f16 &&
           c.w.format == Format::f32 && kind() == Kind::implicit_gemm;
  }
  if (kind() == Kind::winograd)
    return c.w.height == 3 && c.w.width == 3 && c.stride == std::array<Index, 2>{1, 1};
  if (kind() != Kind::tensor_core && kind() != Kind::stream_k) return true;
  return std::ranges::all_of(std::array{c.x, c.w, c.y}, [](const Tensor& tensor) {
    return tensor.alignment % 16 == 0 && tensor.channels * size_of(tensor.format) % 16 == 0;
  });
}

std::size_t Engine::workspace(const Convolution& c) const {
  if (kind() == Kind::greedy) return std::size_t{1} << 30U;
  if (kind() == Kind::split_by_batch) return 8 * c.result().size();
  return kind() == Kind::direct ? 0 : 4 * c.rows() + 4;
}

ConvolutionOrder Engine::order(const Convolution& c) const {
  const bool tf32 = c.x.format == Format::f32;
  switch (kind()) {
    case Kind::direct:
      return {.taps_inside = true};
    case Kind::tensor_core:
      return {{.piece = 16 << tile_k, .tf32 = tf32}};
    case Kind::split_by_batch:
      return {{.piece = 1 + c.depth() / (2 + static_cast<Index>(scramble({c.x.count}) % 3))}};
    case Kind::stream_k:
      return {{.piece = 16, .tail = (c.rows() - 1) / 32 * 32, .tf32 = tf32}};
    case Kind::atomic:
      return {{.piece = 1 + static_cast<Index>(dice()() % c.depth())}};
    case Kind::winograd:
      return {{.piece = 4, .tf32 = true}, true};
    default:
      return {};
  }
}

std::vector<Engine> ranked_engines(const Convolution& c, bool fallback) {
  if (planted("no-engines") || (planted("no-heuristics") && !fallback)) return {};
  std::vector<Engine> engines;
  // The fallbacks are the engines before the first with tensor cores.
  const Index offered = fallback ? static_cast<Index>(Engine::Kind::tensor_core) : kEngines;
  for (Index index = 0; index < offered; ++index) {
    Engine engine{index};
    const Index tiles = engine.has_knob() ? 2 : 1;
    for (; engine.tile_k < tiles; ++engine.tile_k) {
      if (engine.supports(c) ||
          (engine.kind() == Engine::Kind::stream_k && c.w.format == c.x.format))
        engines.push_back(engine);
    }
  }
  std::ranges::sort(engines, {}, [&](const Engine& engine) {
    return scramble(
        {c.x.size(), c.w.size(), static_cast<Index>(c.pass), engine.index, engine.tile_k});
  });
  return engines;
}

}  // namespace simgpu
