#pragma once

#include "lockstep/store/history.hpp"

#include "run/train/observer.hpp"

namespace lockstep::run {

/// Throws a Failure that names the terms which are not finite.
void require_finite_loss(const Step& step);

/// The step's row of /train in results.h5.
store::Table::Row figures_of(const Step& step);

}  // namespace lockstep::run
