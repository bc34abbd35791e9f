#pragma once

#include "cli/command.hpp"

// A command is a file that defines one of these, and an entry in commands().

namespace lockstep::cli {

Command pack_command();
Command inspect_command();
Command train_command();
Command eval_command();
Command predict_command();
Command prune_command();
Command export_command();
Command plan_command();
Command diff_command();
Command report_command();
Command status_command();
Command bench_command();
Command doctor_command();
Command keys_command();
Command download_command();
Command completion_command();
Command shield_command();

/// For the commands that read a raw dataset without a recipe.
Option format_option();
Option multi_label_option();

/// What `shield` does: replaces this process by the command `words`, with SIGTERM blocked.
[[noreturn]] void become_shielded(std::vector<std::string> words);

}  // namespace lockstep::cli
