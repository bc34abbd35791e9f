#include "lockstep/report/events.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <fstream>
#include <ranges>

#include <boost/crc.hpp>
#include <google/protobuf/unknown_field_set.h>

#include "lockstep/store/results.hpp"

namespace lockstep::report {
namespace {

namespace fs = std::filesystem;
using Message = google::protobuf::UnknownFieldSet;

constexpr std::string_view kPrefix = "events.out.tfevents.";
constexpr std::string_view kSuffix = ".lockstep";
constexpr std::size_t kBytesAtOnce = std::size_t{1} << 20U;

// Field numbers of TensorBoard's event.proto and summary.proto.
constexpr int kEventWallTime = 1;
constexpr int kEventStep = 2;
constexpr int kEventFileVersion = 3;
constexpr int kEventSummary = 5;
constexpr int kEventSessionLog = 7;
constexpr int kSessionLogStatus = 1;
constexpr int kSummaryValue = 1;
constexpr int kValueTag = 1;
constexpr int kValueSimple = 2;
constexpr int kSessionStart = 1;

std::string encoded(const Message& message) {
  std::string bytes;
  if (!message.SerializeToString(&bytes)) throw Failure("cannot encode an event");
  return bytes;
}

static_assert(std::endian::native == std::endian::little);

template <class Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

/// The bytes, and their CRC-32C as TFRecord masks it.
std::string checked(const std::string& bytes) {
  boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true> crc;
  crc.process_bytes(bytes.data(), bytes.size());
  return bytes + bytes_of<std::uint32_t>(std::rotr<std::uint32_t>(crc.checksum(), 15) + 0xA282EAD8);
}

std::string record(double time, Index step, int field, const std::string& content) {
  Message event;
  event.AddFixed64(kEventWallTime, std::bit_cast<std::uint64_t>(time));
  event.AddVarint(kEventStep, step);
  event.AddLengthDelimited(field, content);
  const std::string bytes = encoded(event);
  return checked(bytes_of<std::uint64_t>(bytes.size())) + checked(bytes);
}

/// Makes a TensorBoard that has read an earlier file forget it.
std::string opening(double time) {
  Message session;
  session.AddVarint(kSessionLogStatus, kSessionStart);
  return record(time, 0, kEventFileVersion, "brain.Event:2") +
         record(time, 0, kEventSessionLog, encoded(session));
}

std::string summary_of(const std::string& group, const store::Table& table, std::size_t row) {
  Message summary;
  for (const auto& [name, values] : table.columns) {
    if (std::isnan(values.at(row))) continue;
    Message value;
    value.AddLengthDelimited(kValueTag, group + name);
    value.AddFixed32(kValueSimple, std::bit_cast<std::uint32_t>(static_cast<float>(values[row])));
    summary.AddLengthDelimited(kSummaryValue, encoded(value));
  }
  return encoded(summary);
}

/// False at the end of the file, or of what is sound of it.
bool read_event(std::istream& file, Message& event) {
  const auto read_checked = [&](std::size_t size) {
    std::string bytes(size + sizeof(std::uint32_t), '\0');
    file.read(bytes.data(), std::ssize(bytes));
    std::string content = bytes.substr(0, size);
    if (checked(content) != bytes) file.setstate(std::ios::failbit);
    return content;
  };
  std::uint64_t size = 0;
  read_checked(sizeof size).copy(reinterpret_cast<char*>(&size), sizeof size);
  if (!file || size > kBytesAtOnce) return false;
  const std::string bytes = read_checked(size);
  return file && event.ParseFromString(bytes);
}

}  // namespace

std::vector<fs::path> event_files(const fs::path& folder) {
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(kPrefix) && name.ends_with(kSuffix)) files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

void EventLog::date(Index first, std::span<const double> times) {
  times_.resize(std::max<std::size_t>(times_.size(), first + times.size()));
  std::ranges::copy(times, times_.begin() + first);
}

template <class Write>
void EventLog::encode_new_rows(const store::History& history, const Write& write) {
  const double now = store::unix_time();
  const std::array tables = {&history.train, &history.eval, &history.sparsity};
  const char* scores = history.scored.trained_on > 0 ? "eval_on_training_images/" : "eval/";
  const std::array groups = {"train/", scores, "sparsity/"};
  std::string records;
  for (std::size_t i = 0; i < tables.size(); ++i) {
    for (std::size_t& row = rows_[i]; row < tables[i]->steps.size(); ++row) {
      const Index step = tables[i]->steps[row];
      const double time = step < std::ssize(times_) && times_[step] > 0 ? times_[step] : now;
      records += record(time, step, kEventSummary, summary_of(groups[i], *tables[i], row));
      if (records.size() < kBytesAtOnce) continue;
      write(records);
      records.clear();
    }
  }
  write(records);
}

void EventLog::update(const store::History& history) {
  const fs::path path = std::exchange(file_, {});
  if (path.empty() || !fs::exists(path)) return start_file(history);
  std::ofstream file(path, std::ios::binary | std::ios::app);
  encode_new_rows(history, [&](const std::string& records) { file << records; });
  file.close();
  if (!file) throw Failure("cannot write {}", path.string());
  file_ = path;
}

void EventLog::start_file(const store::History& history) {
  times_.resize(std::max<std::size_t>(times_.size(), history.step + 1));
  const std::vector<fs::path> earlier = event_files(folder_);
  // A checkpoint holds no times, so the steps of earlier jobs keep those that they had.
  for (const fs::path& old : std::views::reverse(earlier)) recall_times(old);

  const double now = store::unix_time();
  const fs::path path = folder_ / fmt::format("{}{:.6f}{}", kPrefix, now, kSuffix);
  io::AtomicFile file(path, folder_ / store::kResultsFile);
  // TensorBoard takes the earliest time in a file for the start of the run.
  file.append(opening(times_.size() > 1 && times_[1] > 0 ? times_[1] : now));
  rows_ = {};
  encode_new_rows(history, [&](const std::string& records) { file.append(records); });
  file.commit();
  // TensorBoard's Python reader never gets past a file that has vanished.
  for (const fs::path& old : earlier) {
    if (!fs::is_empty(old)) io::write_file(old, "");
  }
  file_ = path;
}

void EventLog::recall_times(const fs::path& file) {
  using Field = google::protobuf::UnknownField;
  std::ifstream stream(file, std::ios::binary);
  for (Message event; read_event(stream, event);) {
    if (event.field_count() < 2 || event.field(0).type() != Field::TYPE_FIXED64 ||
        event.field(1).type() != Field::TYPE_VARINT) {
      return;
    }
    const std::uint64_t step = event.field(1).varint();
    if (step > 0 && step < times_.size() && times_[step] == 0) {
      times_[step] = std::bit_cast<double>(event.field(0).fixed64());
    }
  }
}

}  // namespace lockstep::report
