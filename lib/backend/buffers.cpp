#include "backend/buffers.hpp"

#include <ATen/EmptyTensor.h>
#include <c10/core/impl/alloc_cpu.h>

#include <mutex>

#include <c10/core/CPUAllocator.h>
#include "util/device.hpp"

namespace harmonium::detail {
namespace {

class BufferCache : public c10::Allocator {
 public:
  /// Never destroyed, since a tensor may outlive everything else.
  static BufferCache& instance() {
    static auto* cache = new BufferCache;
    return *cache;
  }

  c10::DataPtr allocate(size_t bytes) override {
    const std::scoped_lock lock(mutex_);
    // The latest is the likeliest to be in the processor's cache.
    const auto found =
        std::find_if(idle_.rbegin(), idle_.rend(), [&](const Block* block) { return block->bytes == bytes; });
    auto* block = found != idle_.rend() ? *found : new Block{c10::alloc_cpu(bytes), bytes};
    if (found != idle_.rend()) forget(std::next(found).base());
    return {block->data, block, [](void* dropped) { instance().keep(static_cast<Block*>(dropped)); },
            torch::kCPU};
  }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

 private:
  struct Block {
    void* data;
    size_t bytes;
  };

  void forget(std::vector<Block*>::iterator place) {
    idle_bytes_ -= (*place)->bytes;
    idle_.erase(place);
  }

  void keep(Block* block) {
    constexpr size_t most_blocks = 256, most_bytes = size_t{1} << 26U;
    const std::scoped_lock lock(mutex_);
    idle_bytes_ += idle_.emplace_back(block)->bytes;
    while (idle_.size() > most_blocks || idle_bytes_ > most_bytes) {
      const std::unique_ptr<Block> oldest(idle_.front());
      c10::free_cpu(oldest->data);
      forget(idle_.begin());
    }
  }

  std::mutex mutex_;
  std::vector<Block*> idle_;
  size_t idle_bytes_ = 0;
};

}  // namespace

Tensor buffer_of(int64_t count, const torch::TensorOptions& options) {
  // A program that has its own allocator, as to count or limit memory, must see these too.
  if (!is_host(options.device()) || c10::GetCPUAllocator() != c10::GetDefaultCPUAllocator())
    return at::empty({count}, options);
  return at::detail::empty_generic({count}, &BufferCache::instance(),
                                   c10::DispatchKeySet(c10::DispatchKey::CPU), options.dtype().toScalarType(),
                                   std::nullopt);
}

Tensor buffer_with(const Tensor& x) {
  if (!is_host(x.device()) || !x.is_contiguous()) return x.clone(at::MemoryFormat::Contiguous);
  auto copy = buffer_of(x.numel(), x.options());
  std::memcpy(copy.mutable_data_ptr(), x.const_data_ptr(), x.nbytes());
  copy.unsafeGetTensorImpl()->set_sizes_contiguous(x.sizes());
  return copy;
}

}  // namespace harmonium::detail
