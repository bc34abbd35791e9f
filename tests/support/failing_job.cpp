// A job that goes wrong in the way that its argument names, and then ends as the program does.

#include <csignal>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

#include "lockstep/comm/world.hpp"

#include "comm/mpi.hpp"

namespace {

using namespace std::chrono_literals;
using lockstep::BadInput;
using lockstep::comm::World;

// Large enough that its memory goes back to the system when the failure unwinds the stack.
void gather_large(World& world) {
  constexpr std::size_t kPart = std::size_t{16} << 20;
  std::vector<std::byte> bytes(kPart * world.size());
  std::vector<std::size_t> offsets(world.size() + 1);
  for (int rank = 0; rank <= world.size(); ++rank) offsets[rank] = rank * kPart;
  world.all_gather(bytes, offsets);
}

void work(World& world, const std::string& scenario) {
  world.barrier();
  if (scenario == "everyone") throw BadInput("{}", world.broadcast("a bad recipe"));
  if (scenario == "on_root") world.on_root([]() -> std::string { throw BadInput("a bad recipe"); });
  if (scenario == "several" && world.rank() > 0) throw BadInput("image {}", world.rank());
  if (scenario == "frozen_root" || scenario == "late_root") {
    world.mpi().patience = 3s;
    if (world.is_root() && scenario == "frozen_root") std::raise(SIGSTOP);
    if (world.is_root()) std::this_thread::sleep_for(4s);
  }
  if (world.rank() == world.size() - 1) {
    throw BadInput("a bad image{}", std::string(scenario == "long" ? 100'000 : 0, '!'));
  }

  if (scenario == "others_leave") return;
  if (scenario == "barrier") world.barrier();
  while (scenario == "polling") {
    world.poll();
    std::this_thread::sleep_for(1ms);
  }
  gather_large(world);
}

}  // namespace

int main(int argc, char** argv) {
  World world;
  const std::string scenario = argc > 1 ? argv[1] : "";
  try {
    work(world, scenario);
    return 0;
  } catch (const std::exception& caught) {
    const lockstep::Error error = world.fail(caught);
    if (world.speaks()) {
      // No rank may exit, and so end the job, before a slow speaker has had its say.
      std::this_thread::sleep_for(scenario == "late_root" ? 2s : 200ms);
      std::cout << "rank " << world.rank() << " says: " << world.fail(caught).what() << '\n';
    }
    return static_cast<int>(error.code());
  }
}
