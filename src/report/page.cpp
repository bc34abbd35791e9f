#include "lockstep/report/page.hpp"

#include <algorithm>
#include <array>
#include <ctime>

#include "lockstep/base/hash.hpp"
#include "lockstep/base/numbers.hpp"
#include "lockstep/io/image.hpp"
#include "lockstep/io/outputs.hpp"
#include "lockstep/store/build.hpp"

#include "report/sections.hpp"
#include "report/style.hpp"

namespace lockstep::report {
namespace {

constexpr std::string_view kOpening = "<!DOCTYPE html>\n<!-- Lockstep report -->\n";

constexpr const char* kPage = R"(<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<link rel="icon" href="data:,">
<title>{0} · Lockstep</title>
<style>{1}</style>
<header><p class="brand">Lockstep {7}</p><h1>{0}</h1>
{2}</header>
<nav>{3}</nav>
<main>{4}</main>
<footer>Lockstep {5}{6}</footer>
</html>
)";

struct Section {
  const char* id;
  const char* title;
  Html (*content)(Runs runs);
};

constexpr std::array<Section, 10> kSections = {{
    {"differences", "Differences", recipe_differences},
    {"training", "Training", training_curves},
    {"evaluation", "Evaluation", metric_curves},
    {"errors", "What went wrong", mistakes},
    {"classes", "Classes", class_figures},
    {"predictions", "Predictions", predictions},
    {"samples", "Training samples", samples},
    {"time", "Time per rank", time_per_rank},
    {"scales", "Batch-norm scales", scale_histogram},
    {"recipe", "Recipe and provenance", recipe_and_provenance},
}};

/// The style of eight, four or two columns: the most that show `picture` at about `scale`.
const char* columns_for(const Picture& picture, double scale) {
  constexpr Index kReduction = 8;
  const io::Image image =
      io::decode_image(std::as_bytes(std::span(picture.file)), kPicturesFile, kReduction);
  const double width = scale * real(image.width * kReduction);
  if (width < 150) return "gallery eight";
  return width < 300 ? "gallery four" : "gallery two";
}

std::string opening_for(Runs runs) {
  Hasher names;
  for (const ReportedRun& run : runs) names.add(run.name);
  return fmt::format("{}<!-- of {} -->\n", kOpening, names.hex());
}

std::string figures_date(const ReportedRun& run) {
  const auto seconds = static_cast<std::time_t>(run.time);
  std::tm parts{};
  std::array<char, 64> text{};
  if (seconds == 0 || gmtime_r(&seconds, &parts) == nullptr) return "";
  return {text.data(),
          std::strftime(text.data(), text.size(), " · as of %Y-%m-%d %H:%M:%S UTC", &parts)};
}

}  // namespace

Html gallery(const std::vector<Picture>& pictures, double scale, const std::string& explanation) {
  if (pictures.empty()) return {};
  Html figures;
  for (const Picture& picture : pictures) {
    figures += html(R"(<figure class="card"><img src="{0}" alt="{1}"><figcaption>{1}</figcaption>)"
                    "</figure>\n",
                    image_url(picture.file), picture.caption);
  }
  return html("{}{}", remark(explanation), division(columns_for(pictures[0], scale), figures));
}

std::string page_of(const char* kind, const std::string& title, const Html& header,
                    const std::vector<PageSection>& sections, const std::string& footer) {
  Html links;
  Html main;
  for (const auto& [id, heading, content] : sections) {
    if (content.empty()) continue;
    links += html(R"(<a href="#{}">{}</a>)", id, heading);
    main += html("<section id=\"{}\"><h2>{}</h2>\n{}</section>\n", id, heading, content);
  }
  return html(kPage, title, Html{kStyle}, header, links, main, store::this_build().version, footer,
              kind)
      .markup;
}

Html remark(std::string_view text) {
  return html("<p class=\"remark\">{}</p>\n", text);
}

Html for_each_run(Runs runs, Html (*part)(const ReportedRun& run)) {
  if (runs.size() == 1) return part(runs[0]);
  Html all;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    const Html content = part(runs[i]);
    if (!content.empty()) all += html("<h3>{}</h3>{}", keyed(i, runs[i].name), content);
  }
  return all;
}

Html predictions(Runs runs) {
  return for_each_run(runs, [](const ReportedRun& run) {
    return gallery(run.pictures.predictions, 1,
                   fmt::format("The model of step {}, on images of the evaluation.",
                               grouped(run.pictures.step)));
  });
}

Html samples(Runs runs) {
  return for_each_run(runs, [](const ReportedRun& run) {
    std::vector<Picture> pictures = run.pictures.samples;
    // An identity's name may be a person's, and the pictures.h5 of an earlier release holds it.
    const bool named = recipe_of(run)["task"] != "reid";
    for (Picture& picture : pictures) {
      if (!named) picture.caption.clear();
    }
    return gallery(
        pictures, 0.5,
        fmt::format("As the model gets them: augmented{}.", named ? ", with their labels" : ""));
  });
}

std::string page(Runs runs) {
  std::vector<PageSection> sections;
  sections.reserve(kSections.size());
  for (const auto& [id, title, content_of] : kSections)
    sections.push_back({id, title, content_of(runs)});
  const bool alone = runs.size() == 1;
  return opening_for(runs) + page_of("report",
                                     alone ? runs[0].name : fmt::format("{} runs", runs.size()),
                                     summary(runs), sections, alone ? figures_date(runs[0]) : "");
}

bool is_page(const std::filesystem::path& file) {
  return io::has_text(file, kOpening);
}

bool is_page_of(const std::filesystem::path& file, Runs runs) {
  return io::has_text(file, opening_for(runs));
}

}  // namespace lockstep::report
