#include <torch/cuda.h>

#include "ranks/transport.hpp"
#include "saved/model_spec.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

torch::Device numbered_gpu(torch::Device device) {
  if (!at::hasCUDA())
    fail(
        "this program was built against a LibTorch without CUDA; use --device cpu, or build against one with "
        "CUDA");
  const auto count = static_cast<c10::DeviceIndex>(torch::cuda::device_count());
  if (count <= 0) fail("CUDA finds no GPU; check the driver and CUDA_VISIBLE_DEVICES, or use --device cpu");
  if (device.index() >= count)
    fail("there is no {}; choose from cuda:0 to cuda:{}", device.str(), torch::cuda::device_count() - 1);
  if (!device.has_index())
    device.set_index(static_cast<c10::DeviceIndex>(ranks::transport().on_machine.rank % count));
  return device;
}

}  // namespace

torch::Device chosen_device(const std::string& name) {
  try {
    const torch::Device named(name);
    const auto probe = torch::zeros({}, named.is_cuda() ? numbered_gpu(named) : named);
    probe.item();
    return probe.device();
  } catch (const c10::Error& error) {
    if (is_out_of_memory(error)) throw;
    const std::string cause = error.what_without_backtrace();
    fail("cannot compute on '{}' ({}); --device takes cpu, cuda or cuda:N", name,
         cause.substr(0, cause.find_first_of(".\n")));
  }
}

}  // namespace harmonium::detail
