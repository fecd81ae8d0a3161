#include "compile/function.hpp"

#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/csrc/autograd/graph_task.h>
#include <torch/utils.h>

#include <torch/csrc/autograd/functions/accumulate_grad.h>
#include "backend/buffers.hpp"
#include "backend/replay.hpp"
#include "capture/inspect.hpp"
#include "capture/record.hpp"
#include "util/autograd.hpp"
#include "util/device_arithmetic.hpp"
#include "util/host.hpp"
#include "util/thresholds.hpp"
#include "util/value_checks.hpp"

namespace harmonium::detail {
namespace {

/// While it lives, LibTorch's operations keep no history, and the type that they are given.
struct InTape {
  torch::NoGradGuard no_gradients;
  c10::impl::ExcludeDispatchKeyGuard no_autocast{c10::autocast_dispatch_keyset};
};

/// Whether only LibTorch's operations can read it: it is wrapped by a transform, carries a tangent, or has no
/// memory.
bool is_wrapped(const Tensor& x) {
  constexpr auto keys = c10::functorch_transforms_ks |
                        c10::DispatchKeySet({c10::DispatchKey::ZeroTensor, c10::DispatchKey::Negative,
                                             c10::DispatchKey::Python});
  return x.defined() && (x.key_set().has_any(keys) || !x.has_storage() || x._fw_grad(0).defined());
}

}  // namespace

/// What the backward pass needs of one call.
struct CompiledFunction::Call : torch::CustomClassHolder {
  std::shared_ptr<CompiledFunction> function;
  Passes* passes = nullptr;
  std::vector<torch::autograd::Edge> edges;  // Of the leaves; invalid where no gradient is needed.
  std::vector<Tensor> copies;                // Of the small leaves.
  std::optional<Frame> frame;
  torch::Device device = torch::kCPU;
  bool saved = false;

  std::vector<Tensor> backward(const std::vector<Tensor>& leaves, const std::vector<Tensor>& upstream) {
    const InTape in_tape;
    const CheckTiming checked_before(nullptr);
    std::vector<bool> used;
    for (const auto& x : upstream) used.push_back(x.defined());
    std::unique_lock compiling(function->compiling_);
    const auto& [tape, nodes] = passes->backward(used, saved);
    auto own = frame.value();
    own.values.resize(function->program_.size());
    compiling.unlock();
    if (!torch::autograd::get_current_graph_task_keep_graph()) frame.reset();

    for (size_t i = 0; i < leaves.size(); ++i) own.set(function->leaves_[i], leaves[i]);
    for (size_t i = 0; i < upstream.size(); ++i) {
      if (const auto* node = passes->upstream()[i]; node != nullptr && used[i]) own.set(node, upstream[i]);
    }
    tape.run(Phase::before_rows, own);
    tape.run_on_rows(own);
    std::vector<size_t> places;
    std::vector<Value> values;
    std::vector<c10::DimVector> shapes;
    for (size_t i = 0, next = 0; i < leaves.size(); ++i) {
      if (!edges[i].is_valid() || nodes[next++] == nullptr) continue;
      places.push_back(i);
      values.push_back(own[nodes[next - 1]]);
      shapes.emplace_back(leaves[i].sizes());
    }
    own.values.clear();
    std::vector<Tensor> gradients(leaves.size());
    for (size_t k = 0; auto& gradient : own.take(std::move(values), tape.results(), shapes))
      gradients[places[k++]] = std::move(gradient);
    return gradients;
  }

  std::vector<Tensor> backward_by_aten(std::vector<Tensor> leaves,
                                       const std::vector<Tensor>& upstream) const {
    const bool differentiable = torch::GradMode::is_enabled();
    const Differentiating enabled;
    const CheckTiming checked_before(nullptr);
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
    std::vector<Tensor> variables, roots, weights, gradients(leaves.size());
    for (size_t i = 0; i < leaves.size(); ++i) {
      if (!edges[i].is_valid()) continue;
      const auto linked = leaves[i].detach();
      torch::autograd::impl::set_gradient_edge(linked, edges[i]);
      variables.push_back(leaves[i] = linked.alias());
    }
    for (size_t i = 0; const auto& output : function->by_aten(leaves)) {
      if (!upstream[i++].defined() || !output.requires_grad()) continue;
      roots.push_back(output);
      weights.push_back(upstream[i - 1]);
    }
    if (roots.empty()) return gradients;
    const auto found =
        torch::autograd::grad(roots, variables, weights, true, differentiable, /*allow_unused=*/true);
    for (size_t i = 0, next = 0; i < leaves.size(); ++i)
      gradients[i] = edges[i].is_valid() ? found[next++] : Tensor();
    return gradients;
  }
};

struct CompiledFunction::Differentiated : torch::autograd::Function<Differentiated> {
  static std::vector<Tensor> forward(torch::autograd::AutogradContext* context, at::TensorList given,
                                     const c10::intrusive_ptr<Call>& call, Constants* constants) {
    const InTape in_tape;
    const auto& function = *call->function;
    static const auto nothing = at::empty({0});  // With it, autograd refuses a second pass as it always does.
    // Vectors and small matrices are copied. A write into any other leaf is autograd's usual error.
    std::vector<Tensor> leaves, watched{nothing};
    for (size_t i = 0; i < given.size(); ++i) {
      const auto* node = function.leaves_[i];
      const bool copied = !node->has_rows() && (node->height == 1 || given[i].numel() <= 1 << 15);
      leaves.push_back(copied || given[i].is_inference() ? buffer_with(given[i]) : given[i].tensor_data());
      call->copies.push_back(copied ? leaves.back() : Tensor());
      if (!copied) watched.push_back(leaves.back());
    }
    const auto rows = given.front().size(0);
    call->saved = call->passes->saving().chunk_of(rows, constants->options.device()) == rows;
    const auto& tape = call->saved ? call->passes->saving() : call->passes->plain();
    auto& frame = call->frame.emplace(function.started(tape, *constants, leaves, false));
    tape.run_on_rows(frame);
    auto outputs = function.take_outputs(tape, frame);

    context->save_for_backward(std::move(watched));
    context->saved_data["call"] = c10::IValue::make_capsule(call);
    context->set_materialize_grads(false);
    std::vector<Tensor> fixed;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (call->passes->upstream()[i] == nullptr) fixed.push_back(outputs[i]);
    }
    context->mark_non_differentiable(fixed);
    return outputs;
  }

  static std::vector<Tensor> backward(torch::autograd::AutogradContext* context,
                                      const std::vector<Tensor>& upstream) {
    const auto watched = context->get_saved_variables();
    const auto call = c10::static_intrusive_pointer_cast<Call>(context->saved_data["call"].toCapsule());
    // A loss that is kept for a log must not keep the intermediate values.
    if (!torch::autograd::get_current_graph_task_keep_graph()) context->saved_data.clear();
    const DeviceArithmetic exact(call->device);
    auto leaves = call->copies;
    for (size_t next = 1; auto& leaf : leaves) leaf = leaf.defined() ? leaf : watched[next++];
    auto gradients = torch::GradMode::is_enabled() || std::ranges::any_of(upstream, is_wrapped)
                         ? call->backward_by_aten(leaves, upstream)
                         : call->backward(leaves, upstream);
    gradients.resize(gradients.size() + 2);
    return gradients;
  }
};

CompiledFunction::CompiledFunction(const std::shared_ptr<Program>& source, const std::vector<Expr>& inputs,
                                   const std::vector<Output>& outputs, const Replacements& replacements,
                                   bool for_host)
    : source_(source) {
  Rewriter rewrite(program_, replacements, for_host);
  for (const auto& input : inputs) {
    source_leaves_.push_back(input.node);
    leaves_.push_back(rewrite(input.node));
  }
  std::vector<Expr> values;
  for (const auto& [value, drops_width, detached] : outputs) {
    source_outputs_.push_back(
        {values.emplace_back(source->materialise(detached ? source->detach(value) : value)), drops_width});
    outputs_.push_back(rewrite(values.back().node));
  }
  // What is replaced may read other recorded values than its replacement.
  for (const auto* node : nodes_under(values)) {
    if (slot_of(*node)) rewrite(node);
  }
  for (const auto& [original, copy] : rewrite.recorded) {
    source_leaves_.push_back(original);
    leaves_.push_back(copy);
  }
  forward_nodes_ = program_.size();
}

std::vector<Tensor> CompiledFunction::leaves_of(Constants& constants,
                                                const std::vector<Tensor>& inputs) const {
  auto leaves = inputs;
  for (size_t i = inputs.size(); i < leaves_.size(); ++i) {
    const auto& x = constants.recorded[slot_of(*leaves_[i]).value()];
    const bool as_it_is =
        x.layout() == torch::kStrided && x.is_contiguous() && x.dtype() == constants.options.dtype() &&
        x.device() == constants.options.device() && x.numel() == leaves_[i]->height * leaves_[i]->width;
    leaves.push_back(as_it_is ? x : Evaluator(constants, 1).value(source_leaves_[i]));
  }
  return leaves;
}

Passes& CompiledFunction::passes_for(torch::Device device, const std::vector<bool>& tracked) {
  const auto& backend = Backend::of(device);
  std::vector<const Node*> leaves;
  for (size_t i = 0; i < tracked.size(); ++i) {
    if (tracked[i]) leaves.push_back(leaves_[i]);
  }
  const std::scoped_lock compiling(compiling_);
  return passes_
      .try_emplace({&backend, leaves.empty() ? std::vector<bool>() : tracked}, program_, backend, outputs_,
                   leaves)
      .first->second;
}

Frame CompiledFunction::started(const Tape& tape, Constants& constants, const std::vector<Tensor>& leaves,
                                bool keep) const {
  Frame frame(forward_nodes_, leaves.front().size(0), constants.options);
  const auto kept = keep ? constants.kept[&tape] : nullptr;
  if (kept) frame.values = *std::static_pointer_cast<const std::vector<Value>>(kept);
  const auto set_leaves = [&](bool with_rows) {
    for (size_t i = 0; i < leaves.size(); ++i) {
      if (leaves_[i]->has_rows() == with_rows) frame.set(leaves_[i], leaves[i]);
    }
  };
  if (!kept) {
    set_leaves(false);
    tape.run(Phase::before_rows, frame);
    if (keep) constants.kept[&tape] = std::make_shared<const std::vector<Value>>(frame.values);
  }
  set_leaves(true);
  return frame;
}

c10::DimVector CompiledFunction::shape_of_output(size_t i, int64_t rows) const {
  auto shape = shape_of(*outputs_[i], rows);
  if (source_outputs_[i].drops_width) shape.resize(outputs_[i]->has_rows() ? 1 : 0);
  return shape;
}

std::vector<Tensor> CompiledFunction::take_outputs(const Tape& tape, Frame& frame) const {
  std::vector<Value> values, saved(frame.values.size());
  std::vector<c10::DimVector> shapes;
  for (size_t i = 0; const auto* node : tape.results()) {
    (i < outputs_.size() ? values.emplace_back() : saved[node->id]) = frame[node];
    if (i < outputs_.size()) shapes.push_back(shape_of_output(i++, frame.rows));
  }
  frame.values = std::move(saved);
  return frame.take(std::move(values), outputs_, shapes);
}

std::vector<Tensor> CompiledFunction::by_aten(const std::vector<Tensor>& leaves) const {
  const auto rows = leaves.front().size(0);
  Constants constants{source_, {}, leaves.front().options()};
  Evaluator evaluate(constants, rows);
  for (size_t i = 0; i < leaves.size(); ++i) {
    const auto* node = source_leaves_[i];
    evaluate.set(node, node->has_rows() ? leaves[i] : leaves[i].view(shape_of(*node, rows)));
  }
  std::vector<Tensor> outputs;
  for (const auto& output : source_outputs_)
    outputs.push_back(evaluate(output.value).reshape(shape_of_output(outputs.size(), rows)));
  return outputs;
}

std::vector<Tensor> CompiledFunction::operator()(Constants& constants, const std::vector<Tensor>& inputs) {
  const auto leaves = leaves_of(constants, inputs);
  // The record of an energy that calls this model must see each operation.
  if (!kernels_allowed() || is_recording() || std::ranges::any_of(leaves, is_wrapped)) return by_aten(leaves);
  std::vector<bool> tracked;
  for (const auto& leaf : leaves) tracked.push_back(torch::GradMode::is_enabled() && leaf.requires_grad());
  auto& passes = passes_for(constants.options.device(), tracked);
  if (passes.upstream().empty()) {
    const InTape in_tape;
    auto frame = started(passes.plain(), constants, leaves, true);
    passes.plain().run_on_rows(frame);
    return take_outputs(passes.plain(), frame);
  }
  const auto call = c10::make_intrusive<Call>();
  call->function = shared_from_this();
  call->passes = &passes;
  call->device = constants.options.device();
  for (const auto& leaf : leaves)
    call->edges.push_back(leaf.requires_grad() ? torch::autograd::impl::gradient_edge(leaf)
                                               : torch::autograd::Edge());
  return Differentiated::apply(at::TensorList(leaves), call, &constants);
}

std::vector<Tensor> CompiledFunction::iterate(Constants& constants, const std::vector<Tensor>& inputs,
                                              int64_t count, Generator* generator) {
  const InTape in_tape;
  const auto& tape = passes_for(constants.options.device(), {}).plain();
  auto frame = started(tape, constants, leaves_of(constants, inputs), true);
  frame.generator = generator;
  Sweeps sweeps(constants.options.device(), count, generator != nullptr ? *generator : Generator());
  std::vector<Tensor> state(outputs_.size());
  const Accelerator::Work sweep = [&] {
    tape.run_on_rows(frame);
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (sweeps.may_replay()) {
        sweeps.carry(state[i], frame.tensor(outputs_[i]));
        frame.set(outputs_[i], state[i]);
      }
      frame[leaves_[i]] = frame[outputs_[i]];
    }
  };
  for (int64_t done = 0; done < count; ++done) {
    poll_host();
    sweeps.run(sweep);
  }
  return take_outputs(tape, frame);
}

std::string CompiledFunction::text(Constants& constants) {
  std::vector<bool> tracked;
  for (const auto* leaf : leaves_)
    tracked.push_back(slot_of(*leaf) && constants.recorded[slot_of(*leaf).value()].requires_grad());
  auto& passes = passes_for(constants.options.device(), tracked);
  if (passes.upstream().empty()) return " forward\n" + passes.plain().text();
  const std::scoped_lock compiling(compiling_);
  return " forward\n" + passes.saving().text() + " backward\n" +
         passes.backward(std::vector(outputs_.size(), true), true).first.text();
}

void accumulate_gradients(const Tensor& loss) {
  auto* step =
      dynamic_cast<torch::autograd::CppNode<CompiledFunction::Differentiated>*>(loss.grad_fn().get());
  const auto sink = [](const torch::autograd::Edge& edge) {
    return dynamic_cast<torch::autograd::AccumulateGrad*>(edge.function.get());
  };
  const auto is_plain = [&](const torch::autograd::Edge& edge) {
    auto* end = sink(edge);
    return !edge.is_valid() ||
           (end != nullptr && end->tensor_pre_hooks().empty() && end->pre_hooks().empty() &&
            end->post_hooks().empty() && !end->tensor_post_acc_grad_hooks());
  };
  if (step == nullptr || loss.dim() != 0 || has_hooks(loss) ||
      !std::ranges::all_of(step->next_edges(), is_plain))
    return loss.backward();
  const torch::NoGradGuard no_gradients;
  std::vector<Tensor> upstream(step->num_inputs());
  upstream[loss.output_nr()] = at::ones({}, loss.options());
  const auto gradients = CompiledFunction::Differentiated::backward(&step->ctx_, upstream);
  for (size_t i = 0; i < step->next_edges().size(); ++i) {
    if (!gradients[i].defined()) continue;
    auto& total = sink(step->next_edge(i))->variable.mutable_grad();
    total = total.defined() ? total + gradients[i] : gradients[i];
  }
}

}  // namespace harmonium::detail
