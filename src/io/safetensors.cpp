#include "lockstep/io/safetensors.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <set>
#include <utility>

#include <nlohmann/json.hpp>

#include "lockstep/base/error.hpp"
#include "lockstep/io/files.hpp"

// The file is a little-endian 64-bit length, a JSON header of that length, and the tensors' bytes.

namespace lockstep::io {
namespace {

using Json = nlohmann::json;

constexpr std::uint64_t kLengthBytes = 8;
constexpr std::uint64_t kLargestHeader = 100'000'000;  // The format's own limit.
constexpr int kDeepestHeader = 8;
constexpr std::array<std::pair<std::string_view, DType>, 8> kTypeNames{{{"F32", DType::f32},
                                                                        {"BF16", DType::bf16},
                                                                        {"F16", DType::f16},
                                                                        {"F64", DType::f64},
                                                                        {"I32", DType::i32},
                                                                        {"I64", DType::i64},
                                                                        {"U8", DType::u8},
                                                                        {"BOOL", DType::u8}}};

struct Entry {
  std::string name;
  DType dtype = DType::f32;
  Shape shape;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

// As a JSON string, so that control characters in a name do not reach the terminal.
std::string shown(const std::string& text) {
  return Json(text.substr(0, 200)).dump(-1, ' ', true, Json::error_handler_t::replace);
}

[[noreturn]] void throw_damaged(const InputFile& file, const std::string& how) {
  throw BadInput("{} is damaged: {}. Download or copy it again", file.path().string(), how);
}

std::string read_header(const InputFile& file) {
  std::string start(std::min(file.size(), kLengthBytes + 1), '\0');
  file.read(0, std::as_writable_bytes(std::span(start)));
  if (start.size() <= kLengthBytes || start.back() != '{') {
    throw_damaged(file, "it does not start with a safetensors header");
  }

  std::uint64_t length = 0;
  std::memcpy(&length, start.data(), kLengthBytes);
  if (length > std::min(kLargestHeader, file.size() - kLengthBytes)) {
    throw_damaged(file, fmt::format("its header claims {} bytes of {}; the limit is {}", length,
                                    file.size(), kLargestHeader));
  }
  std::string header(length, '\0');
  file.read(kLengthBytes, std::as_writable_bytes(std::span(header)));
  return header;
}

Json parse_header(const InputFile& file, const std::string& header) {
  std::set<std::string> names;
  const auto watch = [&](int depth, Json::parse_event_t event, const Json& value) {
    if (depth > kDeepestHeader) throw_damaged(file, "its header is nested too deeply");
    if (event == Json::parse_event_t::key && depth == 1) {
      const auto& name = value.get_ref<const std::string&>();
      if (!names.insert(name).second) throw_damaged(file, shown(name) + " appears twice");
    }
    return true;
  };
  Json json = Json::parse(header, watch, /*allow_exceptions=*/false);
  if (!json.is_object()) throw_damaged(file, "its header is not valid JSON");
  return json;
}

DType parse_dtype(const InputFile& file, const std::string& tensor, const std::string& name) {
  for (const auto& [known, dtype] : kTypeNames) {
    if (name == known) return dtype;
  }
  throw BadInput("{}: {} has the type {}, which Lockstep cannot read. Save the weights as F32",
                 file.path().string(), shown(tensor), shown(name));
}

bool is_list_of_sizes(const Json& object, const char* key) {
  const auto list = object.find(key);
  return list != object.end() && list->is_array() &&
         std::all_of(list->begin(), list->end(), [](const Json& item) {
           return item.is_number_unsigned() && std::in_range<Index>(item.get<std::uint64_t>());
         });
}

// Whether the shape's bytes are the entry's, without overflow at any point.
bool fills_its_bytes(const Entry& entry) {
  auto bytes = static_cast<Index>(size_of(entry.dtype));
  for (const Index dimension : entry.shape) {
    if (__builtin_mul_overflow(bytes, dimension, &bytes)) return false;
  }
  return entry.begin <= entry.end && std::cmp_equal(bytes, entry.end - entry.begin);
}

Entry parse_entry(const InputFile& file, const std::string& name, const Json& json) {
  if (!json.contains("dtype") || !json["dtype"].is_string() || !is_list_of_sizes(json, "shape") ||
      !is_list_of_sizes(json, "data_offsets") || json["data_offsets"].size() != 2) {
    throw_damaged(file, shown(name) + " lacks a valid dtype, shape or data_offsets");
  }
  Entry entry{name, parse_dtype(file, name, json["dtype"].get<std::string>()),
              json["shape"].get<Shape>(), json["data_offsets"][0].get<std::uint64_t>(),
              json["data_offsets"][1].get<std::uint64_t>()};
  if (!fills_its_bytes(entry)) {
    throw_damaged(file, fmt::format("the shape of {} does not match its bytes, {} to {}",
                                    shown(name), entry.begin, entry.end));
  }
  return entry;
}

// The tensors must cover the data exactly, which also bounds the memory that they take.
void check_coverage(const InputFile& file, std::vector<Entry>& entries, std::uint64_t data_bytes) {
  std::ranges::sort(entries, {}, [](const Entry& e) { return std::pair(e.begin, e.end); });
  std::uint64_t covered = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != covered) {
      throw_damaged(file, shown(entry.name) + " does not start where the tensor before it ends");
    }
    covered = entry.end;
  }
  if (covered != data_bytes) {
    throw_damaged(file,
                  fmt::format("its tensors take {} bytes, but it holds {}", covered, data_bytes));
  }
}

}  // namespace

NamedTensors read_safetensors(const std::filesystem::path& path) {
  const InputFile file(path);
  const std::string header = read_header(file);
  const std::uint64_t data_start = kLengthBytes + header.size();

  std::vector<Entry> entries;
  const Json json = parse_header(file, header);
  for (const auto& [name, description] : json.get_ref<const Json::object_t&>()) {
    if (name != "__metadata__") entries.push_back(parse_entry(file, name, description));
  }
  check_coverage(file, entries, file.size() - data_start);

  NamedTensors tensors;
  for (const Entry& entry : entries) {
    Tensor& tensor = tensors[entry.name] = Tensor::zeros(entry.dtype, entry.shape);
    file.read(data_start + entry.begin, tensor.bytes);
  }
  return tensors;
}

std::map<std::string, std::string> read_safetensors_metadata(const std::filesystem::path& path) {
  const InputFile file(path);
  const Json metadata = parse_header(file, read_header(file))["__metadata__"];
  std::map<std::string, std::string> texts;
  for (const auto& entry : metadata.items()) {
    if (entry.value().is_string()) texts[entry.key()] = entry.value().get<std::string>();
  }
  return texts;
}

std::string safetensors_bytes(const NamedTensors& tensors,
                              const std::map<std::string, std::string>& metadata) {
  Json entries{{"__metadata__", metadata}};
  std::size_t end = 0;
  for (const auto& [name, tensor] : tensors) {
    const auto* type =
        std::ranges::find(kTypeNames, tensor.dtype, [](auto row) { return row.second; });
    const std::size_t begin = std::exchange(end, end + tensor.bytes.size());
    entries[name] = {
        {"dtype", type->first}, {"shape", tensor.shape}, {"data_offsets", {begin, end}}};
  }
  std::string header = entries.dump(-1, ' ', false, Json::error_handler_t::replace);
  // Readers map the file, so the tensors must be aligned.
  const std::uint64_t length = round_up(std::ssize(header), kLengthBytes);
  header.resize(length, ' ');
  std::string bytes = std::string(reinterpret_cast<const char*>(&length), kLengthBytes) + header;
  bytes.reserve(bytes.size() + end);
  for (const auto& [name, tensor] : tensors) {
    bytes.append(reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size());
  }
  return bytes;
}

}  // namespace lockstep::io
