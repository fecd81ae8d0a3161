#include "device/simulated_graph.hpp"

#include <c10/util/ScopeExit.h>

#include <ranges>

namespace harmonium::test {
namespace {

thread_local SimulatedGraph* open_graph = nullptr;

}  // namespace

SimulatedGraph* SimulatedGraph::capturing() { return open_graph; }

SimulatedGraph::SimulatedGraph(const detail::Accelerator::Work& work, std::vector<Generator> generators)
    : generators_(std::move(generators)) {
  TORCH_CHECK(open_graph == nullptr, "a capture began inside another");
  std::vector<Tensor> states;
  for (const auto& generator : generators_) states.push_back(generator.get_state());
  const auto end = c10::make_scope_exit([&] {
    open_graph = nullptr;
    for (const auto& [target, before] : std::views::reverse(undo_)) target.copy_(before);
    undo_.clear();
    for (size_t i = 0; i < states.size(); ++i) generators_[i].set_state(states[i]);
    for (const auto& [memory, bytes] : pool_) std::memset(memory.get(), 0xFF, bytes);  // NaN
  });
  open_graph = this;
  work();
}

bool SimulatedGraph::owns(const Tensor& x) const {
  return pool_.contains(std::shared_ptr<void>(std::shared_ptr<void>(), x.storage().mutable_data()));
}

void SimulatedGraph::will_write(const Tensor& on_host, const Tensor& x) {
  if (x.numel() > 0 && !owns(x)) undo_.emplace_back(on_host, on_host.clone());
}

void SimulatedGraph::will_draw_from(const Generator& host) const {
  TORCH_CHECK(std::ranges::count(generators_, host) > 0,
              "a graph drew from a generator that it does not know");
}

void SimulatedGraph::add(detail::Accelerator::Work work, const std::vector<Tensor>& tensors) {
  nodes_.push_back(std::move(work));
  for (const auto& x : tensors) {
    if (!x.is_cpu() && x.numel() > 0 && !owns(x))
      outside_[x.storage().getWeakStorageImpl()] = x.storage().data();
  }
}

void SimulatedGraph::replay() const {
  for (const auto& [storage, address] : outside_) {
    const auto alive = storage.lock();
    TORCH_CHECK(alive && alive->data() == address, "a graph uses memory that has been freed");
  }
  const c10::InferenceMode below_autograd;
  for (const auto& node : nodes_) node();
}

}  // namespace harmonium::test
