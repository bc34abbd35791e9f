#pragma once

#include <cstddef>
#include <functional>
#include <map>

namespace lockstep::device {

/// Once `cache` is large, drops the kernels that no plan holds. Evaluating images at their own
/// sizes asks for new shapes without end.
template <class Key, class Entry, class KernelOf = std::identity>
void forget_unused(std::map<Key, Entry>& cache, KernelOf kernel_of = {}) {
  constexpr std::size_t kLarge = 1024;
  if (cache.size() < kLarge) return;
  std::erase_if(cache, [&](const auto& item) {
    return std::invoke(kernel_of, item.second).use_count() <= 1;
  });
}

}  // namespace lockstep::device
