#pragma once

// Small datasets that a model can learn: each class has its own pattern of coloured blocks,
// symmetric so that flipping keeps it, under noise. The images are PPM files whatever their names
// say, which the reader tells by content.

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>

#include <fmt/format.h>

#include "lockstep/base/random.hpp"

namespace lockstep::testing {

struct DatasetShape {
  /// Classes; or training identities, and as many others for query and gallery.
  int classes = 8;
  /// For each class, in training.
  int images = 6;
  /// For each class, in val or the gallery. An identity also has one query.
  int test_images = 3;
  int height = 32;
  int width = 16;
};

/// [height, width, channels], different for each (pattern, number).
inline std::string pattern_pixels(const DatasetShape& shape, int pattern, int number,
                                  int channels) {
  constexpr int kBands = 4;
  Random colours(0, pattern, 0, "pattern");
  std::string palette(std::size_t{2} * kBands * channels, 0);
  for (char& value : palette) value = static_cast<char>(colours.below(192));

  Random noise(0, pattern, number, "noise");
  std::string pixels;
  for (int y = 0; y < shape.height; ++y) {
    for (int x = 0; x < shape.width; ++x) {
      const bool middle = 4 * x + 2 > shape.width && 4 * x + 2 < 3 * shape.width;
      const int block = y * kBands / shape.height * 2 + (middle ? 1 : 0);
      std::uint64_t bits = noise.bits();
      for (int channel = 0; channel < channels; ++channel, bits /= 64) {
        const auto colour = static_cast<unsigned char>(palette[block * channels + channel]);
        pixels += static_cast<char>(colour + bits % 64);
      }
    }
  }
  return pixels;
}

inline void write_bytes(const std::filesystem::path& file, const std::string& bytes) {
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << bytes;
}

inline void write_image(const std::filesystem::path& file, const DatasetShape& shape, int pattern,
                        int number) {
  write_bytes(file, fmt::format("P6\n{} {}\n255\n", shape.width, shape.height) +
                        pattern_pixels(shape, pattern, number, 3));
}

/// Identities 1 to `classes` train. Queries are from camera 1, the gallery from 2, 3, 1, 2...
inline std::filesystem::path write_market(const std::filesystem::path& root,
                                          const DatasetShape& shape = {}) {
  const auto shoot = [&](const char* folder, int identity, int number) {
    const auto name = fmt::format("{:04}_c{}s1_{:06}_00.jpg", identity, number % 3 + 1, number);
    write_image(root / folder / name, shape, identity, number);
  };
  for (int identity = 1; identity <= shape.classes; ++identity) {
    for (int i = 0; i < shape.images; ++i) shoot("bounding_box_train", identity, i);
    const int stranger = shape.classes + identity;
    shoot("query", stranger, 0);
    for (int i = 1; i <= shape.test_images; ++i) shoot("bounding_box_test", stranger, i);
  }
  return root;
}

/// train/class00/0000.ppm and so on, and the same under val/.
inline std::filesystem::path write_class_folders(const std::filesystem::path& root,
                                                 const DatasetShape& shape = {}) {
  for (int label = 0; label < shape.classes; ++label) {
    for (int i = 0; i < shape.images + shape.test_images; ++i) {
      const char* split = i < shape.images ? "train" : "val";
      write_image(root / fmt::format("{}/class{:02}/{:04}.ppm", split, label, i), shape, label, i);
    }
  }
  return root;
}

inline std::string idx_header(const Shape& dimensions) {
  std::string header{0, 0, 8, static_cast<char>(dimensions.size())};
  for (const std::uint64_t extent : dimensions) {
    for (const unsigned shift : {24U, 16U, 8U, 0U}) header += static_cast<char>(extent >> shift);
  }
  return header;
}

/// MNIST's four files, not compressed. Sample i has the label i % classes.
inline std::filesystem::path write_idx(const std::filesystem::path& root,
                                       const DatasetShape& shape = {}) {
  const auto write_split = [&](const std::string& prefix, int first, int count) {
    std::string images = idx_header({count, shape.height, shape.width});
    std::string labels = idx_header({count});
    for (int i = 0; i < count; ++i) {
      images += pattern_pixels(shape, i % shape.classes, first + i, 1);
      labels += static_cast<char>(i % shape.classes);
    }
    write_bytes(root / (prefix + "-images-idx3-ubyte"), images);
    write_bytes(root / (prefix + "-labels-idx1-ubyte"), labels);
  };
  write_split("train", 0, shape.classes * shape.images);
  write_split("t10k", shape.classes * shape.images, shape.classes * shape.test_images);
  return root;
}

}  // namespace lockstep::testing
