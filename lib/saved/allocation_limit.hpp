#pragma once

#include <c10/core/CPUAllocator.h>

#include <functional>
#include <utility>

namespace harmonium::detail {

/// While it lives, `check` may refuse each tensor that this thread makes, before anything fills it.
class AllocationLimit {
 public:
  explicit AllocationLimit(std::function<void(size_t bytes)> check)
      : before_(std::exchange(current(), std::move(check))) {
    static Checking checking;  // Tensors keep a pointer to their allocator.
    if (outer_ != &checking) checking.inner = outer_;
    c10::SetCPUAllocator(&checking);
  }
  AllocationLimit(const AllocationLimit&) = delete;
  AllocationLimit& operator=(const AllocationLimit&) = delete;
  ~AllocationLimit() {
    current() = std::move(before_);
    c10::SetCPUAllocator(outer_);
  }

 private:
  struct Checking : c10::Allocator {
    c10::DataPtr allocate(size_t bytes) override {
      if (current()) current()(bytes);
      return inner->allocate(bytes);
    }
    c10::DeleterFnPtr raw_deleter() const override { return inner->raw_deleter(); }
    void copy_data(void* target, const void* source, size_t bytes) const override {
      inner->copy_data(target, source, bytes);
    }

    c10::Allocator* inner = nullptr;
  };
  static std::function<void(size_t)>& current() {
    thread_local std::function<void(size_t)> check;
    return check;
  }

  std::function<void(size_t)> before_;
  c10::Allocator* outer_ = c10::GetCPUAllocator();
};

}  // namespace harmonium::detail
