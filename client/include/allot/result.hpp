#pragma once

#include <allot/status.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace allot {

namespace detail {
struct Access;
}  // namespace detail

using Time = std::chrono::sys_time<std::chrono::milliseconds>;

inline constexpr std::size_t kMaxNameBytes = 255;
inline constexpr std::size_t kMaxQuotasPerReserve = 8;

// Where one name of a call stands, at the level of its path that has the least left.
struct Limit {
  std::uint64_t limit;  // a rate's burst
  std::uint64_t remaining;
  std::optional<Time> resets_at;  // the end of its window, or when its bucket is full again
};

// One for each name of a call, in their order. It is held by value, so that a call needs no allocation.
class Limits {
 public:
  // NOLINTNEXTLINE(modernize-use-equals-default): only the places in use are ever written.
  Limits() noexcept {}
  Limits(const Limits& other) noexcept { *this = other; }
  Limits& operator=(const Limits& other) noexcept {
    if (this == &other) return *this;
    size_ = other.size_;
    for (std::size_t index = 0; index < size_; ++index) ::new (limits_ + index) Limit(other[index]);
    return *this;
  }
  ~Limits() = default;

  // The epoch stands for no reset. Copying a whole Limit would stall on the stores that made it.
  void add(std::uint64_t limit, std::uint64_t remaining, Time resets_at) noexcept {
    Limit* const added = ::new (limits_ + size_++) Limit;
    added->limit = limit;
    added->remaining = remaining;
    if (resets_at != Time()) added->resets_at.emplace(resets_at);
  }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }
  [[nodiscard]] const Limit* begin() const noexcept { return limits_; }
  [[nodiscard]] const Limit* end() const noexcept { return limits_ + size_; }
  const Limit& operator[](std::size_t index) const noexcept { return limits_[index]; }

 private:
  std::size_t size_ = 0;
  union {
    Limit limits_[kMaxQuotasPerReserve];
  };
};

// A quota's name held by value, so that a refusal needs no allocation and outlives its handle.
class QuotaName {
 public:
  QuotaName() noexcept { text_[0] = '\0'; }
  explicit QuotaName(std::string_view text) noexcept { assign(text); }
  QuotaName(const QuotaName& other) noexcept { assign(other.view()); }
  QuotaName& operator=(const QuotaName& other) noexcept {
    if (this != &other) assign(other.view());
    return *this;
  }
  ~QuotaName() = default;

  void assign(std::string_view text) noexcept {
    size_ = std::min(text.size(), kMaxNameBytes);
    // Not a copy, which GCC would make a `rep movsb`: that takes longer to start than the rest of a refusal.
    std::char_traits<char>::move(text_, std::to_address(text.begin()), size_);
    text_[size_] = '\0';
  }
  [[nodiscard]] std::string_view view() const noexcept { return {text_, size_}; }
  [[nodiscard]] const char* c_str() const noexcept { return text_; }
  [[nodiscard]] const char* data() const noexcept { return text_; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }
  operator std::string_view() const noexcept { return view(); }
  operator std::string() const { return std::string(view()); }
  friend bool operator==(const QuotaName& name, std::string_view text) noexcept {
    return name.view() == text;
  }
  friend std::ostream& operator<<(std::ostream& out, const QuotaName& name) { return out << name.view(); }

 private:
  friend struct detail::Access;
  std::size_t size_ = 0;
  char text_[kMaxNameBytes + 1];
};

struct Refusal {
  explicit Refusal(Status why, Cause behind = Cause::none) noexcept : status(why), cause(behind) {}

  Status status;
  Cause cause;
  QuotaName quota;              // the level that refused; empty if no one level did
  std::uint64_t available = 0;  // what that level has left
  // When the same request would fit if nothing else happened. Empty if it never would.
  std::optional<std::chrono::milliseconds> retry_after;
  std::uint32_t queue_length = 0;    // waiters at that level
  std::uint32_t queue_position = 0;  // from 1: the place that this request had, or would have had
  QuotaName home;                    // with `elsewhere`: the host that serves this quota
  Limits limits;                     // empty unless a level refused
};

// A value, or the refusal that stands in its place.
template <class T>
class [[nodiscard]] Result {
 public:
  Result(T&& value) noexcept : value_(std::move(value)), ok_(true) {}
  Result(const Refusal& refusal) noexcept : refusal_(refusal), ok_(false) {}
  Result(Status status) noexcept : refusal_(status), ok_(false) {}
  template <class... Args>
  explicit Result(std::in_place_t, Args&&... args) noexcept
      : value_(std::forward<Args>(args)...), ok_(true) {}
  Result(Result&& other) noexcept : ok_(other.ok_) { adopt(other); }
  Result& operator=(Result&& other) noexcept {
    if (this == &other) return *this;
    if (ok_) value_.~T();
    ok_ = other.ok_;
    adopt(other);
    return *this;
  }
  ~Result() {
    if (ok_) value_.~T();
  }

  explicit operator bool() const noexcept { return ok_; }
  [[nodiscard]] bool has_value() const noexcept { return ok_; }
  [[nodiscard]] Status status() const noexcept { return ok_ ? Status::ok : refusal_.status; }
  // Only for a refusal.
  [[nodiscard]] const Refusal& error() const noexcept { return refusal_; }
  [[nodiscard]] Refusal& error() noexcept { return refusal_; }

  // Only for a value.
  T* operator->() noexcept { return &value_; }
  const T* operator->() const noexcept { return &value_; }
  T& operator*() & noexcept { return value_; }
  const T& operator*() const& noexcept { return value_; }
  T&& operator*() && noexcept { return std::move(value_); }

  // Throws allot::Error for a refusal.
  T& value() & { return checked(); }
  T&& value() && { return std::move(checked()); }

 private:
  void adopt(Result& other) noexcept {
    if (ok_) {
      std::construct_at(&value_, std::move(other.value_));
    } else {
      std::construct_at(&refusal_, other.refusal_);
    }
  }
  T& checked() {
    if (!ok_) throw Error(refusal_.status, "refused: " + std::string(to_string(refusal_.status)));
    return value_;
  }

  union {
    T value_;
    Refusal refusal_;
  };
  bool ok_;
};

// The answer to an operation that yields no value.
class [[nodiscard]] Outcome {
 public:
  Outcome(Status status, bool charged = false) noexcept : status_(status), charged_(charged) {}
  explicit operator bool() const noexcept { return status_ == Status::ok; }
  [[nodiscard]] Status status() const noexcept { return status_; }
  [[nodiscard]] Refusal error() const noexcept { return Refusal(status_); }
  // A commit came after its hold had expired, and was taken all the same.
  [[nodiscard]] bool charged() const noexcept { return charged_; }

 private:
  Status status_;
  bool charged_;
};

}  // namespace allot
