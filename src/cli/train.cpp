#include "lockstep/run/train.hpp"

#include "lockstep/run/job/hardware.hpp"
#include "lockstep/run/recipe/recipe_file.hpp"

#include "cli/cluster.hpp"
#include "cli/commands.hpp"
#include "cli/job.hpp"

namespace lockstep::cli {
namespace {

/// Needs no dataset and no device, so it can run where a job is submitted.
void check_ranks(const run::Job& job, const std::filesystem::path& recipe, int ranks) {
  const comm::Lanes lanes =
      run::lanes_for(run::read_recipe(job, recipe, run::Use::trial).recipe, ranks, 0);
  job.log->info("The recipe's {} can serve {}{}.", counted(lanes.count(), "lane"),
                counted(ranks, "rank"),
                lanes.even() ? "" : ", though unevenly, so that some will wait for others");
}

ExitCode train(comm::World& world, const Arguments& arguments) {
  const run::TrainOptions options{
      .recipe = arguments.operands[0],
      .out = arguments.text("out"),
      .stop_after = arguments.integer("stop-after", 0),
      .time_limit = seconds_of(arguments, "time-limit"),
      .checkpoint_interval = seconds_of(arguments, "checkpoint-interval")
                                 .value_or(run::TrainOptions().checkpoint_interval),
      .mlperf_log = arguments.text("mlperf-log"),
      .accept_changes = arguments.has("accept-changes"),
      .restart = arguments.has("restart"),
      .profile = arguments.has("profile")};
  if (options.accept_changes && options.restart) {
    throw BadInput("--accept-changes goes on with a run and --restart starts again. Choose one.");
  }
  const CommandJob command(world, arguments);
  const std::optional<int> ranks(arguments.integer("check-ranks", 1));
  if (!ranks) return run::train(command.job(), options);
  check_ranks(command.job(), options.recipe, *ranks);
  return ExitCode::done;
}

}  // namespace

Command train_command() {
  return {
      .name = "train",
      .summary = "Train a model. The same command again resumes, and so does `train RUN`.",
      .operands = {"RECIPE"},
      .options = with_job_options(
          {
              {"out", "RUN",
               "The folder for checkpoints, results and the log. Default: that of a peer's "
               "config."},
              {"stop-after", "STEP", "Save and stop after this step, without evaluating."},
              {"time-limit", "TIME",
               "Save and exit 75 before this much time has passed, as 30m or 3:30:00. Default: the "
               "Slurm job's."},
              {"checkpoint-interval", "TIME",
               "Save at least this often, besides the recipe's checkpoints. Default: 10m; 0 for "
               "never."},
              {"mlperf-log", "FILE", "Log the run in MLPerf's format."},
              {"profile", "", "Time each op of an early step, into profile.txt and trace.json."},
              {"accept-changes", "", "Resume although the recipe or the dataset has changed."},
              {"restart", "", "Start again; the earlier files move to RUN/earlier-N."},
              {"check-ranks", "N", "Only check that the recipe has lanes for N ranks."},
              image_cache_option(),
          },
          Occurs::optional),
      .example =
          "mpirun -np 4 lockstep train inputs/reid/small.yaml --data market --out outputs/small",
      .run = train,
      .stops_itself = true,
      .takes_pairs = true,
  };
}

}  // namespace lockstep::cli
