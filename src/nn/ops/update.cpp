#include "nn/ops/update.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>

#include "lockstep/device/kernels/map.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"

#include "nn/ops/norms.hpp"

namespace lockstep::nn {
namespace {

using device::generate;
using device::load;
using device::Pack;
using device::store;
using graph::Binder;
using graph::Operand;
using graph::Role;

/// What the recipe says of one parameter.
struct ParameterOptions {
  float lr_factor;
  /// Added to the gradient.
  float decay;
  /// AdamW's, which shrinks the parameter itself.
  float decoupled_decay;
  float sparsity;
  /// LARS's coefficient, or 0 for a ratio of 1.
  float trust;
  std::int32_t trained;
};

/// What the recipe says of all gradients.
struct Clipping {
  /// 0 for no limit.
  double most_norm;
  bool each_norm;
  float most_value;
  bool lars;
};

/// What one parameter does in this step.
struct StepScalars {
  /// Adam's includes the first moment's bias correction.
  float rate;
  float second_correction;
  float decay;
  float sparsity;
  float gradient_factor;
  /// The largest magnitude of a gradient's element, after `gradient_factor`.
  float most_value;
  std::int32_t moves;
  /// The share of the parameter that decoupled decay leaves.
  float kept = 1;
};

struct Sgd {
  float momentum;
  bool nesterov;

  LOCKSTEP_HD static void correct(StepScalars& /*step*/, double /*updates*/) {}

  template <int W>
  LOCKSTEP_HD Pack<W> direction(const Pack<W>& g, const StepScalars& /*step*/, Index i,
                                float* velocities, float* /*none*/) const {
    const auto before = load<W>(velocities + i);
    const auto velocity = generate<W>([&](int k) { return momentum * before[k] + g[k]; });
    store(velocities + i, velocity);
    if (!nesterov) return velocity;
    return generate<W>([&](int k) { return momentum * velocity[k] + g[k]; });
  }
};

struct Adam {
  double beta1;
  double beta2;
  /// 1 - beta, taken before rounding.
  float gain1;
  float gain2;
  float epsilon;

  LOCKSTEP_HD void correct(StepScalars& step, double updates) const {
    step.rate = static_cast<float>(step.rate / (1 - pow(beta1, updates)));
    step.second_correction = static_cast<float>(1 / sqrt(1 - pow(beta2, updates)));
  }

  template <int W>
  LOCKSTEP_HD Pack<W> direction(const Pack<W>& g, const StepScalars& step, Index i, float* means,
                                float* squares) const {
    const auto m = load<W>(means + i);
    const auto v = load<W>(squares + i);
    const auto mean = generate<W>([&](int k) { return fmaf(gain1, g[k] - m[k], m[k]); });
    const auto square = generate<W>([&](int k) { return fmaf(gain2, g[k] * g[k] - v[k], v[k]); });
    store(means + i, mean);
    store(squares + i, square);
    return generate<W>(
        [&](int k) { return mean[k] / fmaf(sqrtf(square[k]), step.second_correction, epsilon); });
  }
};

template <class Rule>
struct SetStepScalars {
  Rule rule;
  const ParameterOptions* parameter_options;
  const float* learning_rate;
  const float* loss_scale;
  /// Null without fp16.
  const float* skipped;
  /// Null unless LARS or clipping needs them.
  const Squares* norms;
  Index parameters;
  Clipping clipping;
  float* updates;
  StepScalars* step_scalars;

  LOCKSTEP_HD void operator()(Index parameter) const {
    const ParameterOptions own = parameter_options[parameter];
    const bool moves = own.trained != 0 && (skipped == nullptr || *skipped == 0);
    const float clip = clip_factor(parameter);
    StepScalars step{*learning_rate * own.lr_factor,
                     1,
                     own.decay,
                     own.sparsity,
                     clip / *loss_scale,
                     clipping.most_value,
                     moves ? 1 : 0};
    step.kept = fmaf(-step.rate, own.decoupled_decay, 1.0F);
    if (moves) rule.correct(step, updates[parameter] += 1);
    if (clipping.lars) {
      // LARS is SGD with the rate applied before the momentum.
      const float rate = step.rate * trust_ratio(own, norms[parameter], clip);
      step = {1,
              1,
              step.decay * rate,
              step.sparsity * rate,
              step.gradient_factor * rate,
              step.most_value * rate,
              step.moves};
    }
    step_scalars[parameter] = step;
  }

  /// As PyTorch's clip_grad_norm_.
  LOCKSTEP_HD float clip_factor(Index parameter) const {
    if (clipping.most_norm == 0) return 1;
    const double norm = sqrt(norms[clipping.each_norm ? parameter : parameters].gradient);
    const double factor = clipping.most_norm / (norm + 1e-6);
    return factor >= 1 ? 1.0F : static_cast<float>(factor);
  }

  LOCKSTEP_HD static float trust_ratio(const ParameterOptions& own, Squares squares, float clip) {
    const double weight = sqrt(squares.weight);
    const double gradient = clip * sqrt(squares.gradient);
    if (own.trust == 0 || weight == 0 || gradient == 0) return 1;
    return static_cast<float>(own.trust * weight / (gradient + own.decay * weight));
  }
};

/// Keeps a NaN, which must still end the run.
LOCKSTEP_HD float clamped(float value, float most) {
  const float below = value > most ? most : value;
  return below < -most ? -most : below;
}

template <class T, class Rule>
struct Move {
  Rule rule;
  /// The parameter that each block belongs to.
  const std::int32_t* owners;
  const StepScalars* step_scalars;
  const float* gradients;
  float* parameters;
  /// Null for fp32.
  T* rounded;
  float* first_state;
  float* second_state;

  template <int W>
  LOCKSTEP_HD void at(Index block, Index column) const {
    const StepScalars step = step_scalars[owners[block]];
    if (step.moves == 0) return;
    const Index i = block * graph::kVariableBlock + column;
    const auto before = load<W>(parameters + i);
    const auto raw = load<W>(gradients + i);
    const auto g = generate<W>([&](int k) {
      const float penalty = before[k] == 0 ? 0.0F : copysignf(step.sparsity, before[k]);
      const float own = clamped(raw[k] * step.gradient_factor, step.most_value);
      return fmaf(step.decay, before[k], own + penalty);
    });
    const auto direction = rule.direction(g, step, i, first_state, second_state);
    const auto after =
        generate<W>([&](int k) { return fmaf(-step.rate, direction[k], step.kept * before[k]); });
    store(parameters + i, after);
    if (rounded != nullptr) store(rounded + i, after);
  }
};

struct ParameterTables {
  std::vector<ParameterOptions> parameter_options;
  std::vector<std::int32_t> owners;
  Clipping clipping;
};

ParameterOptions options_of(const graph::Variable& variable, bool reached,
                            const OptimizerOptions& options) {
  const bool bias = variable.role == Role::bias || variable.role == Role::norm_shift;
  double decay = bias ? options.bias_decay : options.weight_decay;
  if (variable.role == Role::norm_scale) decay = options.norm_decay;
  if (variable.role == Role::token) decay = 0;
  decay = options.decays.of(variable.name).value_or(decay);
  const bool decoupled = options.kind == OptimizerOptions::Kind::adamw;
  const double lr_factor = (bias ? options.bias_lr_factor : 1) *
                           options.lr_factors.of(variable.name).value_or(1) *
                           std::pow(options.layer_decay, static_cast<double>(variable.depth));
  const bool sparse = std::ranges::count(options.sparse_scales, variable.name) > 0;
  return {static_cast<float>(lr_factor),
          static_cast<float>(decoupled ? 0 : decay),
          static_cast<float>(decoupled ? decay : 0),
          static_cast<float>(sparse ? options.sparsity : 0),
          static_cast<float>(variable.role == Role::weight ? options.trust : 0),
          reached ? 1 : 0};
}

ParameterTables tables_for(const graph::Variables& variables, const std::vector<bool>& reached,
                           const OptimizerOptions& options) {
  ParameterTables tables{
      .clipping = {options.clip_norm, options.clip_each,
                   options.clip_value > 0 ? static_cast<float>(options.clip_value) : INFINITY,
                   options.kind == OptimizerOptions::Kind::lars}};
  for (std::size_t i = 0; i < reached.size(); ++i) {
    const graph::Variable& variable = variables.all()[i];
    if (!variable.is_parameter()) continue;
    tables.owners.resize(ceil_div(variable.span().end, graph::kVariableBlock),
                         static_cast<std::int32_t>(tables.parameter_options.size()));
    tables.parameter_options.push_back(options_of(variable, reached[i], options));
  }
  return tables;
}

/// Inputs: rate, loss scale, skipped, update counts, gradients, norms, then the rule's state.
template <class Rule>
class Update final : public graph::Op {
 public:
  Update(Rule rule, ParameterTables tables) : rule_(rule), tables_(std::move(tables)) {}

  std::string_view name() const override { return "update"; }

  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    const Rule rule = rule_;
    const Operand learning_rate = lower[node.inputs[0]];
    const Operand loss_scale = lower[node.inputs[1]];
    const Operand skipped = lower[node.inputs[2]];
    const Operand updates = lower[node.inputs[3]];
    const Operand norms = lower[node.inputs[5]];
    const Operand parameter_options = lower.table(tables_.parameter_options);
    const Operand step_scalars = lower.temporary(DType::u8, {updates.size(), sizeof(StepScalars)});
    lower.launch("update.scalars", [=, clipping = tables_.clipping](Binder& on) {
      device::for_each(
          on.queue(), updates.size(),
          SetStepScalars<Rule>{rule, on.read<ParameterOptions>(parameter_options),
                               on.read<float>(learning_rate), on.read<float>(loss_scale),
                               on.read<float>(skipped), on.read<Squares>(norms), updates.size(),
                               clipping, on.write<float>(updates),
                               on.write<StepScalars>(step_scalars)});
    });

    const graph::Variables& variables = lower.graph().variables();
    const Operand owners = lower.table(tables_.owners);
    const Index blocks = std::ssize(tables_.owners);
    const Operand gradients = lower[node.inputs[4]];
    const Operand first_state = lower[node.inputs[6]];
    const Operand second_state = lower[node.inputs.back()];
    const Operand parameters = lower.bank_plane(graph::Variables::kParameters, 0);
    const Operand rounded = variables.activation_dtype() == DType::f32
                                ? Operand{}
                                : lower.bank_plane(variables.rounded_parameters(), 0);
    lower.launch("update", variables.activation_dtype(), [=]<class T>(T, Binder& on) {
      device::map(on.queue(), blocks, graph::kVariableBlock,
                  Move<T, Rule>{rule, on.read<std::int32_t>(owners),
                                on.read<StepScalars>(step_scalars), on.read<float>(gradients),
                                on.update<float>(parameters), on.write<T>(rounded),
                                on.update<float>(first_state), on.update<float>(second_state)});
    });
  }

 private:
  Rule rule_;
  ParameterTables tables_;
};

}  // namespace

void update_parameters(graph::Graph& graph, const Minimization& step, graph::Value learning_rate,
                       graph::Value loss_scale, const OptimizerOptions& options) {
  const ParameterTables tables = tables_for(graph.variables(), step.gradients.reached, options);
  const graph::Value updates =
      graph.variable({"updates", {std::ssize(tables.parameter_options)}, Role::optimizer});
  const bool lars = tables.clipping.lars;
  const graph::Value norms = lars || options.clip_norm > 0
                                 ? parameter_norms(graph, step.gradients, loss_scale)
                                 : graph::Value{};
  const auto add_update = [&]<class Rule>(Rule rule, const std::vector<std::string>& state_names) {
    std::vector<graph::Value> inputs{
        learning_rate, loss_scale, step.skipped, updates, graph.whole_bank(step.gradients.bank),
        norms};
    for (const std::string& name : state_names) {
      inputs.push_back(
          graph.whole_bank(graph.variables().companion({.name = name, .saved = true})));
    }
    graph.add(std::make_shared<Update<Rule>>(rule, tables), inputs, {});
  };
  if (lars || options.kind == OptimizerOptions::Kind::sgd) {
    add_update(Sgd{static_cast<float>(options.momentum), options.nesterov},
               {lars ? "velocity" : "momentum"});
  } else {
    add_update(Adam{options.beta1, options.beta2, static_cast<float>(1 - options.beta1),
                    static_cast<float>(1 - options.beta2), static_cast<float>(options.epsilon)},
               {"exp_avg", "exp_avg_sq"});
  }
}

}  // namespace lockstep::nn
