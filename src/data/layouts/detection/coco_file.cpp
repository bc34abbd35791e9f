#include "data/layouts/detection/coco_file.hpp"

#include <algorithm>
#include <cmath>
#include <istream>
#include <streambuf>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/io/files.hpp"
#include "lockstep/io/text.hpp"

#include "data/layouts/detection/common.hpp"
#include "data/layouts/syntax/json.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kBlockBytes = std::size_t{1} << 20U;
constexpr int kMaxDepth = 64;

/// A file, block by block, that knows the line it is at.
class Blocks final : public std::streambuf {
 public:
  Blocks(const fs::path& path, const std::function<void()>& advance)
      : file_(path), advance_(&advance) {
    load();
    // UTF-16, from PowerShell, is rare enough to be converted whole.
    if (block_.substr(0, 4).find('\0') == std::string::npos) return;
    block_ = PythonJson().translate(io::read_text(path));
    offset_ = file_.size();
    rewind();
  }

  Index line() {
    line_ += std::count(counted_, std::max(counted_, gptr()), '\n');
    counted_ = std::max(counted_, gptr());
    return line_;
  }

 private:
  int_type underflow() override {
    line();
    load();
    return block_.empty() ? traits_type::eof() : traits_type::to_int_type(block_.front());
  }

  void load() {
    std::string raw(std::min<std::uint64_t>(kBlockBytes, file_.size() - offset_), '\0');
    file_.read(offset_, std::as_writable_bytes(std::span(raw)));
    offset_ += raw.size();
    block_ = python_.translate(raw);
    rewind();
    (*advance_)();
  }

  void rewind() {
    setg(block_.data(), block_.data(), block_.data() + block_.size());
    counted_ = block_.data();
  }

  io::InputFile file_;
  const std::function<void()>* advance_;
  std::uint64_t offset_ = 0;
  PythonJson python_;
  std::string block_;
  char* counted_ = nullptr;
  Index line_ = 1;
};

struct Scalar {
  std::string text;
  bool is_string = false;

  std::string as_id() const { return is_string ? json_string(text) : text; }
};

/// One element of "images", "annotations" or "categories".
struct Record {
  std::map<std::string, Scalar> members;
  std::vector<Scalar> box;
  Index line = 0;
};

/// Turns records into a CocoFile.
class Collector {
 public:
  explicit Collector(const fs::path& path) : path_(&path) {}

  void add(const std::string& section, const Record& record) {
    section_ = &section;
    record_ = &record;
    if (section == "categories") {
      const Scalar* parent = find("supercategory");
      file_.categories.push_back({required("id").as_id(),
                                  std::string(trimmed(required("name").text)),
                                  parent == nullptr ? "" : parent->text});
    } else if (section == "images") {
      add_image();
    } else if (record.box.empty()) {
      ++file_.entries_without_box;
    } else {
      add_entry();
    }
  }

  CocoFile take() { return std::move(file_); }

 private:
  void add_image() {
    Annotation image{.id = required("id").as_id(),
                     .width = std::llround(number_or("width", 0)),
                     .height = std::llround(number_or("height", 0))};
    // LVIS has only the address.
    const bool by_address = find("file_name") == nullptr && find("coco_url") != nullptr;
    image.file = required(by_address ? "coco_url" : "file_name").text;
    file_.images.push_back({std::move(image), record_->line});
  }

  void add_entry() {
    const std::vector<Scalar>& box = record_->box;
    if (box.size() != 4) refuse("has a bbox that is not four numbers: x, y, width and height");
    Object object{.box = {number(box[0], "bbox"), number(box[1], "bbox"), number(box[2], "bbox"),
                          number(box[3], "bbox")},
                  .id = find("id") == nullptr ? "" : find("id")->as_id(),
                  .crowd = number_or("iscrowd", 0) != 0,
                  .dont_care = number_or("ignore", 0) != 0};
    object.area = number_or("area", object.box.width * object.box.height);
    file_.entries.push_back({std::move(object), required("image_id").as_id(),
                             required("category_id").as_id(), record_->line});
  }

  const Scalar* find(const std::string& key) const {
    const auto found = record_->members.find(key);
    return found == record_->members.end() ? nullptr : &found->second;
  }

  const Scalar& required(const std::string& key) const {
    const Scalar* found = find(key);
    if (found == nullptr) refuse(fmt::format("has no \"{}\"", key));
    return *found;
  }

  double number(const Scalar& value, const std::string& key) const {
    const std::optional<double> parsed = parse_number(value.text);
    if (!parsed || std::abs(*parsed) > kLargestCoordinate) {
      refuse(fmt::format("has '{:.40}' in \"{}\", where a number up to {:g} belongs", value.text,
                         key, kLargestCoordinate));
    }
    return *parsed;
  }

  double number_or(const std::string& key, double fallback) const {
    const Scalar* found = find(key);
    const bool is_missing = found == nullptr || found->text.empty() || found->text == "NaN";
    return is_missing ? fallback : number(*found, key);
  }

  [[noreturn]] void refuse(const std::string& fault) const {
    const Scalar* id = find("id");
    throw BadInput("{}:{}: an element of \"{}\"{} {}. Mend or remove it", path_->string(),
                   record_->line, *section_,
                   id == nullptr ? "" : fmt::format(", with the id {:.80},", id->as_id()), fault);
  }

  const fs::path* path_;
  CocoFile file_;
  const std::string* section_ = nullptr;
  const Record* record_ = nullptr;
};

/// Gathers records from the parser's events, and lets all else pass.
class RecordReader final : public nlohmann::json_sax<nlohmann::json> {
 public:
  RecordReader(const fs::path& path, Blocks& blocks, Collector& collector)
      : path_(&path), blocks_(&blocks), collector_(&collector) {}

  bool null() override { return !in_box() || keep({"null"}); }
  bool boolean(bool value) override { return !wanted() || keep({value ? "1" : "0"}); }
  bool number_integer(number_integer_t value) override {
    return !wanted() || keep({std::to_string(value)});
  }
  bool number_unsigned(number_unsigned_t value) override {
    return !wanted() || keep({std::to_string(value)});
  }
  /// So that the id 7.0 is the id 7.
  bool number_float(number_float_t value, const string_t& /*text*/) override {
    return !wanted() || keep({fmt::format("{}", value)});
  }
  bool string(string_t& value) override { return !wanted() || keep({value, true}); }
  bool binary(binary_t& /*value*/) override { return true; }

  bool key(string_t& name) override {
    if (depth_ == 1) {
      const bool known = name == "images" || name == "annotations" || name == "categories";
      section_ = known ? name : "";
    }
    if (depth_ == kRecordDepth) member_ = name;
    return true;
  }

  bool start_object(std::size_t /*size*/) override {
    descend();
    if (depth_ == kRecordDepth) record_ = {.line = blocks_->line()};
    return true;
  }

  bool end_object() override {
    if (depth_ == kRecordDepth && !section_.empty()) collector_->add(section_, record_);
    --depth_;
    return true;
  }

  bool start_array(std::size_t /*size*/) override {
    descend();
    return true;
  }

  bool end_array() override {
    --depth_;
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    const std::string what = error.what();
    throw BadInput("{}:{}: not valid JSON ({:.200}). Mend it, or export the annotations again",
                   path_->string(), blocks_->line(), what.substr(what.find("] ") + 2));
  }

 private:
  /// In the file's object, in a section's list, in an element.
  static constexpr int kRecordDepth = 3;

  bool in_box() const { return depth_ > kRecordDepth && member_ == "bbox"; }
  bool wanted() const { return depth_ == kRecordDepth || in_box(); }

  bool keep(Scalar value) {
    if (!in_box()) {
      record_.members[member_] = std::move(value);
    } else if (record_.box.size() <= 4) {
      record_.box.push_back(std::move(value));
    }
    return true;
  }

  void descend() {
    if (++depth_ <= kMaxDepth) return;
    throw BadInput("{}:{}: JSON nests more than {} deep, which no COCO file does", path_->string(),
                   blocks_->line(), kMaxDepth);
  }

  const fs::path* path_;
  Blocks* blocks_;
  Collector* collector_;
  int depth_ = 0;
  /// Empty in a section that is of no use.
  std::string section_;
  std::string member_;
  Record record_;
};

}  // namespace

std::string json_string(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

CocoFile read_coco_file(const fs::path& file, const std::function<void()>& advance) {
  Blocks blocks(file, advance);
  std::istream stream(&blocks);
  Collector collector(file);
  RecordReader reader(file, blocks, collector);
  nlohmann::json::sax_parse(stream, &reader);
  return collector.take();
}

}  // namespace lockstep::data
