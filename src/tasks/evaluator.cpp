#include "lockstep/tasks/evaluator.hpp"

#include <algorithm>
#include <cmath>

#include "lockstep/data/loader/loader.hpp"
#include "lockstep/graph/footprint.hpp"
#include "lockstep/graph/passes.hpp"

namespace lockstep::tasks {
namespace {

NamedTensors rows_of(const NamedTensors& batch, Range rows) {
  NamedTensors part;
  for (const auto& [name, tensor] : batch) {
    const Index row_bytes = std::ssize(tensor.bytes) / tensor.shape[0];
    const auto first = tensor.bytes.begin() + rows.begin * row_bytes;
    part[name] = {tensor.dtype, tensor.shape, {first, first + rows.size() * row_bytes}};
    part[name].shape[0] = rows.size();
  }
  return part;
}

/// The plan's `output` for the first `count` samples of a chunk, or a few more.
std::vector<float> run_in_passes(graph::Plan& plan, const NamedTensors& chunk, Index count,
                                 const std::string& output) {
  const Index batch = plan.shape_of(output)[0];
  std::vector<float> rows;
  for (Index first = 0; first < count; first += batch) {
    set_inputs(plan, rows_of(chunk, {first, first + batch}));
    plan.run();
    std::ranges::copy(plan.get(output).to_floats(), std::back_inserter(rows));
  }
  return rows;
}

Index row_width(const graph::Plan& plan, const std::string& output) {
  const Shape& shape = plan.shape_of(output);
  return element_count(shape) / shape[0];
}

}  // namespace

Range Chunks::items(Range chunks) const {
  return {std::min(count, chunks.begin * size), std::min(count, chunks.end * size)};
}

void share_rows(comm::World& world, const Chunks& chunks, Tensor& rows) {
  const std::size_t row_bytes = rows.bytes.size() / chunks.count;
  std::vector<std::size_t> offsets{0};
  for (int rank = 0; rank < world.size(); ++rank) {
    offsets.push_back(chunks.items(chunks.of_rank(rank, world.size())).end * row_bytes);
  }
  world.all_gather(rows.bytes, offsets);
}

void set_inputs(graph::Plan& plan, const NamedTensors& batch) {
  for (const auto& [name, tensor] : batch) {
    if (plan.has_input(name)) plan.set(name, tensor);
  }
}

void set_step(graph::Plan& plan, Index step) {
  Tensor number = Tensor::zeros(DType::i32, {});
  number.as<std::int32_t>()[0] = static_cast<std::int32_t>(step);
  set_inputs(plan, {{"step", std::move(number)}});
}

std::unique_ptr<graph::Plan> Evaluator::plan(Index batch, const Build& build,
                                             graph::Arena* spare) const {
  graph::Graph graph(*model_.variables, {batch, batch}, graph::Phase::evaluation);
  for (const auto& [name, value] : build(graph)) graph.output(name, value);
  fuse(graph);
  // An arena that grew would move under the other plans, and on this rank alone.
  const bool fits = measure(graph, device()).arena_bytes <= model_.arena->bytes();
  graph::Arena* arena = fits ? model_.arena : spare;
  if (arena == nullptr) return nullptr;
  return std::make_unique<graph::Plan>(std::move(graph), *model_.state, *arena, nullptr);
}

void Evaluator::run_chunks(const data::Feed& feed, const Chunks& chunks, Range which,
                           const std::string& output, const Visit& visit) const {
  const Index width = row_width(*model_.predictions, output);
  data::Loader loader(feed, {0, chunks.size}, which, threads_);
  for (Index chunk = which.begin; chunk < which.end; ++chunk) {
    world_->poll();
    const Range samples = chunks.items(chunk);
    const auto rows = run_in_passes(*model_.predictions, loader.next(), samples.size(), output);
    for (Index sample = samples.begin; sample < samples.end; ++sample) {
      const auto row = std::span(rows).subspan((sample - samples.begin) * width, width);
      if (!std::ranges::all_of(row, [](float value) { return std::isfinite(value); })) {
        throw Failure("evaluation: the model's {} for sample {} are not finite", output, sample);
      }
      visit(sample, row);
    }
  }
}

Tensor Evaluator::predict(const data::Feed& feed, Index count, const std::string& output,
                          Index width, const Digest& digest) {
  if (width == 0) width = row_width(*model_.predictions, output);
  Tensor kept = Tensor::zeros(DType::f32, {count, width});
  const Chunks chunks{count, model_.chunk.samples};
  run_chunks(feed, chunks, chunks.of_rank(world_->rank(), world_->size()), output,
             [&](Index sample, std::span<const float> row) {
               digest(sample, row, kept.as<float>().subspan(sample * width, width));
             });
  share_rows(*world_, chunks, kept);
  return kept;
}

void Evaluator::predict_here(const data::Feed& feed, Index count, const std::string& output,
                             const Visit& visit) const {
  const Chunks chunks{count, model_.chunk.samples};
  run_chunks(feed, chunks, chunks.of_rank(0, 1), output, visit);
}

}  // namespace lockstep::tasks
