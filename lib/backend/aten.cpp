#include <torch/csrc/autograd/autograd.h>

#include "backend/accelerator.hpp"
#include "backend/backend.hpp"
#include "ir/vjp.hpp"
#include "util/autograd.hpp"
#include "util/device.hpp"

namespace harmonium::detail {
namespace {

void take_view(OpRole role, const Node* node, Frame& frame) {
  const auto& whole = frame[node->operands[0]];
  auto& view = frame[node] = {whole.memory, whole.offset, whole.strides};
  if (role == OpRole::transpose) std::swap(view.strides[1], view.strides[2]);
  if (role == OpRole::slice) view.offset += picks_of(*node)->front() * view.strides[2];
  if (node->width == 1) view.strides[2] = 0;
  if (node->has_rows() && !node->operands[0]->has_rows()) view.strides[0] = 0;
}

void evaluate_step(const Step& step, Frame& frame) {
  Constants constants{nullptr, {}, frame.options};
  Evaluator evaluate(constants, frame.rows, frame.generator);
  if (step.tracked.empty()) {
    for (const auto* input : step.inputs) evaluate.set(input, frame.tensor(input));
    for (const auto* result : step.results) frame.set(result, evaluate.value(result));
    return;
  }
  const Differentiating enabled;
  const auto* node = step.results.front();
  const auto graph = std::make_shared<Value::Graph>();
  for (const auto* input : step.inputs) evaluate.set(input, frame.tensor(input).variable_data());
  for (size_t k = 0; k < node->operands.size(); ++k) {
    const auto& operand = graph->operands.emplace_back(evaluate.value(node->operands[k]));
    if (step.tracked[k]) operand.requires_grad_();
  }
  graph->result = evaluate.value(node);
  frame.set(node, graph->result);
  frame[node].graph = graph;
}

void pull_back(const Step& step, Frame& frame) {
  const auto* node = step.results.front()->operands[0];
  const auto graph = frame[node].graph;
  std::vector<Tensor> wanted, found(step.results.size());
  for (const auto* result : step.results) wanted.push_back(graph->operands[pulled_operand(*result)]);
  if (graph->result.requires_grad()) {
    const auto adjoint = frame.tensor(step.results.front()->operands[1]).view_as(graph->result);
    found = torch::autograd::grad({graph->result}, wanted, {adjoint}, /*retain_graph=*/true, false,
                                  /*allow_unused=*/true);
  }
  for (size_t i = 0; i < wanted.size(); ++i) {
    // An operand that stands twice has its whole gradient in its first place.
    const bool repeated = std::any_of(wanted.begin(), wanted.begin() + static_cast<int64_t>(i),
                                      [&](const Tensor& x) { return x.is_same(wanted[i]); });
    const bool is_zero = repeated || !found[i].defined() || found[i]._is_zerotensor();
    frame.set(step.results[i], is_zero ? torch::zeros_like(wanted[i]) : found[i]);
  }
}

}  // namespace

Kernel Backend::compile(const Step& step) const {
  if (step.role == OpRole::transpose || step.role == OpRole::slice || step.role == OpRole::repeat)
    return [role = step.role, node = step.results.front()](Frame& frame) { take_view(role, node, frame); };
  return [step, run = step.role == OpRole::pull_back ? pull_back : evaluate_step](Frame& frame) {
    run(step, frame);
  };
}

const Backend& Backend::of(torch::Device device) {
  static const Backend aten;
  if (!kernels_allowed() || threshold(Threshold::fuse_regions) == 0) return aten;
  return is_host(device) ? cpu_backend() : Accelerator::of(device) != nullptr ? cuda_backend() : aten;
}

const Accelerator*& Accelerator::slot(c10::DeviceType type) {
  static std::array<const Accelerator*, c10::COMPILE_TIME_MAX_DEVICE_TYPES> provided{};
  return provided.at(static_cast<size_t>(type));
}

}  // namespace harmonium::detail
