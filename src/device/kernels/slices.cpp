#include "device/kernels/slices.hpp"

#include "lockstep/device/kernels/map.hpp"

namespace lockstep::device {
namespace {

struct AddSlices {
  Index slices;
  Index size;
  const float* parts;
  float* sums;

  template <int W>
  LOCKSTEP_HD void at(Index lane, Index i) const {
    const float* first = parts + lane * slices * size + i;
    Pack<W> sum = load<W>(first);
    LOCKSTEP_UNROLL_4
    for (Index slice = 1; slice < slices; ++slice) sum = sum + load<W>(first + slice * size);
    store(sums + lane * size + i, sum);
  }
};

}  // namespace

void add_slices(const Queue& queue, Index lanes, Index slices, Index size, const float* parts,
                float* sums) {  // NOLINT(readability-non-const-parameter): it is written.
  map(queue, lanes, size, AddSlices{slices, size, parts, sums});
}

}  // namespace lockstep::device
