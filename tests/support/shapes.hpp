#pragma once

// A small detection dataset that a model can learn: rectangles on noise, with a colour for each
// class. The same scenes can be written in each layout.

#include <array>
#include <filesystem>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "lockstep/base/random.hpp"

#include "support/datasets.hpp"

namespace lockstep::testing {

struct ShapesOptions {
  /// Up to 6.
  int classes = 3;
  int train = 16;
  int val = 5;
  int height = 48;
  int width = 64;
  int most_boxes = 3;
  /// Every so-manyth image has no box; 0 for none such.
  int background_every = 4;
};

struct Scene {
  struct Rectangle {
    int label = 0;
    int left = 0;
    int top = 0;
    int width = 0;
    int height = 0;
  };

  /// From 1, through both splits.
  int number = 0;
  std::vector<Rectangle> boxes;
  /// A PPM file.
  std::string image;
};

inline std::string shape_class(int label) {
  return std::array{"blue", "green", "mint", "red", "violet", "yellow"}.at(label);
}

inline Scene make_scene(const ShapesOptions& options, int number) {
  Random random(0, number, 0, "scene");
  const auto below = [&](int count) { return static_cast<int>(random.below(count)); };
  std::string pixels(std::size_t{3} * options.height * options.width, 0);
  for (char& value : pixels) value = static_cast<char>(below(64));
  Scene scene{number};
  const bool empty = options.background_every > 0 && number % options.background_every == 0;
  scene.boxes.resize(empty ? 0 : 1 + below(options.most_boxes));
  for (auto& [label, left, top, width, height] : scene.boxes) {
    label = below(options.classes);
    width = options.width / 5 + below(options.width / 3);
    height = options.height / 5 + below(options.height / 3);
    left = below(options.width - width + 1);
    top = below(options.height - height + 1);
    for (int i = 0; i < 3 * width * height; ++i) {
      const int pixel = (top + i / 3 / width) * options.width + left + i / 3 % width;
      const bool lit = (label + 1) / std::array{4, 2, 1}.at(i % 3) % 2 == 1;
      pixels[3 * pixel + i % 3] = static_cast<char>(lit ? 240 : 20);
    }
  }
  scene.image = fmt::format("P6\n{} {}\n255\n", options.width, options.height) + pixels;
  return scene;
}

/// Of "train" or "val".
inline std::vector<Scene> make_scenes(const ShapesOptions& options, const std::string& split) {
  const int first = split == "train" ? 1 : 1 + options.train;
  std::vector<Scene> scenes(split == "train" ? options.train : options.val);
  for (int i = 0; i < std::ssize(scenes); ++i) scenes[i] = make_scene(options, first + i);
  return scenes;
}

/// annotations/instances_SPLIT.json and SPLIT/0001.ppm. Class i has the id 10 (i + 1).
inline std::filesystem::path write_coco(const std::filesystem::path& root,
                                        const ShapesOptions& options = {}) {
  const auto add = [](std::string& list, const std::string& item) {
    list += (list.empty() ? "\n" : ",\n") + item;
  };
  std::string categories;
  for (int i = 0; i < options.classes; ++i) {
    add(categories, fmt::format(R"({{"id": {}, "name": "{}"}})", 10 * (i + 1), shape_class(i)));
  }
  int id = 0;
  for (const std::string split : {"train", "val"}) {
    std::string images;
    std::string boxes;
    for (const Scene& scene : make_scenes(options, split)) {
      write_bytes(root / split / fmt::format("{:04}.ppm", scene.number), scene.image);
      add(images,
          fmt::format(R"({{"id": {0}, "file_name": "{0:04}.ppm", "width": {1}, "height": {2}}})",
                      scene.number, options.width, options.height));
      for (const auto& [label, left, top, width, height] : scene.boxes) {
        add(boxes, fmt::format(R"({{"id": {}, "image_id": {}, "category_id": {}, )"
                               R"("bbox": [{}, {}, {}, {}], "area": {}, "iscrowd": 0}})",
                               ++id, scene.number, 10 * (label + 1), left, top, width, height,
                               width * height));
      }
    }
    if (images.empty()) continue;
    write_bytes(root / "annotations" / fmt::format("instances_{}.json", split),
                fmt::format(R"({{"images": [{}], "annotations": [{}], "categories": [{}]}})",
                            images, boxes, categories));
  }
  return root;
}

/// Annotations/, JPEGImages/ and ImageSets/Main/SPLIT.txt.
inline std::filesystem::path write_voc(const std::filesystem::path& root,
                                       const ShapesOptions& options = {}) {
  for (const std::string split : {"train", "val"}) {
    std::string list;
    for (const Scene& scene : make_scenes(options, split)) {
      const std::string name = fmt::format("{:04}", scene.number);
      std::string xml = "<annotation>\n";
      for (const auto& [label, left, top, width, height] : scene.boxes) {
        xml += fmt::format(
            "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax>"
            "<ymax>{}</ymax></bndbox></object>\n",
            shape_class(label), left + 1, top + 1, left + width, top + height);
      }
      write_bytes(root / "Annotations" / (name + ".xml"), xml + "</annotation>\n");
      write_bytes(root / "JPEGImages" / (name + ".ppm"), scene.image);
      list += name + '\n';
    }
    if (!list.empty()) write_bytes(root / "ImageSets/Main" / (split + ".txt"), list);
  }
  return root;
}

/// images/SPLIT/, labels/SPLIT/ and data.yaml.
inline std::filesystem::path write_yolo(const std::filesystem::path& root,
                                        const ShapesOptions& options = {}) {
  std::string yaml = "names:\n";
  for (int i = 0; i < options.classes; ++i) yaml += fmt::format("  {}: {}\n", i, shape_class(i));
  const double across = options.width;
  const double down = options.height;
  for (const std::string split : {"train", "val"}) {
    const std::vector<Scene> scenes = make_scenes(options, split);
    for (const Scene& scene : scenes) {
      std::string rows;
      for (const auto& [label, left, top, width, height] : scene.boxes) {
        rows += fmt::format("{} {} {} {} {}\n", label, (left + width / 2.0) / across,
                            (top + height / 2.0) / down, width / across, height / down);
      }
      write_bytes(root / "labels" / split / fmt::format("{:04}.txt", scene.number), rows);
      write_bytes(root / "images" / split / fmt::format("{:04}.ppm", scene.number), scene.image);
    }
    if (!scenes.empty()) yaml += fmt::format("{0}: images/{0}\n", split);
  }
  write_bytes(root / "data.yaml", yaml);
  return root;
}

}  // namespace lockstep::testing
