#pragma once

#include "backend/accelerator.hpp"

namespace harmonium::test {

/// A graph of the simulated device. As with CUDA's, it freezes every scalar and address, owns the memory that
/// was allocated while it was captured, and does nothing until it is replayed.
class SimulatedGraph {
 public:
  /// `generators` are the host's ones behind those of the device that it may draw from.
  SimulatedGraph(const detail::Accelerator::Work& work, std::vector<Generator> generators);
  /// Throws if memory that it reads or writes has been freed.
  void replay() const;

  /// The one that this thread is capturing, or null.
  static SimulatedGraph* capturing();

  // The simulation must really run an operation to learn its shapes. It reports here, so that it can be
  // undone.
  void own(const std::shared_ptr<void>& memory, size_t bytes) { pool_[memory] = bytes; }
  void will_write(const Tensor& on_host, const Tensor& x);
  void will_draw_from(const Generator& host) const;
  /// `tensors` are the device's, and `work` must not keep them alive.
  void add(detail::Accelerator::Work work, const std::vector<Tensor>& tensors);

 private:
  bool owns(const Tensor& x) const;

  std::vector<Generator> generators_;
  std::map<std::shared_ptr<void>, size_t> pool_;
  std::vector<detail::Accelerator::Work> nodes_;
  std::map<c10::weak_intrusive_ptr<c10::StorageImpl>, const void*> outside_;
  std::vector<std::pair<Tensor, Tensor>> undo_;
};

}  // namespace harmonium::test
