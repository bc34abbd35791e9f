#include "lockstep/io/weights.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "lockstep/base/strings.hpp"
#include "lockstep/io/safetensors.hpp"

#include "io/weights/containers.hpp"
#include "io/weights/cursor.hpp"
#include "io/whole_file.hpp"

namespace lockstep::io {
namespace {

using weights::Cursor;

constexpr std::size_t kTarMagicAt = 257;
constexpr std::size_t kSniffedBytes = 512;

enum class Format { safetensors, zip, tar, pickle, darknet };

/// The bytes of the header that Darknet's file starts with, or 0: its version in three numbers,
/// and then a count of images, which has 64 bits since 0.2.
std::size_t darknet_header(std::string_view start) {
  if (start.size() < 3 * sizeof(std::uint32_t)) return 0;
  const auto [major, minor, revision] = Cursor(start).read<std::array<std::uint32_t, 3>>();
  const std::uint32_t version = 10 * major + minor;
  if (major > 9 || minor > 9 || revision > 99 || version == 0) return 0;
  return version >= 2 ? 20 : 16;
}

std::string_view likely_mistake(std::string_view start) {
  if (start.empty()) return "It is empty";
  if (start.starts_with("version ")) return "It is a Git LFS pointer: run `git lfs pull`";
  if (start.starts_with('<')) return "It is a web page: download the file that the page links to";
  if (start.starts_with("\x1f\x8b")) return "It is compressed: unpack it with gunzip";
  if (start.starts_with("\x89HDF")) return "If it is a checkpoint, give it a name that ends in .h5";
  return "Lockstep reads safetensors, torch.save's files, .pdparams and Darknet's .weights";
}

Format format_of(const InputFile& file) {
  std::string start(std::min<std::uint64_t>(file.size(), kSniffedBytes), '\0');
  file.read(0, std::as_writable_bytes(std::span(start)));
  // The upper half of the header's length, and the header's first byte.
  if (start.size() > 8 && start.substr(4, 5) == std::string_view("\0\0\0\0{", 5)) {
    return Format::safetensors;
  }
  if (start.starts_with("PK\3\4")) return Format::zip;
  if (start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5) {
    return Format::pickle;
  }
  if (darknet_header(start) > 0) return Format::darknet;
  if (start.find("ustar", kTarMagicAt) == kTarMagicAt) return Format::tar;
  throw BadInput("{} is not a weights file. {}", file.path().string(), likely_mistake(start));
}

NamedTensors read_darknet(std::string_view bytes) {
  const std::string_view numbers = Cursor(bytes, darknet_header(bytes)).rest();
  if (numbers.empty() || numbers.size() % sizeof(float) != 0) weights::damaged("it ends too early");
  NamedTensors tensors;
  Tensor& tensor = tensors[kDarknetTensor] =
      Tensor::zeros(DType::f32, {static_cast<Index>(numbers.size() / sizeof(float))});
  std::memcpy(tensor.bytes.data(), numbers.data(), numbers.size());
  return tensors;
}

NamedTensors read_as(Format format, const InputFile& file) {
  if (format == Format::safetensors) return read_safetensors(file.path());
  const std::string name = file.path().string();
  const TarIndex members = format == Format::tar
                               ? index_tar(file, {0, static_cast<Index>(file.size())}, name, [] {})
                               : TarIndex();
  const std::vector<std::byte> contents = read_whole_file(file.path(), kMaxWeightBytes);
  const std::string_view bytes = as_text(contents);
  try {
    if (format == Format::zip) return weights::read_torch_zip(bytes);
    if (format == Format::tar) return weights::read_torch_tar(bytes, members);
    return format == Format::pickle ? weights::read_pickles(bytes) : read_darknet(bytes);
  } catch (const BadInput& error) {
    throw BadInput("{}: {}", name, error.what());
  }
}

std::string_view without_wrapper_prefix(std::string_view name) {
  while (name.starts_with("module.") || name.starts_with("_orig_mod.")) {
    name.remove_prefix(name.find('.') + 1);
  }
  return name;
}

}  // namespace

NamedTensors read_weights(const std::filesystem::path& path) {
  const InputFile file(path);
  NamedTensors tensors;
  for (auto& [name, tensor] : read_as(format_of(file), file)) {
    if (!tensors.emplace(without_wrapper_prefix(name), std::move(tensor)).second) {
      throw BadInput("{} holds {} both with a prefix and without. Save one model in it",
                     path.string(), weights::shown(without_wrapper_prefix(name)));
    }
  }
  return tensors;
}

bool names_weights(std::string_view name) {
  constexpr std::array kEndings{".safetensors", ".pt",  ".pth",      ".pth.tar", ".bin",
                                ".ckpt",        ".pkl", ".pdparams", ".weights"};
  const std::string lower = lower_case(std::string(name));
  return std::ranges::any_of(kEndings, [&](const char* end) { return lower.ends_with(end); });
}

}  // namespace lockstep::io
