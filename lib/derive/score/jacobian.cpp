#include "derive/score/jacobian.hpp"

#include "derive/score/summed_gram.hpp"
#include "ir/ops/arithmetic.hpp"
#include "util/thresholds.hpp"

namespace harmonium::detail {
namespace {

/// A constant pass serves all the rows of a typical batch.
constexpr double share_of_constant_pass = 0.01;

}  // namespace

Jacobians::Jacobians(Program& program, const Expr& input, const Index& columns)
    : program_(program),
      input_(input),
      routes_(program, input,
              columns.empty() ? number(1, input.width)
                              : program.scatter(number(1, std::ssize(columns)), columns, input.width)),
      whole_{{}, Reach(input, 1, true)},
      without_cuts_{[this](const Node* node) { return sources_of(node).is_cut; },
                    Reach(input, 1, true, [this](const Node* node) { return sources_of(node).is_cut; })} {}

void Jacobians::prefer(Strategy strategy) {
  sums_first_ = strategy == Strategy::summed;
  if (strategy >= Strategy::sparse) sparse_.emplace(routes_, strategy == Strategy::sparse_after_filters);
}

const Jacobians::Sources& Jacobians::sources_of(const Node* node) {
  if (const auto known = sources_.find(node); known != sources_.end()) return known->second;
  Sources found{node == input_.node, {}};
  for (const auto* operand : node->operands) {
    if (!routes_.varies(node) || !routes_.varies(operand)) continue;
    const auto& inner = sources_of(operand);
    found.input = found.input || inner.input;
    found.cuts.insert(inner.cuts.begin(), inner.cuts.end());
  }
  int64_t directions = found.input ? input_.width : 0;
  for (const auto* cut : found.cuts) directions += cut->width;
  const bool mixes = !node->is_input() && node->as<Pointwise>() == nullptr && picks_of(*node) == nullptr;
  const auto widest =
      node->width == 1 ? directions - 1 : directions / threshold(Threshold::directions_for_each_cut);
  const bool narrow = node->width <= std::min(threshold(Threshold::widest_cut), widest);
  return sources_[node] = mixes && narrow ? Sources{false, {node}, true} : found;
}

Jacobians::Cut& Jacobians::cut_at(const Node* node) {
  if (const auto known = cuts_.find(node); known != cuts_.end()) return known->second;
  const auto each = program_.identity(node->width);
  Adjoints adjoints{{node, each}};
  const auto gradient =
      program_.multiply(differentiate(program_, adjoints, input_), routes_.of(input_).front().factor);
  const auto& frozen = without_cuts_.frozen;
  return cuts_
      .emplace(node, Cut{gradient,
                         {routes_, node, each, frozen},
                         {routes_, input_.node, gradient},
                         {routes_, input_.node, gradient, frozen}})
      .first->second;
}

Tangents& Jacobians::pass(Band& band, const Colouring& colouring) {
  for (auto& [colours, tangents] : band.passes) {
    if (colours.colour_of == colouring.colour_of) return tangents;
  }
  const auto directions = program_.indicator(colouring.colour_of, colouring.count);
  return band.passes.emplace_back(colouring, Tangents(routes_, input_.node, directions, band.frozen)).second;
}

/// A pass that has already gone through the values serves again, whatever its number of colours.
Colouring Jacobians::colouring_for(Band& band, const std::vector<Expr>& values) {
  const auto sets = band.reach.of(values);
  for (const auto& [colours, tangents] : band.passes) {
    const bool known = std::ranges::all_of(values, [&](const Expr& x) { return tangents.knows(x); });
    if (known && band.reach.fits(colours, sets)) return colours;
  }
  return band.reach.colouring(sets);
}

std::pair<Expr, double> Jacobians::banded_gram(Band& band, const Expr& a, const Expr& b, bool build) {
  const bool frozen = band.frozen && !(sources_of(a.node).input && sources_of(b.node).input);
  if (const auto closed = frozen ? number(0, a.width) : routes_.gram(a, b, band.frozen)) return {*closed, 0};
  const auto colouring = colouring_for(band, {a, b});
  const bool affine = beyond_degree(a, input_, 1) == nullptr && beyond_degree(b, input_, 1) == nullptr;
  const double passes = static_cast<double>(colouring.count) * (affine ? share_of_constant_pass : 1);
  if (!build) return {{}, passes};
  auto& tangents = pass(band, colouring);
  return {program_.fold(program_.multiply(tangents.of(a), tangents.of(b))), passes};
}

Expr Jacobians::whole_gram(const Expr& a, const Expr& b) {
  const auto [gram, passes] = banded_gram(whole_, a, b, true);
  const bool known = std::ranges::count(pooled_, gram, &PooledSquares::gram) > 0;
  if (a == b && a.scale == 1 && passes == static_cast<double>(input_.width) && !known) {
    if (const auto found = as_pooled_squares(routes_, *a.node, gram)) pooled_.push_back(*found);
  }
  return gram;
}

std::optional<Expr> Jacobians::sparse_gram(const Expr& a, const Expr& b) {
  if (!sparse_) return std::nullopt;
  // A sparse Jacobian is not split into chunks of rows, so it may not be much larger than the energy's own
  // values.
  int64_t widest = 1 << 16;
  for (const auto* node : nodes_under({a, b})) widest = std::max(widest, node->has_rows() ? node->width : 0);
  return sparse_->gram(a, b, 8 * widest);
}

Expr Jacobians::open_gram(const Expr& a, const Expr& b) {
  if (const auto sparse = sparse_gram(a, b)) return *sparse;
  auto cuts = sources_of(a.node).cuts;
  cuts.merge(Nodes(sources_of(b.node).cuts));
  const bool of_one_cut = a == b && sources_of(a.node).is_cut;
  double passes = banded_gram(without_cuts_, a, b, false).second;
  for (const auto* cut : cuts) passes += static_cast<double>(cut->width) * (of_one_cut ? 1 : 3);
  if (cuts.empty() || banded_gram(whole_, a, b, false).second <= passes) return whole_gram(a, b);
  if (of_one_cut) {
    const auto squares = program_.sum(program_.power(a.scale * cut_at(a.node).gradient, 2));
    return squares.is_zero() ? number(0, a.width) : program_.transpose(squares);
  }

  // With ∇a = Bₐ + Σ fₐ·r over the cuts' gradients r: ∇a·∇b = Bₐ·B_b + Σ (Bₐ·r) f_b + fₐ (∇b·r).
  auto total = banded_gram(without_cuts_, a, b, true).first;
  for (const auto* node : cuts) {
    auto& cut = cut_at(node);
    const auto first = program_.multiply(cut.frozen.of(a), cut.from_cut.of(b));
    const auto second = program_.multiply(cut.from_cut.of(a), cut.whole.of(b));
    total = program_.add(total, program_.fold(program_.add(first, second)));
  }
  return total;
}

Expr Jacobians::gram(const Expr& a, const Expr& b) {
  const auto first = routes_.of(a), second = routes_.of(b);
  // The closed form would take a sum of columns for a dense matrix.
  const auto has_sum = [](const auto& routes) {
    return std::ranges::any_of(routes, [](const auto& route) { return is_sum_of_groups(*route.core); });
  };
  const bool sparse_first =
      sparse_ && !first.empty() && !second.empty() && (has_sum(first) || has_sum(second));
  if (const auto closed = sparse_first ? std::nullopt : routes_.gram(a, b, {})) return *closed;
  const auto &left = first.front(), &right = second.front();
  if (first.size() > 1 || second.size() > 1 || left.picks != right.picks ||
      left.core->width != right.core->width)
    return open_gram(a, b);
  return program_.multiply(program_.multiply(left.factor, right.factor),
                           routes_.picked(open_gram(left.core, right.core), left.picks));
}

Expr Jacobians::laplacian(const Adjoints& adjoints) {
  Expr total;
  for (const auto& [node, adjoint] : adjoints) {
    if (!routes_.varies(node) || node->is_input() || node->as<Pointwise>() != nullptr ||
        node->as<Linear>() != nullptr)
      continue;
    auto& tangents = pass(whole_, colouring_for(whole_, {node}));
    std::vector<Expr> moves;
    for (const auto* operand : node->operands) moves.push_back(tangents.of(operand));
    program_.set_origin(node->origin);
    total = program_.add(total, program_.fold(node->op->hessian_form(program_, *node, adjoint, moves)));
  }
  for (const auto& [weight, a, b] : second_order_terms(program_, adjoints, input_)) {
    const auto summed =
        sums_first_ && !routes_.gram(a, b, {}) ? summed_gram(routes_, weight, a, b) : std::nullopt;
    total = program_.add(total, summed ? *summed : inner_product_of(program_, weight, gram(a, b)));
  }
  return total;
}

Expr Jacobians::along(const Colouring& colouring, const Expr& x) { return pass(whole_, colouring).of(x); }

Expr Jacobians::outer(const Expr& weight, const Expr& a, const Expr& b) {
  for (const auto& [local, other] : {std::pair(a, b), std::pair(b, a)}) {
    const auto routes = routes_.of(local);
    if (routes.size() != 1 || routes[0].core != input_.node) continue;
    const auto scaled = program_.multiply(matrix(other), program_.multiply(weight, routes[0].factor));
    return routes[0].picks.empty() ? scaled : program_.scatter(scaled, routes[0].picks, input_.width);
  }
  const auto second = matrix(b);
  if (second.is_zero()) return number(0, input_.width);
  return program_.project(program_.multiply(matrix(a), weight), program_.transpose(second));
}

}  // namespace harmonium::detail
