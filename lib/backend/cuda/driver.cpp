// The one file that needs CUDA's headers. `.ci/gpu --build-only` compiles it on a machine without a GPU.
#ifdef HARMONIUM_CUDA

#include <ATen/cuda/CUDAContext.h>
#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/util/ScopeExit.h>
#include <cuda.h>

#include <mutex>

#include <c10/cuda/CUDACachingAllocator.h>
#include "backend/accelerator.hpp"
#include "backend/cuda/nvrtc.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

// The driver is no library to link against, since a machine that builds may have none.
#define DRIVER_FUNCTION(name) reinterpret_cast<decltype(&name)>(function_in("libcuda.so.1", #name))

void require_success(CUresult result, const char* what) {
  if (result == CUDA_SUCCESS) return;
  const char* reason = "an unknown error";
  DRIVER_FUNCTION(cuGetErrorString)(result, &reason);
  TORCH_CHECK_WITH(OutOfMemoryError, result != CUDA_ERROR_OUT_OF_MEMORY, "CUDA out of memory");
  fail("the CUDA driver could not {}: {}", what, reason != nullptr ? reason : "an unknown error");
}

/// The driver needs the device's context in this thread, and the runtime binds that only at its own first
/// call.
void bind_context(torch::Device device) { C10_CUDA_CHECK(cudaSetDevice(device.index())); }

/// Counts the warnings that LibTorch gives when the host waits for the device, and passes on the others.
struct WaitCounter : c10::WarningHandler {
  void process(const c10::Warning& warning) override {
    if (warning.msg().find("synchronizing CUDA operation") == std::string::npos)
      return outer->process(warning);
    ++waits;
  }

  c10::WarningHandler* outer = c10::WarningUtils::get_warning_handler();
  int waits = 0;
};

class Cuda : public Accelerator {
 public:
  Launch load(const std::string& source, const std::vector<std::string>& kernels,
              torch::Device device) const override {
    const c10::cuda::CUDAGuard on_device(device);
    const auto* properties = at::cuda::getDeviceProperties(device.index());
    const auto cubin = cached_cubin(source, 10 * properties->major + properties->minor);
    bind_context(device);
    CUmodule module = nullptr;
    require_success(DRIVER_FUNCTION(cuModuleLoadData)(&module, cubin.data()), "load its kernels");
    std::vector<CUfunction> functions;
    for (const auto& name : kernels) {
      require_success(DRIVER_FUNCTION(cuModuleGetFunction)(&functions.emplace_back(), module, name.c_str()),
                      "find a kernel");
    }
    return [functions, device, launch = DRIVER_FUNCTION(cuLaunchKernel)](size_t kernel, Grid grid,
                                                                         std::span<const int64_t> words) {
      const c10::cuda::CUDAGuard there(device);
      bind_context(device);
      void* argument = const_cast<int64_t*>(words.data());
      require_success(launch(functions[kernel], grid[0], grid[1], 1, threads_in_a_block, 1, 1, 0,
                             c10::cuda::getCurrentCUDAStream(), &argument, nullptr),
                      "launch a kernel");
    };
  }

  Work capture(const Work& work, const Generator& generator, torch::Device device) const override {
    // LibTorch allows one capture at a time, and none on the default stream. One stream serves all that this
    // thread makes, since cuBLAS keeps a workspace for each stream that it has seen.
    static std::mutex capturing;
    thread_local std::map<int, c10::cuda::CUDAStream> streams;
    const std::scoped_lock lock(capturing);
    const c10::cuda::CUDAGuard on_device(device);
    const auto side = streams.try_emplace(device.index(), c10::cuda::getStreamFromPool()).first->second;
    c10::cuda::getCurrentCUDAStream().synchronize();
    const c10::cuda::CUDAStreamGuard on_side(side);
    const auto graph = std::make_shared<at::cuda::CUDAGraph>();
    if (generator.defined()) graph->register_generator_state(generator);
    // Other threads may go on using CUDA, as a data loader does to pin memory.
    const auto pool = at::cuda::graph_pool_handle();
    graph->capture_begin(pool, cudaStreamCaptureModeThreadLocal);
    std::exception_ptr failure;
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }
    try {
      graph->capture_end();
    } catch (const c10::Error&) {
      recover(pool, generator, device);
      if (!failure) throw;
    }
    if (failure) std::rethrow_exception(failure);
    side.synchronize();
    return [graph] { graph->replay(); };
  }

  bool waits_during(const Work& work) const override {
    WaitCounter counter;
    const c10::WarningUtils::WarningHandlerGuard counting(&counter);
    auto& state = c10::cuda::warning_state();
    const auto restore = c10::make_scope_exit(
        [&state, before = state.get_sync_debug_mode()] { state.set_sync_debug_mode(before); });
    state.set_sync_debug_mode(c10::cuda::SyncDebugMode::L_WARN);
    work();
    return counter.waits > 0;
  }

  int64_t free_bytes(torch::Device device) const override {
    const c10::cuda::CUDAGuard on_device(device);
    size_t free = 0, total = 0;
    C10_CUDA_CHECK(cudaMemGetInfo(&free, &total));
    return static_cast<int64_t>(free);
  }

 private:
  /// A capture that CUDA has cancelled leaves LibTorch's allocator and generators as if it were still going
  /// on.
  static void recover(c10::cuda::MempoolId_t pool, const Generator& generator, torch::Device device) {
    std::ignore = cudaGetLastError();
    try {
      c10::cuda::CUDACachingAllocator::endAllocateToPool(device.index(), pool);
    } catch (const c10::Error&) {
      // This version of LibTorch has seen to it.
    }
    for (auto used : {generator, at::globalContext().defaultGenerator(device)}) {
      if (used.defined()) used.graphsafe_set_state(used.clone());
    }
  }
};

const Cuda cuda;
const bool cuda_provided = Accelerator::provide(c10::DeviceType::CUDA, &cuda);

}  // namespace
}  // namespace harmonium::detail

#endif
