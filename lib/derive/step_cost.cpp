// Each term's route and cost, for `explain`.
#include <torch/utils.h>

#include <ranges>

#include "derive/derivation.hpp"
#include "harmonium/derive.hpp"
#include "ir/ops/black_boxes.hpp"
#include "model/layer.hpp"

namespace harmonium {
namespace detail {
namespace {

/// A term that costs more plain gradients than this has its cause named.
constexpr double slow = 10;

std::string remedy_for(const std::string& cause) {
  static const std::vector<std::pair<std::string, std::string>> remedies{
      {"custom autograd function", "if it is elementwise, give it to register_operation"},
      {"::", "if it is elementwise, give it to register_operation"},
      {"item", "choose with where, and keep values in tensors"},
      {"random numbers", "draw the noise outside the energy, and pass it as context"},
      {"as_strided", "use unfold, view or an index"},
      {"cumprod", "for positive factors, write exp(cumsum(log x))"},
      {"prod", "for positive factors, write exp(sum(log x))"},
      {"det", "for matrices of 2 × 2 or 3 × 3, write the determinant out"},
      {"inv", "for matrices of 2 × 2 or 3 × 3, write the inverse out"},
      {"fft", "transform axes of at most 256 entries"},
      {"detour", "keep to real numbers of the model's own type, with the rows on the first axis"}};
  const auto found = std::ranges::find_if(
      remedies, [&](const auto& entry) { return cause.find(entry.first) != std::string::npos; });
  return found == remedies.end() ? "" : found->second;
}

/// The operations on the longest way from a value down to v, without those that only move or add entries.
std::string outline_of(const Node* node) {
  constexpr size_t most_names = 4;
  std::vector<std::string> names;
  while (!node->is_input() && node->has_rows()) {
    const bool is_plain = picks_of(*node) != nullptr ||
                          (node->as<Pointwise>() != nullptr && own_degree(*node, ~uint64_t{0}) <= 1);
    if (!is_plain && (names.empty() || names.back() != node->origin)) names.push_back(node->origin);
    node = *std::ranges::max_element(node->operands, {},
                                     [](const Node* x) { return std::pair(x->has_rows(), x->id); });
  }
  std::string text = names.size() > most_names ? "…" : "v";
  names.resize(std::min(names.size(), most_names));
  for (const auto& name : std::views::reverse(names)) text = fmt::format("{}({})", name, text);
  return text;
}

class TermCosts {
 public:
  explicit TermCosts(double plain_gradient) : unit_(plain_gradient) {}

  void add_score_terms(Derivation& derivation) {
    const auto v = sample_states(derivation.model(), typical_rows).v;
    auto* path = derivation.admit(Quantity::score_terms, v);
    if (path == nullptr)
      return add_general(derivation, Quantity::score_terms,
                         derivation.obstacle(Quantity::score_terms, typical_rows));
    const auto& plan = *derivation.analysis().plan;
    auto& program = *plan.program;
    for (const auto& [group, part] : plan.score_terms().required().by_terms) {
      Replacements pooled;
      for (const auto& squares : part.pooled) {
        if (pays(squares, v, path->constants()))
          pooled.insert(pooled_replacement(program, squares, plan.v, path->constants()));
      }
      auto adjoints = group.summands;
      for (const auto& [natural, moment] : plan.posterior().required().statistics)
        seed(program, adjoints, natural, (group.hidden ? -1 : 0) * moment);
      const std::vector values{differentiate(program, adjoints, plan.v), part.variance, part.curvature};
      const auto nodes = nodes_under(values, [&](const Node* node) { return !pooled.contains(node); });
      int64_t passes = 0;
      for (const auto* node : nodes)
        passes = std::max(passes, node->is_batched() && !pooled.contains(node) ? node->height : 0);
      const auto route = passes > 0        ? fmt::format("a pass for each of {} {}", passes,
                                                         passes == plan.v.width ? "units" : "directions")
                         : !pooled.empty() ? "pooled squares"
                         : part.strategy >= Jacobians::Strategy::sparse ? "local Hessians"
                                                                        : "closed form";
      add(group.hidden ? "the hidden units" : outline_of(group.summands.begin()->first), route,
          cost_of_values(plan, values, pooled), passes > 0 ? nodes : group.nodes);
    }
  }

  void add_flips(Derivation& derivation) {
    if (const auto obstacle = derivation.obstacle(Quantity::flip_differences, typical_rows);
        !obstacle.empty())
      return add_general(derivation, Quantity::flip_differences, obstacle);
    const auto& plan = *derivation.analysis().plan;
    const auto& flips = plan.flips().required();
    if (!flips.quadratic.matrix.is_zero() || !flips.quadratic.field.is_zero())
      add("the terms up to quadratic", "closed form", cost_of_flips(plan, flips.quadratic), {});
    for (const auto& part : flips.summands)
      add_part(outline_of(part.values.front().node), part, cost_of_flips(plan, part));
    if (plan.tree) add_tree(plan, plan.flipped_block(false));
    for (size_t i = 0; const auto& hidden : flips.hidden) {
      const auto& block = plan.hidden_layer[i++];
      if (hidden.moved.values.empty()) continue;
      const auto name = fmt::format("the hidden block '{}'", block.name);
      auto* path = derivation.admit(Quantity::flip_differences, derivation.analysis().v);
      const bool saturated = hidden.offset && path != nullptr &&
                             Evaluator(path->constants(), 1)(hidden.slopes.front())
                                 .abs()
                                 .gt(threshold(Threshold::largest_direct_weight))
                                 .any()
                                 .item<bool>();
      const auto cost = cost_of_flips(plan, hidden, block.units, saturated);
      hidden.slopes.empty() ? add_part(name, hidden.moved, cost) : add(name, "rank-one changes", cost, {});
    }
  }

  /// Of units of several kinds, or of counts.
  void add_moves(Derivation& derivation) {
    const auto blocks = derivation.model().modelled_layer();
    if (const auto obstacle = derivation.block_differences_obstacle(typical_rows, blocks); !obstacle.empty())
      return add_general(derivation, Quantity::flip_differences, obstacle);
    const auto& plan = *derivation.analysis().plan;
    const auto& moves = plan.moves().required();
    add("the terms up to quadratic", "closed form", cost_of_flips(plan, moves.quadratic), {});
    for (size_t i = 0; i < moves.slopes.size(); ++i) {
      if (moves.slopes[i].empty()) continue;
      const HiddenFlips flips{moves.slopes[i], {}, {plan.hidden().required().natural[i], {}, {}}};
      add(fmt::format("the hidden block '{}'", plan.hidden_layer[i].name), "rank-one changes",
          cost_of_flips(plan, flips, plan.hidden_layer[i].units), {});
    }
    for (const auto& block : blocks) {
      if (plan.tree && has_steps(block.units)) add_tree(plan, block);
    }
    for (const auto& block : moves.others.empty() ? Layer() : blocks) {
      if (!has_steps(block.units)) continue;
      const MovedPart part{{}, {}, {}, plan.other_moves(block).required().changes};
      add_part(outline_of(moves.others.begin()->first), part, cost_of_flips(plan, part));
    }
  }

  std::vector<StepCost::Term> terms;

 private:
  void add_general(Derivation& derivation, Quantity quantity, const std::string& obstacle) {
    const auto& cost = derivation.analysis().costs(quantity).general;
    terms.push_back({"the whole energy", "general: " + cost.words, cost.microseconds / unit_, obstacle,
                     remedy_for(obstacle)});
  }

  void add_tree(const Plan& plan, const Block& block) {
    add("the hidden units", "along the tree", cost_of_flips(plan, plan.tree_moves(block).required()), {});
  }

  void add_part(const std::string& name, const MovedPart& part, const Cost& cost) {
    const auto nodes = nodes_under(part.changes ? std::vector{*part.changes} : part.values);
    add(name,
        !part.changes      ? "evaluated again for each of " +
                                 counted(part.colouring.count, part.colouring.plain() ? "unit" : "colour")
        : part.by_gradient ? "one gradient"
        : std::ranges::any_of(nodes, &Node::is_batched) ? "rank-one changes"
                                                        : "local changes",
        cost, nodes);
  }

  /// Terms of one name and route are listed as one.
  void add(const std::string& name, const std::string& route, const Cost& cost, const Nodes& nodes) {
    const auto same = std::ranges::find_if(
        terms, [&](const auto& term) { return term.term == name && term.route == route; });
    auto& term = same != terms.end() ? *same : terms.emplace_back(name, route);
    term.gradients += cost.microseconds / unit_;
    // A black box makes all that follows it dense. Without one, the largest step is the cause.
    const auto blame = [](const Node* node) {
      const auto effort = node->op->effort(*node);
      return std::pair(box_of(*node) != nullptr, (node->has_rows() ? static_cast<double>(node->height) : 0) *
                                                     (30 * effort.numbers + effort.products));
    };
    if (term.gradients <= slow || nodes.empty()) return;
    const auto* cause = *std::ranges::max_element(nodes, {}, blame);
    const auto* box = box_of(*cause);
    term.operation = cause->origin;
    if (box != nullptr) term.remedy = remedy_for(box->call ? cause->origin : "detour");
  }

  double unit_;
};

}  // namespace
}  // namespace detail

StepCost explain_step(Model& model) {
  using namespace detail;
  const auto routes = explain(model).routes;
  const Inspecting inspecting;
  const torch::NoGradGuard no_gradients;
  Derivation derivation(model);
  const auto few = sample_states(model, derivation.analysis().distinct_rows);
  const auto [plain_gradient, fixed] = overhead_of_step(derivation.energy().record(few.v, few.h));
  TermCosts costs(plain_gradient);
  if (routes.at("score_terms").path != "refused") costs.add_score_terms(derivation.on_real_line());
  if (routes.at("flip_differences").path != "refused")
    uniform_discrete_units(model.visible_layer()) ? costs.add_flips(derivation) : costs.add_moves(derivation);
  StepCost step{costs.terms.empty() ? 0 : fixed / plain_gradient, costs.terms};
  for (const auto& term : step.terms) step.gradients += term.gradients;
  if (!step.terms.empty()) step.gradients = std::max(step.gradients, 1.0);
  std::ranges::stable_sort(step.terms, std::greater(), &StepCost::Term::gradients);
  return step;
}

}  // namespace harmonium
