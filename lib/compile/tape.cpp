#include "compile/tape.hpp"

#include <fmt/ranges.h>

#include "util/device.hpp"
#include "util/host.hpp"

namespace harmonium::detail {
namespace {

std::string shape_text(const Node* node) {
  return fmt::format("[{}{}{}]", node->has_rows() ? "rows, " : "",
                     node->height > 1 ? fmt::format("{}, ", node->height) : "", node->width);
}

std::string names_of(const std::vector<const Node*>& nodes) {
  std::vector<std::string> names;
  for (const auto* node : nodes) names.push_back(fmt::format("%{}", node->id));
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace

Tape::Tape(const Backend& backend, std::vector<const Node*> results, const Nodes& given,
           const Tracked& tracked)
    : results_(std::move(results)), steps_(schedule(results_, given, tracked)) {
  int64_t wide = 0;
  for (const auto& [step, phase, released] : steps_) {
    kernels_.push_back(backend.compile(step));
    for (const auto* node : backend.fuses() ? step.results : step.nodes) {
      if (!node->has_rows() || is_view(step.role)) continue;
      if (node->is_batched()) largest_ = std::max(largest_, node->height * node->width);
      if (!node->is_batched() && node->width >= 1 << 16) wide += node->width;
    }
  }
  // Chunks run again in the backward pass, so values without directions cause them only if they are very
  // wide.
  largest_ = std::max(largest_, wide / 4);
}

void Tape::run(Phase phase, Frame& frame) const {
  for (size_t i = 0; i < steps_.size(); ++i) {
    if (steps_[i].phase != phase) continue;
    kernels_[i](frame);
    for (const auto* node : steps_[i].released) frame[node] = {};
  }
}

int64_t Tape::chunk_of(int64_t rows, torch::Device device) const {
  if (largest_ == 0) return rows;
  // Each chunk repeats all the tape's calls, so it is worth more than a CPU's cache holds.
  return chunk_size(rows, std::max<int64_t>(numbers_in_a_chunk(device), 1 << 22) / largest_);
}

void Tape::run_on_rows(Frame& frame) const {
  const auto rows = frame.rows, chunk = chunk_of(rows, frame.options.device());
  if (chunk == rows) {
    run(Phase::on_rows, frame);
    return run(Phase::after_rows, frame);
  }
  std::map<const Node*, Value> given;
  std::map<const Node*, Tensor> gathered;  // Results with rows are joined, and sums over rows added up.
  for (const auto& [step, phase, released] : steps_) {
    if (phase != Phase::on_rows) continue;
    for (const auto* node : step.inputs) {
      if (node->has_rows() && frame[node].memory.defined()) given[node] = frame[node];
    }
    for (const auto* node : step.results) {
      if (!node->has_rows() || std::ranges::count(results_, node) > 0)
        gathered[node] = at::zeros(shape_of(*node, rows), frame.options);
    }
  }
  for (int64_t first = 0; first < rows; first += chunk) {
    poll_host();
    frame.rows = std::min(chunk, rows - first);
    for (const auto& [node, value] : given)
      frame[node] = {value.memory, value.offset + first * value.strides[0], value.strides};
    run(Phase::on_rows, frame);
    for (const auto& [node, whole] : gathered) {
      (node->has_rows() ? whole.narrow(0, first, frame.rows) : whole).add_(frame.tensor(node));
      frame[node] = {};
    }
  }
  frame.rows = rows;
  for (const auto& [node, value] : given) frame[node] = value;
  for (const auto& [node, whole] : gathered) frame.set(node, whole);
  run(Phase::after_rows, frame);
}

bool Tape::stores(const Node* node) const {
  return std::ranges::any_of(
      steps_, [&](const ScheduledStep& one) { return std::ranges::count(one.step.results, node) > 0; });
}

std::string Tape::text() const {
  static const std::map<OpRole, const char*> words{
      {OpRole::transpose, "transposed view"}, {OpRole::slice, "slice"},
      {OpRole::repeat, "repeated view"},      {OpRole::product, "matrix product"},
      {OpRole::outer, "outer product"},       {OpRole::pull_back, "autograd's gradient"}};
  std::string text;
  for (const auto& [step, phase, released] : steps_) {
    const auto sums = std::ranges::count_if(step.instructions, kernels::is_sum, &kernels::Instruction::code);
    const auto what = step.role == OpRole::pointwise ? fmt::format("fused region (pointwise: {}, sums: {})",
                                                                   std::ssize(step.instructions) - sums, sums)
                      : step.role == OpRole::call    ? fmt::format("call for '{}'", step.domain->origin)
                                                     : words.at(step.role);
    text += fmt::format("  {:<16} {} = {}{}{}\n", shape_text(step.domain), names_of(step.results), what,
                        step.inputs.empty() ? "" : " of ", names_of(step.inputs));
  }
  return text;
}

}  // namespace harmonium::detail
