#include "lockstep/base/activity.hpp"
#include "lockstep/data/layouts/reid/identities.hpp"

#include "cli/cluster.hpp"
#include "cli/commands.hpp"
#include "cli/job.hpp"

namespace lockstep::cli {
namespace {

ExitCode pack(comm::World& world, const Arguments& arguments) {
  const CommandJob command(world, arguments);
  const run::Job& job = command.job();
  const ActivityScope activity("packing");
  data::PackOptions options = run::pack_options(job);
  options.format = arguments.text("format");
  options.multi_label = arguments.has("multi-label");
  options.val_labels = arguments.text("val-labels");
  options.datasets = {arguments.texts("train"), arguments.texts("test"),
                      arguments.has("combine-all")};
  run::do_on_root(world, [&] {
    const auto unused = data::unused_names(arguments.operands[0], options.datasets);
    if (unused.empty()) return;
    throw BadInput(
        "{} is one dataset, so --train and --test cannot choose {} in it. Name the folder that "
        "holds the datasets, or leave them out.",
        arguments.operands[0], unused.front());
  });
  options.world = &world;
  options.threads = job.threads.value_or(world.cores());
  const data::PackReport report = data::pack(arguments.operands[0], arguments.text("out"), options);
  run::do_on_root(world, [&] {
    for (const std::string& line : report.account) job.log->info("{}", line);
    run::log_pack_notes(data::Dataset(arguments.text("out")), *job.log);
  });
  job.log->info("Wrote {}, with the hash {}.", arguments.text("out"), report.hash);
  return ExitCode::done;
}

}  // namespace

Option format_option() {
  std::string formats;
  for (const std::string& name : data::format_names())
    formats += (formats.empty() ? "" : ", ") + name;
  return {"format", "NAME", "The layout, if it is not to be detected: " + formats + "."};
}

Option multi_label_option() {
  return {"multi-label", "",
          "Let a table give an image any number of classes, as model.multi_label."};
}

Command pack_command() {
  return {
      .name = "pack",
      .summary = "Check a dataset and write it as HDF5 shards. The same command again resumes.",
      .operands = {"SOURCE"},
      .options = with_cluster_options(
          {{"out", "DIR", "The folder for the shards.", Occurs::once},
           format_option(),
           multi_label_option(),
           {"val-labels", "FILE", "The classes of a flat val folder or tar file, as ImageNet's."},
           {"train", "NAME", "A dataset in SOURCE to train on, as the recipe's data.train.",
            Occurs::repeatedly},
           {"test", "NAME", "The dataset in SOURCE to evaluate on, as data.test."},
           {"combine-all", "", "Train on the queries and galleries too, as data.combine_all."},
           skip_bad_option(),
           threads_option()}),
      .example = "lockstep pack Market-1501-v15.09.15 --out market",
      .run = pack,
  };
}

}  // namespace lockstep::cli
