#include "lockstep/data/image/versions.hpp"

#include <opencv2/core/utility.hpp>

#include "lockstep/io/versions.hpp"

namespace lockstep::data {

std::map<std::string, std::string> pixel_libraries() {
  return {{"libjpeg", io::library_versions().at("libjpeg")}, {"OpenCV", cv::getVersionString()}};
}

}  // namespace lockstep::data
