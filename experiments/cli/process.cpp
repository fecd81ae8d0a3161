#include "process.hpp"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Parallel.h>
#include <torch/cuda.h>
#include <unistd.h>

#include <csignal>

#include "ranks/transport.hpp"
#include "util/fail.hpp"
#include "util/memory.hpp"
#include "util/random.hpp"

namespace harmonium::cli {
namespace {

namespace ranks = detail::ranks;
using detail::fail;

torch::Device numbered_gpu(torch::Device device) {
  if (!at::hasCUDA())
    fail(
        "this program was built against a LibTorch without CUDA; use --device cpu, or build against one with "
        "CUDA");
  const auto count = static_cast<c10::DeviceIndex>(torch::cuda::device_count());
  if (count <= 0) fail("CUDA finds no GPU; check the driver and CUDA_VISIBLE_DEVICES, or use --device cpu");
  if (device.index() >= count)
    fail("there is no {}; choose from cuda:0 to cuda:{}", device.str(), torch::cuda::device_count() - 1);
  if (!device.has_index()) device.set_index(static_cast<c10::DeviceIndex>(ranks::local_rank() % count));
  return device;
}

}  // namespace

torch::Device chosen_device(const Arguments& arguments) {
  try {
    const torch::Device named(arguments.device);
    const auto probe = torch::zeros({}, named.is_cuda() ? numbered_gpu(named) : named);
    probe.item();
    return probe.device();
  } catch (const c10::Error& error) {
    const std::string cause = error.what_without_backtrace();
    fail("cannot compute on '{}' ({}); --device takes cpu, cuda or cuda:N", arguments.device,
         cause.substr(0, cause.find_first_of(".\n")));
  }
}

void set_up_process(const Arguments& arguments) {
  // A sweep hands --threads on to its cells, and needs to know how many cores it has.
  if (arguments.threads > 0 && arguments.command != "sweep") {
    at::set_num_threads(arguments.threads);
  } else if (ranks::local_count() > 1 && std::getenv("OMP_NUM_THREADS") == nullptr) {
    at::set_num_threads(static_cast<int>(
        std::clamp<int64_t>(sysconf(_SC_NPROCESSORS_ONLN) / ranks::local_count(), 1, at::get_num_threads())));
  }
  chosen_device(arguments);
  Generator(at::detail::getDefaultCPUGenerator())
      .set_state(detail::generator_for(arguments.seed, detail::Stream::parameters).get_state());
  detail::keep_freed_memory();
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file sizes then fails the write, like a full disk.
}

}  // namespace harmonium::cli
