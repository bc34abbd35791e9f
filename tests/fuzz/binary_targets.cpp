// Weights, archives and images.

#include "lockstep/base/error.hpp"
#include "lockstep/base/hash.hpp"
#include "lockstep/io/tar.hpp"
#include "lockstep/io/text.hpp"
#include "lockstep/io/weights.hpp"
#include "lockstep/tasks/darknet.hpp"

#include "fuzz/target.hpp"
#include "io/image_formats.hpp"
#include "support/darknet_cfg.hpp"
#include "support/datasets.hpp"
#include "support/pickles.hpp"
#include "support/webp_and_tiff.hpp"

namespace lockstep::fuzz {
namespace {

using namespace std::string_literals;
using namespace testing::pickles;
namespace darknet = tasks::darknet;

constexpr std::size_t kTarBlock = 512;

std::string described(const NamedTensors& tensors) {
  std::string words;
  for (const auto& [name, found] : tensors) {
    if (found.bytes.size() != element_count(found.shape) * size_of(found.dtype)) {
      throw Failure("the bytes of {} do not fit its shape", name);
    }
    words += fmt::format("{} {} {}\n", name, to_string(found.shape), checksum(found.bytes));
  }
  return words;
}

std::string described(const io::Image& image) {
  if (std::ssize(image.pixels) != image.height * image.width * io::kChannels) {
    throw Failure("the pixels do not fit the size");
  }
  return fmt::format("{} x {}", image.width, image.height);
}

std::string read_tensors(const Input& input) {
  return described(io::read_weights(input.file));
}

std::string read_darknet_weights(const Input& input) {
  static const darknet::Network network = darknet::parse_cfg(
      "[conv]\nbatch_normalize=1\n[conv]\nfilters=7\n[yolo]\nanchors=1,1\nclasses=2", "cfg");
  const NamedTensors tensors = io::read_weights(input.file);
  const auto numbers = tensors.find(io::kDarknetTensor);
  if (numbers == tensors.end()) return described(tensors);
  return described(darknet::split_weights(network, numbers->second.to_floats()).tensors);
}

/// With a right checksum in each header, which a fuzzer would seldom hit upon.
std::string with_checksums(std::string tar) {
  for (std::size_t at = 0; at + kTarBlock <= tar.size(); at += kTarBlock) {
    if (tar.compare(at + 257, 5, "ustar") != 0) continue;
    tar.replace(at + 148, 8, 8, ' ');
    int sum = 0;
    for (const char byte : tar.substr(at, kTarBlock)) sum += static_cast<unsigned char>(byte);
    tar.replace(at + 148, 6, fmt::format("{:06o}", sum));
  }
  return tar;
}

std::string read_tar(const Input& input) {
  testing::write_bytes(input.file, with_checksums(std::string(input.bytes)));
  const io::InputFile file(input.file);
  std::string words;
  for (const auto& [path, member] :
       io::index_tar(file, {0, std::ssize(input.bytes)}, "tar", [] {})) {
    if (member.offset + member.size > std::ssize(input.bytes)) throw Failure("{} overhangs", path);
    words += path + '\n';
  }
  return words;
}

std::string read_torch_tar(const Input& input) {
  testing::write_bytes(input.file, with_checksums(std::string(input.bytes)));
  return read_tensors(input);
}

std::string read_raw_image(const Input& input) {
  // JPEG and PNG are left to their libraries' own fuzzers.
  if (!input.bytes.starts_with('B') && !input.bytes.starts_with('P')) return {};
  return described(io::decode_image(std::as_bytes(std::span(input.bytes)), "image"));
}

std::string read_webp(const Input& input) {
  return described(io::decode_webp(io::image_bytes(std::as_bytes(std::span(input.bytes)))));
}

std::string read_tiff(const Input& input) {
  io::Narrowing narrow{12};
  return described(io::decode_tiff(io::image_bytes(std::as_bytes(std::span(input.bytes))), narrow));
}

std::string read_exif(const Input& input) {
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(input.bytes.data());
  return described(
      io::upright(io::blank_image(2, 3), io::ImageBytes(bytes, input.bytes.size()), input.bytes));
}

std::string read_text(const Input& input) {
  std::string once = io::read_text(input.file);
  testing::write_bytes(input.file, once);
  if (io::read_text(input.file) != once) throw Failure("clean text has changed");
  return once;
}

/// Without its checksum.
std::string tar_member(const std::string& name, std::string contents, char type = '0') {
  std::string header(kTarBlock, '\0');
  name.copy(header.data(), name.size());
  header.replace(124, 11, fmt::format("{:011o}", contents.size()));
  header[156] = type;
  header.replace(257, 5, "ustar");
  contents.resize(round_up(std::ssize(contents), Index{kTarBlock}));
  return header + contents;
}

std::string tar_file() {
  return tar_member("a/1.jpg", "one") + tar_member("long", "a/long name", 'L') +
         tar_member("a/2.jpg", "", '1') + tar_member("pax", "12 path=a/b\n10 size=3\n", 'x') +
         tar_member("a/3.jpg", "two") + std::string(kTarBlock, '\0');
}

std::string torch_tar_file() {
  const std::string one = pickle(number(1));
  const std::string storages = one +
                               pickle(tuple(number(7) + text("cpu") + "ctorch\nFloatStorage\n")) +
                               raw(Index{6}) + six_floats() + pickle("]");
  const std::string tensors = one + pickle(tuple(number(8) + number(7) + "ctorch\nFloatTensor\n")) +
                              u32(1) + u32(0) + raw(std::array<Index, 3>{3, 2, 1});
  return tar_member("storages", storages) + tar_member("tensors", tensors) +
         tar_member("pickle", pickle(dict(text("w") + text("8") + 'Q'))) +
         std::string(kTarBlock, '\0');
}

std::string safetensors_file() {
  const std::string header =
      R"({"__metadata__":{"format":"pt"},"a":{"dtype":"F32","shape":[2,2],"data_offsets":[0,16]},)"
      R"("b":{"dtype":"BF16","shape":[4],"data_offsets":[16,24]}})";
  return raw(Index{std::ssize(header)}) + header + six_floats();
}

std::string darknet_file(std::size_t numbers) {
  return u32(0) + u32(2) + u32(5) + raw(Index{64}) + std::string(numbers * sizeof(float), '\0');
}

std::string bmp_file(std::size_t bits, std::size_t compression) {
  return "BM" + u32(0) + u32(0) + u32(70) + u32(40) + u32(2) + u32(2) + u16(1) + u16(bits) +
         u32(compression) + std::string(20, '\0') + std::string(32, '\1');
}

std::string exif_block() {
  return "II*\0"s + u32(8) + u16(1) + u16(0x112) + u16(3) + u32(1) + u32(6);
}

std::vector<std::string> webp_files() {
  const io::Image image{2, 3, std::vector<std::uint8_t>(18, 7)};
  const std::string lossless = testing::as_webp(image);
  const std::string chunks = "WEBPVP8X" + u32(10) + u32(8) + "\2\0\0\1\0\0"s + lossless.substr(12) +
                             "EXIF" + u32(exif_block().size()) + exif_block();
  return {lossless, testing::as_webp(image, false), "RIFF" + u32(chunks.size()) + chunks};
}

std::vector<std::string> tiff_files() {
  using testing::tiff_of;
  return {tiff_of(2, 3, std::string(48, 'a'),
                  {{TIFFTAG_BITSPERSAMPLE, {16}},
                   {TIFFTAG_SAMPLESPERPIXEL, {4}},
                   {TIFFTAG_EXTRASAMPLES, {EXTRASAMPLE_ASSOCALPHA}},
                   {TIFFTAG_ORIENTATION, {6}}}),
          tiff_of(2, 3, "ab",
                  {{TIFFTAG_BITSPERSAMPLE, {1}},
                   {TIFFTAG_SAMPLESPERPIXEL, {1}},
                   {TIFFTAG_PHOTOMETRIC, {PHOTOMETRIC_PALETTE}},
                   {TIFFTAG_COLORMAP, {0, 1000, 2000, 3000, 4000, 5000}},
                   {TIFFTAG_PLANARCONFIG, {PLANARCONFIG_SEPARATE}}}),
          tiff_of(2, 3, "\x81x\x81x\x81x\x81x\x81x\x81x",
                  {{TIFFTAG_COMPRESSION, {COMPRESSION_PACKBITS}},
                   {TIFFTAG_TILEWIDTH, {16}},
                   {TIFFTAG_TILELENGTH, {16}}})};
}

}  // namespace

std::vector<Target> binary_targets() {
  const std::string pickle_sources = "io/weights/{pickle,object,arrays,state_dict,containers}.cpp";
  return {
      {"pickle", "w.pdparams", read_tensors, pickle_sources, {numpy_file()}},
      {"torch_legacy", "w.pth", read_tensors, pickle_sources, {legacy_file(checkpoint())}},
      {"torch_zip",
       "w.pth",
       read_tensors,
       "io/weights/{zip,containers}.cpp",
       {zip_file(checkpoint())}},
      {"torch_tar", "w.pth", read_torch_tar, pickle_sources, {torch_tar_file()}},
      {"safetensors", "w.safetensors", read_tensors, "io/safetensors.cpp", {safetensors_file()}},
      {"darknet_weights",
       "w.weights",
       read_darknet_weights,
       "{io/weights,tasks/detect/darknet}/weights.cpp",
       {darknet_file(7), darknet_file(21)}},
      {"tar", "a.tar", read_tar, "io/tar.cpp", {tar_file()}},
      {"raw_image",
       "",
       read_raw_image,
       "io/image_raw.cpp",
       {bmp_file(24, 0), bmp_file(4, 0), bmp_file(16, 3), "P4\n9 1\nab", "P5 # c\n1 1\n999\nab",
        "P6\n1 1\n255\nabc"}},
      {"webp", "", read_webp, "io/image_webp.cpp", webp_files()},
      {"tiff", "", read_tiff, "io/image_tiff.cpp", tiff_files()},
      {"exif", "", read_exif, "io/image_exif.cpp", {exif_block()}},
      {"text",
       "a.txt",
       read_text,
       "io/text.cpp",
       {"\uFEFFé 猫\r\n😀\r", "\xFF\xFEz\0\n\0\x3D\xD8\0\xDE"s}},
  };
}

}  // namespace lockstep::fuzz
