#include "run/job/stored_plan.hpp"

#include "lockstep/base/hash.hpp"
#include "lockstep/io/files.hpp"

namespace lockstep::run {
namespace {

std::filesystem::path file_for(const store::Facts& platform) {
  std::string facts;
  for (const auto& [name, value] : platform) facts += fmt::format("{}={}\n", name, value);
  return io::user_cache_dir() / "lockstep" / "plans" /
         fmt::format("{:016x}.txt", checksum(std::as_bytes(std::span(facts))));
}

}  // namespace

StoredPlan::StoredPlan(const Job& job, const Hardware& hardware)
    : job_(&job), hardware_(&hardware), recalled_(job.world->on_root([&]() -> std::string {
        try {
          return io::read_file(file_for(hardware.platform));
        } catch (const Error&) {
          return "";
        }
      })) {
  hardware.device->recall(recalled_);
}

void StoredPlan::update() const {
  device::Device& device = *hardware_->device;
  // Ranks with other numbers of lanes have had other problems.
  for (const std::string& choices : job_->world->all_gather(device.choices())) {
    device.recall(choices);
  }
  const std::string choices = device.choices();
  if (!job_->world->is_root() || choices == recalled_) return;
  try {
    io::write_file(file_for(hardware_->platform), choices);
  } catch (const Error& error) {
    job_->log->record(fmt::format("The plan was not stored: {}", error.what()));
  }
}

}  // namespace lockstep::run
