// Enough of CUDA to run our generated kernels on the host. Blocks run one after another. A block's threads
// are coroutines, and each runs until its next barrier before any other moves, so a missing barrier reads
// shared memory too early or too late. Even blocks take their threads in rising order, and odd ones in
// falling order.
#pragma once

#include <coroutine>

struct Coordinates {
  unsigned x, y;
};
inline Coordinates threadIdx, blockIdx;

struct Barrier {
  int line = 0;
  std::coroutine_handle<> waiting{};

  bool await_ready() const { return false; }
  void await_suspend(std::coroutine_handle<> thread);
  void await_resume() const {}
};
inline Barrier reached;
inline void Barrier::await_suspend(std::coroutine_handle<> thread) { reached = {line, thread}; }

template <typename Arguments>
struct std::coroutine_traits<void, Arguments> {
  struct promise_type {
    void get_return_object() {}
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() {}
  };
};

/// Returns false if the threads of a block do not all reach the same barriers.
inline bool run_grid(void (*kernel)(const void*), const void* arguments, unsigned across, unsigned down) {
  constexpr unsigned count = 256;
  for (unsigned block = 0; block < across * down; ++block) {
    blockIdx = {block % across, block / across};
    Barrier at[count];
    do {
      for (unsigned i = 0; i < count; ++i) {
        threadIdx.x = block % 2 == 0 ? i : count - 1 - i;
        reached = {};
        at[i].waiting ? at[i].waiting.resume() : kernel(arguments);
        at[i] = reached;
        if (at[i].line != at[0].line) return false;
      }
    } while (at[0].waiting);
  }
  return true;
}

template <typename Arguments>
Arguments arguments_of(void (*kernel)(Arguments));

#define EMULATE(kernel)                                                                                  \
  extern "C" bool emulate_##kernel(const void* arguments, unsigned across, unsigned down) {              \
    using Arguments = decltype(arguments_of(kernel));                                                    \
    return run_grid([](const void* a) { kernel(*static_cast<const Arguments*>(a)); }, arguments, across, \
                    down);                                                                               \
  }

#define __global__
#define __device__
#define __launch_bounds__(threads)
#define __shared__ static
#define __syncthreads() \
  co_await Barrier { __LINE__ }
#define __longlong_as_double(bits) __builtin_bit_cast(double, bits)

// <cmath> would take longer to compile than the kernels do.
#define MATHS(name)                                             \
  inline float name(float x) { return __builtin_##name##f(x); } \
  inline double name(double x) { return __builtin_##name(x); }
MATHS(exp) MATHS(log) MATHS(log1p) MATHS(tanh) MATHS(sqrt) MATHS(fabs)
