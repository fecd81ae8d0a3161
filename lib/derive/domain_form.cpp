#include "derive/domain_form.hpp"

#include <torch/utils.h>

#include <numbers>
#include <ranges>

#include "derive/energy_structure.hpp"
#include "derive/parameter_copy.hpp"
#include "ir/calculus.hpp"
#include "ir/op.hpp"
#include "ir/ops/call.hpp"
#include "model/layer.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

[[noreturn]] void refuse_angle(const Block& block, const std::string& how) {
  fail(
      "the energy is not periodic in the angles of block '{}': {}. Read an angle only through cos and sin of "
      "whole multiples of it, as in cos(a − b) or sin(2a + phase)",
      block.name, how);
}

/// Follows the columns that still move with an angle as a straight line does, until a periodic function takes
/// them in. Returns the operation by which one gets past that; empty if none does.
std::string way_past_waves(const Expr& energy, const Node* input, const Block& block) {
  static const std::set<std::string> periodic{"cos", "sin", "tan", "remainder"};
  std::map<const Node*, std::vector<bool>> bare;
  std::fill_n((bare[input] = std::vector<bool>(input->width)).begin() + block.offset, block.units.width(),
              true);
  const auto nodes = nodes_under({energy});
  for (const auto* node : std::views::reverse(nodes)) {
    const auto reads_bare = [&](const Node* operand) { return bare.contains(operand); };
    if (std::ranges::none_of(node->operands, reads_bare) || periodic.contains(called_name(*node))) continue;
    const auto* map = node->as<Linear>();
    const auto* picks = picks_of(*node);
    const auto* targets = map != nullptr ? map->targets() : nullptr;
    const bool entrywise = node->as<Pointwise>() != nullptr;
    std::vector<bool> own(node->width, !entrywise && picks == nullptr && targets == nullptr);
    for (const auto* operand : node->operands | std::views::filter(reads_bare)) {
      const auto& from = bare.at(operand);
      for (int64_t j = 0; (entrywise || picks != nullptr) && j < node->width; ++j) {
        const auto source = picks != nullptr ? (*picks)[j] : j % operand->width;
        if (source >= 0 && from[source]) own[j] = true;
      }
      for (int64_t j = 0; picks == nullptr && targets != nullptr && j < operand->width; ++j) {
        if ((*targets)[j] >= 0 && from[j]) own[(*targets)[j]] = true;
      }
    }
    if (std::ranges::find(own, true) == own.end()) continue;
    if (entrywise && own_degree(*node, input->inputs) > 1) return node->origin;
    bare[node] = own;
  }
  return bare.contains(energy.node) ? energy.node->origin : "";
}

/// The waves' frequencies must be whole, at any parameters. So some whole turns of some angles change
/// nothing.
bool survives_turns(Model& model, const Block& block, std::optional<size_t> hidden_block,
                    torch::ScalarType type) {
  const ScopedParameterCopy parameter_copy(model, type);
  parameter_copy.nudge(Nudge::away_from_zero, 0.3);
  auto [v, h] = sample_states(model, 16);
  const Energy energy(model, 0);
  const auto before = energy(v, h).clone();
  const auto angles = hidden_block ? h[*hidden_block] : v.narrow(1, block.offset, block.units.width());
  angles.add_(torch::randint(-3, 4, angles.sizes(), make_generator(0), torch::kDouble).to(v.options()),
              2 * std::numbers::pi);
  const double tolerance = type == torch::kDouble ? 1e-9 : 1e-3;
  return !((energy(v, h) - before).abs() > tolerance * (1 + before.abs().max())).any().item<bool>();
}

}  // namespace

void require_periodic(Model& model, const Plan* plan, torch::ScalarType probe_type) {
  const torch::NoGradGuard no_gradients;
  const auto require = [&](const Block& block, std::optional<size_t> hidden_block) {
    if (!is_angle(block.units)) return;
    if (plan != nullptr) {
      const auto way = way_past_waves(plan->energy, (hidden_block ? plan->h[*hidden_block] : plan->v).node,
                                      {"", block.units, hidden_block ? 0 : block.offset});
      if (!way.empty())
        refuse_angle(block, fmt::format("they reach it by '{}' with no cos or sin on the way", way));
    }
    if (!survives_turns(model, block, hidden_block, probe_type))
      refuse_angle(
          block, "it changes with a whole turn, as it does for a frequency that is learned or is a fraction");
  };
  for (const auto& block : model.modelled_layer()) require(block, std::nullopt);
  for (size_t i = 0; i < model.hidden_layer().size(); ++i) require(model.hidden_layer()[i], i);
}

std::set<int64_t> singular_edges(Model& model, torch::ScalarType probe_type) {
  std::set<int64_t> offsets;
  for (const auto& [name, units, offset] : model.modelled_layer()) {
    if (!is_compact(units)) continue;
    const ScopedParameterCopy parameter_copy(model, probe_type);
    parameter_copy.nudge(Nudge::away_from_zero, 0.3);
    const auto [v, h] = sample_states(model, 2);
    const auto own = v.narrow(1, offset, units.width()),
               edge = domain_of(units).edge(units, own.slice(0, 0, 1));
    if (edge.size(0) == 0) continue;
    own.copy_(edge);
    const Differentiating enabled;
    const auto x = variable(v), energy = Energy(model, 0)(x, h), slope = derivative(energy, x, true);
    const auto bend = derivative(slope, x, false);
    if (!(energy.sum() + (slope + bend).narrow(1, offset, units.width()).sum()).isfinite().item<bool>())
      offsets.insert(offset);
  }
  return offsets;
}

}  // namespace harmonium::detail
