#include "run/model/published_classes.hpp"

#include <array>

#include "run/recipe/published_config.hpp"

namespace lockstep::run {
namespace {

constexpr const char* kUnused = "N/A";

// clang-format off
constexpr std::array kCocoById{
    kUnused, "person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck",
    "boat", "traffic light", "fire hydrant", kUnused, "stop sign", "parking meter", "bench",
    "bird", "cat", "dog", "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe",
    kUnused, "backpack", "umbrella", kUnused, kUnused, "handbag", "tie", "suitcase", "frisbee",
    "skis", "snowboard", "sports ball", "kite", "baseball bat", "baseball glove", "skateboard",
    "surfboard", "tennis racket", "bottle", kUnused, "wine glass", "cup", "fork", "knife",
    "spoon", "bowl", "banana", "apple", "sandwich", "orange", "broccoli", "carrot", "hot dog",
    "pizza", "donut", "cake", "chair", "couch", "potted plant", "bed", kUnused, "dining table",
    kUnused, kUnused, "toilet", kUnused, "tv", "laptop", "mouse", "remote", "keyboard",
    "cell phone", "microwave", "oven", "toaster", "sink", "refrigerator", kUnused, "book",
    "clock", "vase", "scissors", "teddy bear", "hair drier", "toothbrush"};
// clang-format on

}  // namespace

std::vector<std::string> published_classes(const std::string& source, const NamedTensors& tensors) {
  const auto head = tensors.find("class_embed.bias");
  if (head == tensors.end()) return {};
  const Index rows = element_count(head->second.shape);
  const auto config = read_published_config(source, io::HubOptions::from_environment());
  if (config && std::ssize(config->classes) == rows) return config->classes;
  if (rows == std::ssize(kCocoById)) return {kCocoById.begin(), kCocoById.end()};
  return {};
}

}  // namespace lockstep::run
