// A text file for each image, with a line for each word: its points, and then its text.

#include <algorithm>
#include <set>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/io/image.hpp"
#include "lockstep/io/text.hpp"

#include "data/layouts/layouts.hpp"
#include "data/layouts/text/common.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kQuadNumbers = 8;
/// A folder with more children holds classes, not splits.
constexpr std::size_t kMostChildren = 16;
constexpr std::size_t kFilesTried = 16;

/// The stem of the image that gt_STEM.txt or STEM.jpg.txt is for. Empty for other files.
std::string image_stem(const fs::path& file) {
  const fs::path name = file.stem();
  const std::set<std::string> extensions{".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".bmp"};
  const bool doubled = extensions.contains(lower_case(name.extension()));
  const std::string stem = doubled ? name.stem() : name;
  if (lower_case(stem).starts_with("gt_")) return stem.substr(3);
  return doubled ? stem : "";
}

std::vector<fs::path> truth_files(Finder& finder, const fs::path& folder) {
  std::vector<fs::path> files = finder.files(folder, ".txt");
  std::erase_if(files, [](const fs::path& file) { return image_stem(file).empty(); });
  return files;
}

struct Row {
  /// The numbers that open the line. The last may be text.
  std::vector<double> numbers;
  bool has_words = false;
  bool dont_care = false;
};

Row parse_row(std::string_view line) {
  // Between semicolons or tabs, a comma is a decimal mark.
  const Index others = std::ranges::count(line, ';') + std::ranges::count(line, '\t');
  const bool by_commas = others + 1 < Index{kQuadNumbers};
  const std::string_view separators = by_commas ? ",;\t \"" : ";\t \"";
  Row row;
  for (std::size_t at = line.find_first_not_of(separators); at != std::string_view::npos;) {
    const std::size_t end = line.find_first_of(separators, at);
    const std::string_view field = line.substr(at, end - at);
    const std::optional<double> number = parse_number(field);
    row.has_words = row.has_words || !number;
    if (!row.has_words) row.numbers.push_back(*number);
    // Some sets name the script before the text.
    row.dont_care = field == "###";
    at = line.find_first_not_of(separators, end);
  }
  return row;
}

bool holds_truths(Finder& finder, const fs::path& root, const fs::path& folder) {
  std::vector<fs::path> files = truth_files(finder, folder);
  files.resize(std::min(files.size(), kFilesTried));
  return std::ranges::any_of(files, [&](const fs::path& file) {
    const std::string text = head_and_tail(root / file);
    return std::ranges::any_of(lines_of(text), [](const Line& line) {
      const std::size_t digit = std::min(line.text.find_first_of("0123456789"), line.text.size());
      return parse_row(line.text.substr(digit)).numbers.size() >= kQuadNumbers;
    });
  });
}

/// The root, and two levels below it.
std::vector<fs::path> nearby_folders(Finder& finder) {
  std::vector<fs::path> folders{""};
  for (std::size_t i = 0; i < folders.size() && !folders[i].has_parent_path(); ++i) {
    const std::vector<std::string>& children = finder.listing(folders[i]).folders;
    if (children.size() > kMostChildren) continue;
    for (const std::string& child : children) folders.push_back(folders[i] / child);
  }
  return folders;
}

std::vector<fs::path> truth_folders(Finder& finder, const fs::path& root) {
  std::vector<fs::path> folders = nearby_folders(finder);
  std::erase_if(folders,
                [&](const fs::path& folder) { return !holds_truths(finder, root, folder); });
  return folders;
}

/// Splits use the same file names, so only folders that are named after the same split count.
fs::path image_folder(const Source& source, Finder& finder, const fs::path& truths,
                      const std::vector<fs::path>& files) {
  fs::path best;
  Index most = 0;
  for (const fs::path& folder : nearby_folders(finder)) {
    const std::string split = split_named_in(folder);
    if (!split.empty() && split != split_named_in(truths)) continue;
    const Index found = std::ranges::count_if(files, [&](const fs::path& file) {
      return finder.image(folder, image_stem(file)).has_value();
    });
    if (found > most || (found > 0 && found == most && !split.empty())) {
      std::tie(best, most) = std::tie(folder, found);
    }
  }
  if (most > 0) return best;
  throw BadInput(
      "the images of {} are in no folder near it. Put them beside it, in a folder that is named "
      "after the same split",
      (source.root / truths).string());
}

/// Whether lines have four points, or any number. A text such as "1,000,000" looks like points too,
/// so one line cannot tell.
class RowForm {
 public:
  void see(const Row& row) {
    ++rows_;
    if (row.numbers.size() >= kQuadNumbers + 2) ++long_rows_;
    if (row.has_words || row.numbers.size() % 2 != 0) ++rows_with_text_;
  }

  bool any_points() const { return long_rows_ * kLongOneIn > rows_ && long_rows_ > 1; }
  Index long_rows() const { return long_rows_; }

  /// Empty if the row has too few.
  Polygon points(const Row& row) const {
    std::size_t count = row.numbers.size();
    if (count < kQuadNumbers) return {};
    if (!row.has_words && 2 * rows_with_text_ > rows_) --count;
    count = any_points() ? std::max(count, kQuadNumbers) : kQuadNumbers;
    Polygon polygon;
    for (std::size_t i = 1; i < count; i += 2)
      polygon.push_back({row.numbers[i - 1], row.numbers[i]});
    return polygon;
  }

 private:
  static constexpr Index kLongOneIn = 5;

  Index rows_ = 0;
  Index long_rows_ = 0;
  Index rows_with_text_ = 0;
};

RowForm find_form(Source& source, const fs::path& folder, const std::vector<std::string>& texts) {
  RowForm form;
  for (const std::string& text : texts) {
    for (const Line& line : lines_of(text)) form.see(parse_row(line.text));
  }
  if (form.any_points()) {
    source.notes.push_back(fmt::format("The polygons of {} have any number of points.",
                                       (source.root / folder).string()));
  } else {
    source.mended["Lines whose numbers after the fourth point were taken for text"] +=
        form.long_rows();
  }
  return form;
}

void add_rows(Source& source, AnnotatedImage& image, const fs::path& file, const std::string& text,
              const RowForm& form) {
  for (const auto& [number, line] : lines_of(text)) {
    const std::string where = fmt::format("{}:{}", (source.root / file).string(), number);
    const Row row = parse_row(line);
    // A spreadsheet's empty row.
    if (row.numbers.empty() && !row.has_words) continue;
    Polygon polygon = form.points(row);
    if (polygon.empty()) {
      throw BadInput("{}: expected x1,y1,x2,y2,x3,y3,x4,y4,text, and found '{:.80}'", where, line);
    }
    add_text(source, image, std::move(polygon), row.dont_care, where);
  }
}

std::vector<AnnotatedImage> read_split(Source& source, Finder& finder, const NamedSplit& named) {
  const fs::path truths = tidy_path(named.annotations);
  const std::vector<fs::path> files = truth_files(finder, truths);
  const fs::path folder =
      named.images.empty() ? image_folder(source, finder, truths, files) : tidy_path(named.images);
  const std::vector<std::string> texts =
      read_each(source, files, [](const fs::path& file) { return io::read_text(file); });
  const RowForm form = find_form(source, truths, texts);

  std::map<fs::path, AnnotatedImage> images;
  for (std::size_t i = 0; i < files.size(); ++i) {
    const std::optional<fs::path> origin = finder.image(folder, image_stem(files[i]));
    const std::string name = source.root / files[i];
    if (!origin) {
      source.faults.push_back(
          fmt::format("{}: its image is not in {}", name, (source.root / folder).string()));
      continue;
    }
    const auto [image, is_new] = images.emplace(*origin, text_image(*origin));
    if (!is_new) throw BadInput("{} is a second file for {}; remove one", name, origin->string());
    add_rows(source, image->second, files[i], texts[i], form);
  }
  for (const std::string& name : finder.listing(folder).files) {
    const fs::path origin = folder / name;
    if (images.contains(origin) || !io::is_image_file(source.root / origin)) continue;
    images.emplace(origin, text_image(origin));
    ++source.mended["Images without a text file, taken to show no text"];
  }
  std::vector<AnnotatedImage> ordered;
  ordered.reserve(images.size());
  for (auto& [origin, image] : images) ordered.push_back(std::move(image));
  return ordered;
}

}  // namespace

bool is_icdar_folder(const fs::path& folder) {
  Finder finder(folder);
  return holds_truths(finder, folder, "");
}

bool is_icdar(const fs::path& folder) {
  Finder finder(folder);
  return !truth_folders(finder, folder).empty();
}

void list_icdar(Source& source) {
  Finder finder(source.root);
  AnnotatedSplits splits;
  for (const auto& [split, named] :
       choose_text_splits(source, truth_folders(finder, source.root))) {
    splits[split] = read_split(source, finder, named);
  }
  add_text_splits(source, std::move(splits));
}

}  // namespace lockstep::data
