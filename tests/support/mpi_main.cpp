#include <iostream>

#include <gmock/gmock.h>

#include "support/world.hpp"

namespace lockstep::testing {
namespace {

comm::World* the_world = nullptr;

/// Stands in for the usual printer on all ranks but 0.
class FailurePrinter : public ::testing::EmptyTestEventListener {
  void OnTestPartResult(const ::testing::TestPartResult& result) override {
    if (result.failed()) std::cerr << "[ rank " << world().rank() << " ] " << result;
  }
};

/// A rank that leaves a test early would leave the others waiting for it, so it ends the job.
class EarlyExitAlarm : public ::testing::EmptyTestEventListener {
  void OnTestEnd(const ::testing::TestInfo& test) override {
    if (test.result()->HasFatalFailure()) {
      world().fail(Failure("{}.{} ended early", test.test_suite_name(), test.name()));
    }
  }
};

}  // namespace

comm::World& world() {
  return *the_world;
}

}  // namespace lockstep::testing

int main(int argc, char** argv) {
  namespace support = lockstep::testing;
  lockstep::comm::World world;
  support::the_world = &world;
  testing::InitGoogleMock(&argc, argv);

  testing::TestEventListeners& listeners = testing::UnitTest::GetInstance()->listeners();
  if (!world.is_root()) {
    delete listeners.Release(listeners.default_result_printer());
    listeners.Append(new support::FailurePrinter);
  }
  listeners.Append(new support::EarlyExitAlarm);

  const bool failed = RUN_ALL_TESTS() != 0;
  try {
    return world.any(failed) ? 1 : 0;
  } catch (const lockstep::Error& error) {
    if (world.speaks()) std::cerr << error.what() << '\n';
    return 1;
  }
}
