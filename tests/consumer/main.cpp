#include <cstdio>

#include <lockstep/run/train.hpp>

// Usage: consumer RECIPE DATA RUN
int main(int argc, char** argv) {
  if (argc != 4) return 2;
  lockstep::comm::World world;
  lockstep::run::Log log(world.is_root() ? stdout : nullptr);
  try {
    const lockstep::run::Job job{.world = &world, .log = &log, .threads = 1, .data = argv[2]};
    return static_cast<int>(lockstep::run::train(job, {.recipe = argv[1], .out = argv[3]}));
  } catch (const std::exception& error) {
    const lockstep::Error agreed = world.fail(error);
    if (world.speaks()) fmt::print(stderr, "{}\n", agreed.what());
    return static_cast<int>(agreed.code());
  }
}
