#include "capture/replay.hpp"

#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/utils.h>

#include "capture/inspect.hpp"
#include "capture/rearrange.hpp"
#include "util/autograd.hpp"
#include "util/upload.hpp"

namespace harmonium::detail {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::Edge;

/// The gradient of score matching is a third derivative.
constexpr int deepest_backward = 3;

std::vector<Tensor> picked_values(const std::vector<Tensor>& values, const std::vector<size_t>& ids) {
  std::vector<Tensor> found;
  for (const auto id : ids) found.push_back(values[id]);
  return found;
}

/// The last value before `end` that is this very tensor, or else the same view of its storage.
std::optional<size_t> latest_value(const Record& record, const Tensor& tensor, size_t end) {
  for (const bool very : {true, false}) {
    for (size_t id = end; id-- > 0;) {
      const auto& other = record.values[id].tensor;
      if (very ? other.is_same(tensor) : tensor.has_storage() && same_view(other, tensor)) return id;
    }
  }
  return std::nullopt;
}

/// The first value that the operations from this place on make.
size_t first_value_from(const Record& record, size_t place) {
  for (; place < record.operations.size(); ++place) {
    if (!record.operations[place].outputs.empty()) return record.operations[place].outputs.front();
  }
  return record.values.size();
}

std::optional<size_t> value_at(const Record& record, const Edge& edge) {
  for (size_t id = record.values.size(); id-- > 0;) {
    const auto& [tensor, custom] = std::tie(record.values[id].tensor, record.values[id].custom);
    const bool intact = !record.values[id].overwritten && tensor.requires_grad();
    if (custom == edge || (intact && torch::autograd::impl::gradient_edge(tensor) == edge)) return id;
  }
  return std::nullopt;
}

/// Runs the backward pass of the node that made `outputs`, and no other, on random gradients.
Record record_backward(const Record& forward, const std::vector<size_t>& inputs,
                       const std::vector<size_t>& outputs) {
  const Differentiating enabled;
  std::vector<Tensor> roots, upstream, ends;
  auto generator = make_generator(0);
  for (const auto id : outputs) {
    const auto& value = forward.values[id];
    roots.push_back(value.tensor.variable_data());
    torch::autograd::impl::set_gradient_edge(roots.back(), value.custom);
    upstream.push_back(
        uploaded(torch::randn(value.shape, generator), value.tensor.options()).requires_grad_());
  }
  for (auto& edge : forward.values[outputs.front()].custom.function->next_edges()) {
    if (!edge.is_valid()) continue;
    ends.push_back(forward.values[inputs[ends.size()]].tensor.variable_data().requires_grad_());
    edge = torch::autograd::impl::gradient_edge(ends.back());
  }
  const auto gradients = [&] {
    auto found =
        torch::autograd::grad(roots, ends, upstream, true, /*create_graph=*/true, /*allow_unused=*/true);
    for (size_t i = 0; i < found.size(); ++i)
      found[i] = found[i].defined() ? found[i].reshape(-1) : upstream.front().new_zeros({ends[i].numel()});
    return torch::cat(found);
  };
  return record(gradients, upstream, {});
}

}  // namespace

Tensor snapshot(const Tensor& x) {
  if (x.unsafeGetTensorImpl()->is_wrapped_number()) return x;
  const Differentiating outside_inference;
  const auto plain = x.detach();
  if (plain.layout() != torch::kStrided || plain.is_non_overlapping_and_dense() || plain.numel() == 0)
    return plain.clone();
  const auto reach = at::detail::computeStorageNbytes(plain.sizes(), plain.strides(), 1);
  return plain.as_strided({static_cast<int64_t>(reach)}, {1})
      .clone()
      .as_strided(plain.sizes(), plain.strides());
}

Tensor OutsideTensors::copy_of(const Tensor& original) {
  const auto known = std::ranges::find_if(originals, [&](const Tensor& x) { return x.is_same(original); });
  if (known != originals.end()) return copies[known - originals.begin()];
  originals.push_back(original);
  return copies.emplace_back(snapshot(original).detach().requires_grad_());
}

struct Replay::CustomNode : torch::autograd::Function<CustomNode> {
  struct Backward : torch::CustomClassHolder {
    std::shared_ptr<const Replay> run;
    std::vector<Tensor> like;  // The inputs' shapes and types, with no contents.
  };

  static std::vector<Tensor> forward(AutogradContext* context, at::TensorList inputs, const CustomCall* call,
                                     std::vector<Tensor>* values) {
    const auto backward = c10::make_intrusive<Backward>();
    backward->run = call->backward;
    for (const auto& x : inputs) backward->like.push_back(x.new_empty({}).expand_as(x));
    context->saved_data["backward"] = c10::IValue::make_capsule(backward);
    for (const auto id : call->outputs) (*values)[id] = (*values)[id].clone();
    context->save_for_backward(picked_values(*values, call->saved));
    return picked_values(*values, call->outputs);
  }

  static std::vector<Tensor> backward(AutogradContext* context, std::vector<Tensor> given) {
    const auto backward =
        c10::static_intrusive_pointer_cast<Backward>(context->saved_data["backward"].toCapsule());
    TORCH_CHECK(backward->run, "the backward pass of a custom function cannot be replayed");
    for (auto& upstream : given) upstream = upstream.contiguous();
    std::ranges::copy(context->get_saved_variables(), std::back_inserter(given));
    const auto joined = (*backward->run)(given);
    std::vector<Tensor> gradients;
    for (int64_t first = 0; const auto& x : backward->like)
      gradients.push_back(
          joined.narrow(0, std::exchange(first, first + x.numel()), x.numel()).view(x.sizes()));
    gradients.resize(gradients.size() + 2);
    return gradients;
  }
};

Replay::Replay(const Record& record, OutsideTensors& outside) : Replay(record, {}, outside, 0) {}

Replay::Replay(const Record& record, std::vector<size_t> inputs, OutsideTensors& outside, int depth)
    : values_(record.values.size()), result_(record.result) {
  for (size_t id = 0; id < record.values.size() && record.values[id].origin == Record::Origin::input; ++id)
    inputs_.push_back(id);
  std::ranges::copy(inputs, std::back_inserter(inputs_));
  add_custom_calls(record, outside, depth);
  keep_needed(record, outside, depth);
}

void Replay::add_custom_calls(const Record& record, OutsideTensors& outside, int depth) {
  std::map<uint64_t, std::vector<size_t>> outputs_by_node;
  for (size_t id = 0; id < record.values.size(); ++id) {
    if (const auto& node = record.values[id].custom.function) {
      auto& outputs = outputs_by_node[node->sequence_nr()];
      const auto same = [&](size_t other) { return record.values[other].custom == record.values[id].custom; };
      if (std::ranges::none_of(outputs, same)) outputs.push_back(id);
    }
  }
  for (const auto& [number, outputs] : outputs_by_node) {
    CustomCall call{{}, outputs, {}, nullptr};
    auto since = record.operations.size();
    for (const auto id : outputs) since = std::min(since, record.values[id].custom_since);
    for (const auto& edge : record.values[outputs.front()].custom.function->next_edges()) {
      const auto id = edge.is_valid() ? value_at(record, edge) : std::nullopt;
      if (id) call.inputs.push_back(*id);
      complete_ = complete_ && edge.is_valid() == id.has_value();
    }
    try {
      TORCH_CHECK(complete_ && depth < deepest_backward, "no backward pass is needed");
      const auto backward = record_backward(record, call.inputs, outputs);
      std::vector<size_t> reads;
      std::vector<Tensor> given;
      for (size_t id = 0; id < backward.values.size(); ++id) {
        const auto& value = backward.values[id];
        if (value.origin == Record::Origin::unknown) {
          const auto output = std::ranges::find_if(
              outputs, [&](size_t other) { return same_view(record.values[other].tensor, value.tensor); });
          const auto found = latest_value(record, value.tensor, first_value_from(record, since)).value();
          const bool is_result =
              output != outputs.end() && !record.values[found].tensor.is_same(value.tensor);
          call.saved.push_back(is_result ? *output : found);
          reads.push_back(id);
        }
        if (value.origin == Record::Origin::input || value.origin == Record::Origin::unknown)
          given.push_back(value.tensor);
      }
      const std::shared_ptr<const Replay> replay(new Replay(backward, reads, outside, depth + 1));
      // The test would stall a GPU, and the library's own functions need none.
      if (!is_users_function(record.values[outputs.front()]) ||
          (*replay)(given).allclose(backward.values[backward.result].tensor, 1e-6, 0, true))
        call.backward = replay;
    } catch (const std::exception&) {
      call.saved.clear();  // It reads more than the record holds, or is not differentiable that often.
    }
    custom_calls_.emplace(since, std::move(call));
  }
}

/// From the result back. A value that follows neither an input nor a tensor that needs a gradient is kept as
/// a constant, and random draws are thus kept too. In a backward pass nothing is, so that its test sees all.
void Replay::keep_needed(const Record& record, OutsideTensors& outside, int depth) {
  std::vector<bool> varies(values_.size()), wanted(values_.size()), made(values_.size());
  for (const auto id : inputs_) varies[id] = made[id] = true;
  for (const auto& operation : record.operations) {
    const bool follows = std::ranges::any_of(operands_of(operation), [&](size_t id) { return varies[id]; });
    for (const auto id : operation.outputs) varies[id] = follows;
    const bool steers =
        reads_out_a_number(operation) || operation.handle.hasTag(at::Tag::dynamic_output_shape);
    complete_ = complete_ && !(depth > 0 && follows && steers && operation.name != "index");
  }
  const auto want = [&](const std::vector<size_t>& ids) {
    for (const auto id : ids) wanted[id] = true;
  };
  want({result_});
  for (const auto& [since, call] : custom_calls_)
    std::ranges::for_each(std::array{call.inputs, call.outputs, call.saved}, want);

  for (size_t i = record.operations.size(); i-- > 0;) {
    auto operation = record.operations[i];
    const bool runs = std::ranges::any_of(operation.outputs, [&](size_t id) {
      const auto& value = record.values[id];
      const bool has_history = operation.tracks_gradient && value.tensor.requires_grad();
      return wanted[id] && (depth > 0 || varies[id] || value.overwritten || has_history);
    });
    if (!runs) continue;
    if (operation.name == "reread") {
      // The tensor is there already, and the writes that are replayed reach it. One from outside is
      // kept as the writes left it.
      const auto id = operation.outputs.front();
      const auto origin = record.values[operation.inputs.front().front()].origin;
      if (origin == Record::Origin::state || origin == Record::Origin::unknown) continue;
      want(operation.inputs.front());
      const auto earlier = latest_value(record, record.values[id].tensor, id);
      complete_ = complete_ && earlier.has_value();
      operation.inputs = {{earlier.value_or(0)}};
      operation.tracks_gradient = record.values[id].tensor.requires_grad();
    }
    for (size_t position = 0; position < operation.inputs.size(); ++position) {
      const auto& ids = operation.inputs[position];
      want(ids);
      auto& argument = operation.arguments[position];
      if (!ids.empty()) argument = with_tensors(argument, std::vector(ids.size(), torch::empty({0})));
    }
    for (const auto id : operation.outputs) {
      made[id] = true;
      complete_ = complete_ && !has_hooks(record.values[id].tensor);
    }
    operations_.emplace(i, std::move(operation));
  }
  for (size_t id = 0; id < values_.size(); ++id) {
    if (!wanted[id] || made[id]) continue;
    const auto& tensor = record.values[id].tensor;
    const auto same = [&](const Record::Value& other) {
      return other.origin != Record::Origin::computed && other.tensor.is_same(tensor);
    };
    // A parameter that the energy first writes to, as in `weight.data *= mask`, is only ever reread.
    const bool trained =
        tensor.requires_grad() && (tensor.is_leaf() || std::ranges::any_of(record.values, same));
    values_[id] = trained ? outside.copy_of(tensor) : snapshot(tensor);
  }
}

Tensor Replay::operator()(const std::vector<Tensor>& inputs, const Intervention& intervene) const {
  TORCH_CHECK(complete_, "the record lacks a step");
  auto values = values_;
  const auto put = [&](size_t id, const Tensor& value) {
    values[id] = intervene ? intervene(id, value) : value;
  };
  for (size_t i = 0; i < inputs_.size(); ++i) put(inputs_[i], inputs.at(i));
  auto next_call = custom_calls_.begin();
  const auto finish_calls_before = [&](size_t place) {
    for (; next_call != custom_calls_.end() && next_call->first <= place; ++next_call) {
      const auto& call = next_call->second;
      const auto outputs =
          CustomNode::apply(at::TensorList(picked_values(values, call.inputs)), &call, &values);
      for (size_t k = 0; k < outputs.size(); ++k) put(call.outputs[k], outputs[k]);
    }
  };
  for (const auto& [place, operation] : operations_) {
    finish_calls_before(place);
    const torch::AutoGradMode as_recorded(operation.tracks_gradient && torch::GradMode::is_enabled());
    auto stack = operation.arguments;
    for (size_t position = 0; position < stack.size(); ++position) {
      const auto& ids = operation.inputs[position];
      if (!ids.empty()) stack[position] = with_tensors(stack[position], picked_values(values, ids));
    }
    if (operation.name != "reread") {
      operation.handle.callBoxed(stack);
    } else if (!operation.tracks_gradient && stack.front().toTensor().requires_grad()) {
      stack.front() = stack.front().toTensor().detach();
    }
    std::vector<Tensor> results;
    for (const auto& result : stack) std::ranges::copy(tensors_in(result), std::back_inserter(results));
    TORCH_CHECK(results.size() == operation.outputs.size(),
                "an operation has other results than were recorded");
    for (size_t k = 0; k < results.size(); ++k) put(operation.outputs[k], results[k]);
  }
  finish_calls_before(SIZE_MAX);
  return values[result_];
}

}  // namespace harmonium::detail
