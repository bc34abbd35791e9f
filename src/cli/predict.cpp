#include "cli/predict.hpp"

#include "cli/commands.hpp"
#include "cli/job.hpp"

namespace lockstep::cli {
namespace {

std::optional<tasks::Tiling> tiling_of(const Arguments& arguments) {
  constexpr Index kLeastSide = 32;
  constexpr double kMostOverlap = 0.75;
  const std::optional<Index> side = arguments.integer("tile", kLeastSide);
  const std::optional<double> overlap = arguments.number("tile-overlap", 0.05, kMostOverlap);
  if (side) return tasks::Tiling{*side, overlap.value_or(tasks::Tiling().overlap)};
  if (overlap) throw BadInput("--tile-overlap has no effect without --tile.");
  return std::nullopt;
}

ExitCode predict(comm::World& world, const Arguments& arguments) {
  const std::vector<std::string> gallery = arguments.texts("gallery");
  run::predict(CommandJob(world, arguments).job(),
               {.model = arguments.operands[0],
                .inputs = {arguments.operands.begin() + 1, arguments.operands.end()},
                .gallery = {gallery.begin(), gallery.end()},
                .out = arguments.text("out"),
                .search = search_of(arguments),
                .pictures = !arguments.has("no-pictures")});
  return ExitCode::done;
}

std::vector<Option> options() {
  std::vector<Option> all = with_job_options(
      {{"out", "DIR", "The folder for predictions.json, predictions.h5 and pictures/.",
        Occurs::once},
       {"gallery", "IMAGE_OR_FOLDER",
        "For re-identification: where to seek each image's best matches. May be repeated.",
        Occurs::repeatedly},
       {"min-score", "S",
        "Leave out what scores less. Default: the model's threshold, or without one 0.25 for "
        "boxes, 0.5 with model.multi_label, and else no limit."},
       {"top", "N",
        "The most for an image. Default: 5 exclusive classes, 10 matches, and else no limit."},
       {"tile", "PIXELS",
        "For boxes and text: also look at overlapping square tiles of this side, to find what is "
        "small."},
       {"tile-overlap", "SHARE", "The part of a tile that its neighbour shares. Default: 0.25."},
       {"no-pictures", "", "Write only the two files."}},
      Occurs::optional);
  std::erase_if(all, [](const Option& option) { return option.name == "stage"; });
  for (Option& option : all) {
    if (option.name == "data")
      option.help = "A dataset that names the classes of a recipe's weights.";
    if (option.name == "skip-bad") option.help = "List and skip unreadable files and frames.";
  }
  return all;
}

}  // namespace

run::Search search_of(const Arguments& arguments) {
  constexpr double kLargestScore = 1e9;
  return {.min_score = arguments.number("min-score", -kLargestScore, kLargestScore),
          .top = arguments.integer("top", 1),
          .tiling = tiling_of(arguments)};
}

Command predict_command() {
  return {
      .name = "predict",
      .summary = "Run a model on images and videos, and write its results and pictures of them.",
      .operands = {"MODEL", "FILE_OR_FOLDER..."},
      .options = options(),
      .example = "lockstep predict outputs/cells/best.h5 photos/ --out outputs/found",
      .run = predict,
  };
}

}  // namespace lockstep::cli
