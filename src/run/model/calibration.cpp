#include "run/model/calibration.hpp"

#include <algorithm>

#include "lockstep/base/activity.hpp"
#include "lockstep/data/loader/loader.hpp"
#include "lockstep/graph/unused.hpp"
#include "lockstep/tasks/evaluator.hpp"

namespace lockstep::run {
namespace {

/// Some steps of another feed, all of one shape, numbered from 0.
class ChosenSteps final : public data::Feed {
 public:
  ChosenSteps(const data::Feed& feed, const std::vector<Index>& steps)
      : feed_(&feed), steps_(&steps) {}

  std::vector<data::Field> fields() const override { return feed_->fields_at(steps_->front()); }
  void fill(Index step, Index position, data::SampleBytes out) const override {
    feed_->fill(steps_->at(step), position, out);
  }

 private:
  const data::Feed* feed_;
  const std::vector<Index>* steps_;
};

struct Statistic {
  const graph::Variable* variable;
  std::vector<double> sums;
};

std::vector<Statistic> running_statistics(const graph::Variables& variables) {
  std::vector<Statistic> statistics;
  for (const graph::Variable& variable : variables.all()) {
    if (variable.role == graph::Role::buffer && !is_unused(variable) &&
        (variable.name.ends_with("running_mean") || variable.name.ends_with("running_var"))) {
      statistics.push_back({&variable, std::vector<double>(element_count(variable.shape))});
    }
  }
  return statistics;
}

}  // namespace

void calibrate(const Calibration& model, const std::vector<Index>& steps) {
  if (steps.empty()) return;
  const ActivityScope activity("recomputing the batch norms' statistics");
  std::vector<Statistic> statistics = running_statistics(*model.variables);
  const ChosenSteps feed(*model.feed, steps);
  data::Loader loader(feed, model.positions, {0, std::ssize(steps)}, model.threads);
  for (const Index step : steps) {
    tasks::set_inputs(*model.plan, loader.next());
    tasks::set_step(*model.plan, step);
    model.plan->run();
    for (auto& [variable, sums] : statistics) {
      const Tensor values = model.state->read(graph::Variables::kOthers, *variable);
      std::ranges::transform(sums, values.as<float>(), sums.begin(), std::plus{});
    }
    note_progress();
  }
  NamedTensors means;
  for (const auto& [variable, sums] : statistics) {
    Tensor& mean = means["model/" + variable->name] = Tensor::zeros(DType::f32, variable->shape);
    std::ranges::transform(sums, mean.as<float>().begin(), [&](double sum) {
      return static_cast<float>(sum / static_cast<double>(steps.size()));
    });
  }
  model.state->write(means);
}

}  // namespace lockstep::run
