// Tables that are read all over spend much of their time on TLB misses, above all in a virtual machine.
#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <memory>

namespace allot::ledger {

// Asks for huge pages under as much of the range as is aligned to them. A kernel may decline.
inline void prefer_huge_pages(void* start, std::size_t bytes) {
  constexpr std::size_t kHugePageBytes = 2 << 20;
  if (std::align(kHugePageBytes, kHugePageBytes, start, bytes) != nullptr)
    madvise(start, bytes / kHugePageBytes * kHugePageBytes, MADV_HUGEPAGE);
}

}  // namespace allot::ledger
