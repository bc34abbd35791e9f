#include "cli/commands.hpp"

namespace lockstep::cli {

const std::vector<Command>& commands() {
  static const std::vector<Command> all = {
      pack_command(),       inspect_command(),  train_command(),  eval_command(),
      predict_command(),    prune_command(),    export_command(), plan_command(),
      status_command(),     diff_command(),     report_command(), bench_command(),
      doctor_command(),     download_command(), shield_command(), keys_command(),
      completion_command(),
  };
  return all;
}

}  // namespace lockstep::cli
