#include "util/device_arithmetic.hpp"

#include <ATen/Context.h>
#include <c10/util/env.h>
#include <torch/version.h>

#include <mutex>

#include "util/device.hpp"

namespace harmonium::detail {
namespace {

using Undo = std::vector<std::function<void()>>;

void switch_tf32_off(at::Context& context, Undo& undo) {
#if TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR >= 10
  using enum at::Float32Op;
  const auto set_exact = [&](at::Float32Backend backend, at::Float32Op operation) {
    undo.emplace_back([=, &context, before = context.float32Precision(backend, operation)] {
      context.setFloat32Precision(backend, operation, before);
    });
    context.setFloat32Precision(backend, operation, at::Float32Precision::IEEE);
  };
  // An operation with no setting of its own follows this one, and must still do so afterwards.
  set_exact(at::Float32Backend::GENERIC, ALL);
  for (const auto operation : {ALL, MATMUL, CONV, RNN}) {
    if (context.float32Precision(at::Float32Backend::CUDA, operation) == at::Float32Precision::TF32)
      set_exact(at::Float32Backend::CUDA, operation);
  }
#else
  if (context.allowTF32CuDNN()) {
    undo.emplace_back([&context] { context.setAllowTF32CuDNN(true); });
    context.setAllowTF32CuDNN(false);
  }
  if (const auto before = context.float32MatmulPrecision(); before != at::Float32MatmulPrecision::HIGHEST) {
    undo.emplace_back([=, &context] {
      context.setFloat32MatmulPrecision(before == at::Float32MatmulPrecision::HIGH ? "high" : "medium");
    });
    context.setAllowTF32CuBLAS(false);
  }
#endif
}

}  // namespace

DeviceArithmetic::DeviceArithmetic(c10::Device device) {
  if (is_host(device)) return;
  // LibTorch's settings belong to the whole process.
  static std::mutex mutex;
  static int holders = 0;
  static Undo undo;
  std::unique_lock lock(mutex);
  if (holders++ == 0) {
    auto& context = at::globalContext();
    undo = {[&context, before = context.deterministicCuDNN()] { context.setDeterministicCuDNN(before); }};
    context.setDeterministicCuDNN(true);
    if (c10::utils::get_env("HARMONIUM_TF32") != "1") switch_tf32_off(context, undo);
  }
  lock.unlock();
  hold_ = {nullptr, [](void* /*nothing*/) {
             const std::scoped_lock ending(mutex);
             if (--holders == 0) std::ranges::for_each(undo, [](const auto& restore) { restore(); });
           }};
}

}  // namespace harmonium::detail
