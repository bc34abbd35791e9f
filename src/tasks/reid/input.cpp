#include "tasks/reid/input.hpp"

#include <fmt/format.h>

namespace lockstep::tasks::reid {

std::vector<config::Key> input_keys() {
  return {
      config::texts("data.train", "[]",
                    "The datasets to train on, together, when --data is a folder of datasets: "
                    "Market1501, DukeMTMC, MSMT17, VeRi, VehicleID, VeRiWild or a folder's name."),
      config::texts("data.test", "[]",
                    "The datasets to test on. Only the first is evaluated; by default, the first "
                    "of data.train. Small, Medium or Large before VehicleID or VeRiWild chooses "
                    "its test set."),
      config::flag("data.combine_all", "false", "Train on the queries and galleries too."),
      config::text("sampler.kind", "naive",
                   "naive and balanced are fast-reid's on one GPU; random draws identities afresh; "
                   "permutation shuffles images, whatever their identity.")
          .one_of({"naive", "balanced", "random", "permutation"}),
      config::integer("sampler.per_identity", "4", "Images of each identity in a batch.")
          .at_least(1)};
}

void select_datasets(const config::Recipe& recipe, data::PackOptions& options) {
  options.as_identities = true;
  options.datasets = {recipe.texts("data.train"), recipe.texts("data.test"),
                      recipe.flag("data.combine_all")};
}

std::unique_ptr<data::Feed> training_feed(const config::Recipe& recipe,
                                          const LabelledImages& images) {
  const Index per_identity = recipe.integer("sampler.per_identity");
  const std::string& kind = recipe.text("sampler.kind");
  const auto sampler = [&](const data::Split& train, Index batch, std::uint64_t seed) {
    if (kind == "permutation") return data::permutation_sampler(train.size(), batch, seed);
    const auto labels = train.column("label");
    if (kind == "balanced") {
      return data::balanced_sampler(labels, train.column("camera"), batch, per_identity, seed);
    }
    const auto order = kind == "naive" ? data::IdentityOrder::naive : data::IdentityOrder::random;
    return data::identity_sampler(labels, batch, per_identity, order, seed);
  };
  return images.training_feed(sampler, per_identity);
}

std::vector<std::string> input_notes(const config::Recipe& recipe) {
  const std::vector<std::string>& tests = recipe.texts("data.test");
  std::vector<std::string> notes;
  if (tests.size() > 1) {
    notes.push_back(fmt::format(
        "Only the first of data.test is evaluated on. For the next, run `lockstep eval` with "
        "--set 'data.test=[{}]'.",
        tests[1]));
  }
  if (recipe.flag("data.combine_all")) {
    notes.emplace_back(
        "data.combine_all adds the training sets' queries and galleries to training. Those that "
        "this run evaluates on stay out, unless data.keep_overlap is set.");
  }
  return notes;
}

}  // namespace lockstep::tasks::reid
