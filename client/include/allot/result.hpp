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

inline constexpr std::size_t kMaxNameBytes = 255;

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
  // When a retry could succeed. Empty if that depends on others ending their holds, or it never could.
  std::optional<std::chrono::milliseconds> retry_after;
  std::uint32_t queue_length = 0;    // waiters at that level
  std::uint32_t queue_position = 0;  // from 1: the place that this request had, or would have had
  QuotaName home;                    // with `elsewhere`: the host that serves this quota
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
  friend class Client;
  // For a result that the library builds in place.
  struct Unset {};
  explicit Result(Unset /*unset*/) noexcept {}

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
  Outcome(Status status) noexcept : status_(status) {}
  explicit operator bool() const noexcept { return status_ == Status::ok; }
  [[nodiscard]] Status status() const noexcept { return status_; }
  [[nodiscard]] Refusal error() const noexcept { return Refusal(status_); }

 private:
  Status status_;
};

}  // namespace allot
