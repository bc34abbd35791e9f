#include "device/planning/choices.hpp"

#include <array>
#include <sstream>

#include <fmt/format.h>

namespace lockstep::device {
namespace {

constexpr std::array kShapeFields{&ConvShape::samples,      &ConvShape::height,
                                  &ConvShape::width,        &ConvShape::in_channels,
                                  &ConvShape::out_channels, &ConvShape::kernel_height,
                                  &ConvShape::kernel_width, &ConvShape::stride,
                                  &ConvShape::padding,      &ConvShape::groups};

}  // namespace

std::string to_text(const Choices& choices) {
  std::string text;
  for (const auto& [problem, choice] : choices) {
    text += fmt::format("{} {} {} {} {}", static_cast<int>(problem.pass),
                        static_cast<int>(problem.dtype), static_cast<int>(problem.fusion.before),
                        static_cast<int>(problem.fusion.after), problem.lanes);
    for (const auto field : kShapeFields) text += fmt::format(" {}", problem.shape.*field);
    text += fmt::format(" {}\n", choice);
  }
  return text;
}

void add_from_text(const std::string& text, Choices& choices) {
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream numbers(line);
    ConvProblem problem;
    int pass = 0;
    int dtype = 0;
    int before = 0;
    int after = 0;
    int choice = 0;
    numbers >> pass >> dtype >> before >> after >> problem.lanes;
    for (const auto field : kShapeFields) numbers >> problem.shape.*field;
    // Values that name nothing make a problem that never comes up.
    problem.pass = static_cast<ConvPass>(pass);
    problem.dtype = static_cast<DType>(dtype);
    problem.fusion = {static_cast<NormUse>(before), static_cast<NormUse>(after)};
    if (numbers >> choice) choices.emplace(problem, choice);
  }
}

}  // namespace lockstep::device
