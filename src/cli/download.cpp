#include "lockstep/run/model/weights.hpp"
#include "lockstep/run/recipe/recipe_file.hpp"

#include "cli/commands.hpp"
#include "cli/job.hpp"

namespace lockstep::cli {
namespace {

ExitCode download(comm::World& world, const Arguments& arguments) {
  const CommandJob command(world, arguments);
  const run::Job& job = command.job();
  const run::RecipeFile file = run::read_recipe(job, arguments.operands[0], run::Use::trial);
  run::do_on_root(world, [&] { run::cache_weights(file.recipe, *job.log); });
  return ExitCode::done;
}

}  // namespace

Command download_command() {
  return {
      .name = "download",
      .summary = "Cache the weights that a recipe starts from, for hosts without internet.",
      .operands = {"RECIPE"},
      .options = {set_option()},
      .example = "lockstep download reid/bot-r50",
      .run = download,
      .takes_pairs = true,
  };
}

}  // namespace lockstep::cli
