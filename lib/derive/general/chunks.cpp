#include "derive/general/chunks.hpp"

#include <torch/csrc/autograd/custom_function.h>
#include <torch/csrc/autograd/graph_task.h>
#include <torch/utils.h>

#include <list>

#include "capture/inspect.hpp"
#include "capture/replay.hpp"
#include "derive/forward_pass.hpp"
#include "util/device.hpp"
#include "util/fail.hpp"
#include "util/host.hpp"
#include "util/thresholds.hpp"
#include "util/value_checks.hpp"

namespace harmonium::detail {
namespace {

std::vector<int64_t> layout_of(const std::vector<Tensor>& arguments) {
  std::vector<int64_t> layout;
  for (const auto& x : arguments) {
    for (const auto part : {x.sizes(), x.strides()}) layout.insert(layout.end(), part.begin(), part.end());
  }
  return layout;
}

Record record_call(const TensorFunction& function, std::vector<Tensor> arguments) {
  const Differentiating enabled;
  const Unrecorded by_others;
  const ForcedThresholds without_pointers({Threshold::use_kernels});
  for (auto& x : arguments) x = snapshot(x).detach().requires_grad_();
  return record([&] { return function(arguments); }, arguments, {});
}

/// Whether there is a custom function, or a tensor on the device that no recorded operation filled.
bool may_hide_steps(const Record& record) {
  const auto is_unfilled = [&](size_t id) {
    return record.values[id].origin == Record::Origin::computed &&
           record.values[id].tensor.device() == record.values.front().tensor.device();
  };
  return std::ranges::any_of(leaves_of(record), is_unfilled) ||
         std::ranges::any_of(record.values, is_users_function);
}

/// Up to rounding, since a replay does without our kernels.
bool is_same_result(const Tensor& again, const Tensor& expected) {
  const double tolerance = expected.scalar_type() == torch::kDouble ? 1e-10 : 1e-4;
  const auto size = expected.nan_to_num(0, 0, 0).abs().max().item<double>();
  return again.allclose(expected, 0, tolerance * (1 + size), /*equal_nan=*/true);
}

/// All that the backward pass of some chunks needs.
class ChunkedWork : public torch::CustomClassHolder {
 public:
  ChunkedWork(TensorFunction model_function, Chunk chunk, const std::vector<Tensor>& inputs, int64_t count)
      : live_(std::move(model_function)), chunk_(std::move(chunk)) {
    for (const auto& x : inputs) inputs_.push_back(snapshot(x).detach().requires_grad_(x.requires_grad()));
    const auto recording = [&](const std::vector<Tensor>& arguments) {
      auto result = live_(arguments);  // First, so that it fills any cache of its own.
      if (const auto layout = layout_of(arguments); !calls_.contains(layout)) {
        const auto record = record_call(live_, arguments);
        calls_.emplace(layout, Call{record.fingerprint, Replay(record, outside_)});
        may_hide_steps_ = may_hide_steps_ || may_hide_steps(record);
        // A replay leaves out what it does not need, but the model itself may have to stand in for it.
        for (const auto id : leaves_of(record)) {
          if (record.values[id].tensor.requires_grad()) outside_.copy_of(record.values[id].tensor);
        }
      }
      return result;
    };
    const torch::NoGradGuard no_gradients;
    for (int64_t index = 0; index < count; ++index)
      results_.push_back(chunk_(recording, inputs, index).detach());
  }

  const std::vector<Tensor>& outside() const { return outside_.originals; }
  Tensor result() const { return torch::cat(results_); }

  /// By the inputs, and then by the tensors from outside.
  std::vector<Tensor> gradients(const Tensor& upstream) {
    const Inspecting inspecting;
    const Differentiating enabled;
    const CheckTiming checked_before(nullptr);
    const auto replayed = [&](const std::vector<Tensor>& arguments) {
      return calls_.at(layout_of(arguments)).replay(arguments);
    };
    try {
      return gradients(replayed, outside_.copies, upstream);
    } catch (const std::exception&) {
      poll_host();  // The exception may have been an interruption.
    }
    // Some step works through a raw pointer, so only the model itself can repeat it.
    std::list<AsLeaf> leaves(outside_.originals.begin(), outside_.originals.end());
    std::set<std::vector<int64_t>> compared;
    const auto unchanged = [&](const std::vector<Tensor>& arguments) {
      if (compared.insert(layout_of(arguments)).second) require_same_call(arguments);
      return live_(arguments);
    };
    return gradients(unchanged, outside_.originals, upstream);
  }

 private:
  struct Call {
    std::vector<uint64_t> fingerprint;
    Replay replay;
  };

  std::vector<Tensor> gradients(const TensorFunction& function, const std::vector<Tensor>& leaves,
                                const Tensor& upstream) const {
    auto wanted = inputs_;
    wanted.insert(wanted.end(), leaves.begin(), leaves.end());
    std::vector<Tensor> totals;
    for (int64_t index = 0, first = 0; const auto& expected : results_) {
      poll_host();
      const auto again = chunk_(function, inputs_, index++);
      // Comparing stalls a GPU.
      if (is_host(expected.device()) || may_hide_steps_) require_unchanged(is_same_result(again, expected));
      const auto own = upstream.narrow(0, std::exchange(first, first + again.size(0)), again.size(0));
      const auto parts = derivatives(again * own, wanted, false);
      totals.resize(parts.size());
      for (size_t i = 0; i < parts.size(); ++i)
        totals[i] = totals[i].defined() ? totals[i] + parts[i] : parts[i];
    }
    return totals;
  }

  void require_same_call(const std::vector<Tensor>& arguments) const {
    const auto record = record_call(live_, arguments);
    const auto known = calls_.find(layout_of(arguments));
    require_unchanged(known != calls_.end() && known->second.fingerprint == record.fingerprint);
    for (const auto id : leaves_of(record)) {
      const auto& tensor = record.values[id].tensor;
      require_unchanged(!tensor.requires_grad() ||
                        std::ranges::any_of(outside(), [&](const Tensor& x) { return x.is_same(tensor); }));
    }
  }

  static void require_unchanged(bool unchanged) {
    if (unchanged) return;
    fail(
        "the model has changed since the loss was computed, and its energy has a step that cannot be "
        "replayed, such "
        "as one that works through a raw pointer or has a hook; call backward() before you change the model");
  }

  TensorFunction live_;
  Chunk chunk_;
  std::vector<Tensor> inputs_;
  OutsideTensors outside_;
  std::map<std::vector<int64_t>, Call> calls_;
  std::vector<Tensor> results_;
  bool may_hide_steps_ = false;
};

struct InChunks : torch::autograd::Function<InChunks> {
  static Tensor forward(torch::autograd::AutogradContext* context, at::TensorList /*read*/,
                        const c10::intrusive_ptr<ChunkedWork>& work) {
    context->saved_data["work"] = c10::IValue::make_capsule(work);
    context->save_for_backward(
        {torch::empty({0})});  // Autograd then refuses a second pass as it always does.
    return work->result();
  }

  static std::vector<Tensor> backward(torch::autograd::AutogradContext* context,
                                      std::vector<Tensor> upstream) {
    require_first_order("a result that was computed in chunks");
    context->get_saved_variables();
    const auto work =
        c10::static_intrusive_pointer_cast<ChunkedWork>(context->saved_data["work"].toCapsule());
    // A loss that is kept for a log must not keep a copy of the parameters.
    if (!torch::autograd::get_current_graph_task_keep_graph()) context->saved_data.clear();
    auto gradients = work->gradients(upstream.front());
    gradients.emplace_back();  // for the work
    return gradients;
  }
};

}  // namespace

Tensor in_chunks(const TensorFunction& model_function, const Chunk& chunk, const std::vector<Tensor>& inputs,
                 int64_t count) {
  if (!torch::GradMode::is_enabled()) {
    std::vector<Tensor> results;
    for (int64_t index = 0; index < count; ++index)
      results.push_back(chunk(model_function, inputs, index).detach());
    return torch::cat(results);
  }
  const auto work = c10::make_intrusive<ChunkedWork>(model_function, chunk, inputs, count);
  auto read = inputs;
  read.insert(read.end(), work->outside().begin(), work->outside().end());
  return InChunks::apply(at::TensorList(read), work);
}

}  // namespace harmonium::detail
