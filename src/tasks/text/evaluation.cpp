// Each image runs at its own size and in a lane of its own, so its map depends on nothing else.
// Batches are dealt to the ranks in turn, which gives each its share of the large images.

#include "tasks/text/evaluation.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/ranges.h>

#include "lockstep/comm/gather.hpp"
#include "lockstep/data/loader/loader.hpp"
#include "lockstep/graph/ops.hpp"
#include "lockstep/tasks/examples.hpp"

#include "tasks/images.hpp"
#include "tasks/text/inputs.hpp"
#include "tasks/text/metric.hpp"

namespace lockstep::tasks::text {
namespace {

constexpr const char* kMap = "probability";

/// The plans for one size. Sizes come in order, so no other plan will be wanted again.
class PlanCache {
 public:
  PlanCache(const Evaluator& evaluator, const Options& options)
      : evaluator_(&evaluator), options_(&options), spare_(evaluator.device()) {}

  /// For `images` at once or, if they do not fit the arena, for one.
  graph::Plan& plan_for(ImageSize size, Index images) {
    if (size.height != size_.height || size.width != size_.width) by_batch_.clear();
    size_ = size;
    const auto build = [&](graph::Graph& graph) { return build_map(graph, size, *options_); };
    const auto [entry, is_new] = by_batch_.try_emplace(images);
    // An odd shape may want a larger workspace than the square that was planned for.
    if (is_new) entry->second = evaluator_->plan(images, build, images == 1 ? &spare_ : nullptr);
    return entry->second ? *entry->second : plan_for(size, 1);
  }

 private:
  const Evaluator* evaluator_;
  const Options* options_;
  graph::Arena spare_;
  ImageSize size_;
  std::map<Index, std::unique_ptr<graph::Plan>> by_batch_;
};

/// The loader's next `count` images, as one input.
NamedTensors next_images(data::Loader& loader, Index count) {
  NamedTensors batch = loader.next();
  for (Index i = 1; i < count; ++i) {
    for (const auto& [name, row] : loader.next()) {
      Tensor& rows = batch.at(name);
      rows.bytes.insert(rows.bytes.end(), row.bytes.begin(), row.bytes.end());
      ++rows.shape[0];
    }
  }
  return batch;
}

/// On one line.
std::string to_json(const data::Annotation& image, const std::vector<PredictedItem>& found) {
  std::vector<std::string> items;
  for (const PredictedItem& item : found) {
    std::vector<std::string> points;
    points.reserve(item.polygon.size());
    for (const auto& [x, y] : item.polygon) points.push_back(fmt::format("[{:.0f}, {:.0f}]", x, y));
    items.push_back(
        fmt::format(R"({{"points": [{}], "score": {}}})", fmt::join(points, ", "), item.score));
  }
  return fmt::format(R"({{"image": {}, "detections": [{}]}})", image.id, fmt::join(items, ", "));
}

/// `found` has every image of "val".
void fill_details(Evaluator& evaluator, const data::Dataset& dataset,
                  const std::map<Index, std::vector<PredictedItem>>& found, double min_score) {
  using enum analysis::Verdict;
  std::vector<std::string> lines;
  std::vector<analysis::Comparison> compared;
  for (const auto& [sample, items] : found) {
    evaluator.world().poll();
    const data::Annotation image = dataset.split("val").annotation(sample);
    lines.push_back(to_json(image, items));
    compared.push_back(compare_words(image, items));
    if (is_example(sample, std::ssize(found))) evaluator.details().examples[sample] = items;
  }
  evaluator.details().files["detections.json"] =
      fmt::format("[\n {}\n]\n", fmt::join(lines, ",\n "));
  analyse(evaluator, dataset, compared, {1, {right, missed, false_alarm, loose, duplicate}},
          {.floor = min_score, .usual = min_score});
}

}  // namespace

std::vector<graph::Output> build_map(graph::Graph& graph, ImageSize size, const Options& options) {
  const Logits logits = dbnet(graph, image_input(graph, size, options), options.network);
  const graph::Value wide = cast(graph, logits.probability, DType::f32);
  return {{kMap, activate(graph, wide, graph::Activation::sigmoid)}};
}

void detect_text(const Evaluator& evaluator, const Images& images,
                 const std::vector<Batch>& batches, const Options& options,
                 const Detected& detected) {
  std::vector<Index> order;
  for (const Batch& batch : batches) {
    order.insert(order.end(), batch.samples.begin(), batch.samples.end());
  }
  const auto feed = evaluation_feed(images, order, options);
  data::Loader loader(*feed, {0, 1}, {0, std::ssize(order)}, evaluator.threads());
  PlanCache plans(evaluator, options);
  for (const auto& [size, samples] : batches) {
    const Index pixels = size.height * size.width;
    graph::Plan& plan = plans.plan_for(size, std::ssize(samples));
    const Index together = plan.shape_of(kMap)[0];
    for (Index first = 0; first < std::ssize(samples); first += together) {
      evaluator.world().poll();
      set_inputs(plan, next_images(loader, together));
      plan.run();
      const Tensor maps = plan.get(kMap);
      for (Index i = 0; i < together; ++i) {
        const Index sample = samples[first + i];
        const auto map = maps.as<float>().subspan(i * pixels, pixels);
        if (!std::ranges::all_of(map, [](float p) { return std::isfinite(p); })) {
          throw Failure("evaluation: the model's probabilities for sample {} are not finite",
                        sample);
        }
        detected(sample, find_text(map, size, images.size_of(sample), options.detection));
      }
    }
  }
}

std::vector<PredictedItem> items_of(const std::vector<Detection>& detections) {
  std::vector<PredictedItem> items;
  items.reserve(detections.size());
  for (const auto& [polygon, score] : detections) {
    items.push_back({.score = static_cast<float>(score), .polygon = polygon});
  }
  return items;
}

Metrics evaluate_text(Evaluator& evaluator, const data::Dataset& dataset, const Options& options) {
  comm::World& world = evaluator.world();
  const data::Split& split = dataset.split("val");
  const SplitImages images(split);
  const std::vector<Batch> all = form_batches(image_sizes(images), options.sizes);
  std::vector<Batch> mine;
  for (Index i = world.rank(); i < std::ssize(all); i += world.size()) mine.push_back(all[i]);

  Tally own;
  std::map<Index, std::vector<PredictedItem>> found;
  detect_text(evaluator, images, mine, options, [&](Index sample, const auto& detections) {
    own += match(regions_of(split.annotation(sample)), detections);
    found[sample] = items_of(detections);
  });
  share_items(world, found);
  world.on_root([&] {
    fill_details(evaluator, dataset, found, options.detection.min_score);
    return "";
  });
  Tally total;
  for (const Tally& part : comm::gather_values(world, own)) total += part;
  return total.metrics();
}

}  // namespace lockstep::tasks::text
