// Lets a quiet tenant's request go ahead of bulk work on the processors.
//
// Priorities alone do not: Linux can leave a thread that has woken waiting behind a running one, however
// nice, until the next tick, and a request wakes five times. So the bulk threads step aside themselves.
//
// 1. A thread earns its pauses by the time between them, two for one. So bulk work keeps a third of its time
//    however many requests come, and however long a busy machine takes to run it again.
// 2. Nothing pauses unless there has been a claim in the last minute.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>

namespace allot::metering {

// Any thread may call it.
class IngestPriority {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kLongestPause{20};

  void claim();
  void release();
  // For a bulk thread, between slices of about 50 us. Waits while there is a claim, and otherwise leaves the
  // processor for a moment, as a request may be waiting for it unread. Returns whether it paused.
  bool give_way();

 private:
  std::mutex mutex_;
  std::condition_variable released_;
  unsigned claims_ = 0;
  Clock::time_point expected_until_;
};

}  // namespace allot::metering
