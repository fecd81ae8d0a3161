#include "structure/program.hpp"

#include <torch/utils.h>

#include <bit>
#include <cmath>

#include "structure/written_out.hpp"
#include "util/autograd.hpp"

namespace harmonium::detail {
namespace {

/// A factor that rides along leaves its node larger or smaller than the true value. Past this size the node
/// could leave the range of float32 where the value does not, as (1000 + v²)¹⁵ does for (1 + v²/1000)¹⁵.
bool may_ride_along(double factor) { return std::abs(std::log2(std::abs(factor))) <= 12; }

}  // namespace

Index index_range(int64_t start, int64_t count, int64_t step) {
  Index index(count);
  for (int64_t i = 0; i < count; ++i) index[i] = start + i * step;
  return index;
}

bool is_range(const Index& index) {
  return std::ranges::adjacent_find(index, [](int64_t a, int64_t b) { return b != a + 1; }) == index.end();
}

Tensor Call::operator()(const std::vector<Tensor>& operands, const Index& derivative) const {
  const auto apply = [&](const std::vector<Tensor>& tensors) {
    auto stack = arguments;
    for (size_t i = 0; i < tensors.size(); ++i) stack[tensor_positions[i]] = tensors[i];
    handle.callBoxed(stack);
    return stack.front().toTensor();
  };
  if (derivative.empty()) return apply(operands);

  const bool differentiable = torch::GradMode::is_enabled();
  const Differentiating enabled;
  const WrittenOut written_out;
  auto variables = operands;
  for (auto& x : variables) x = ordinary(x);
  variables = torch::broadcast_tensors(variables);
  for (const auto k : std::set(derivative.begin(), derivative.end())) variables[k] = variable(variables[k]);
  auto result = apply(variables);
  for (const auto k : derivative) result = detail::derivative(result, variables[k], true);
  return differentiable ? result : result.detach();
}

const Node* Program::intern(Node node) {
  std::vector<size_t> operand_ids;
  for (const auto* operand : node.operands) {
    operand_ids.push_back(operand->id);
    node.inputs |= operand->inputs;
    if (node.pointwise()) node.height = std::max(node.height, operand->height);
  }
  auto& place = known_[{node.kind, node.width, node.height, operand_ids, std::bit_cast<uint64_t>(node.number),
                        node.slot, node.index, node.call.get()}];
  if (place == nullptr) {
    node.id = nodes_.size();
    node.origin = origin_;
    place = &nodes_.emplace_back(std::move(node));
  }
  return place;
}

const Node* Program::materialise(const Expr& x) {
  if (x.node == nullptr) return intern({Kind::filled, x.width, {}, x.scale});
  return x.scale == 1 ? x.node : intern({Kind::scale, x.width, {x.node}, x.scale});
}

Expr Program::input(int64_t width) {
  if (input_count_ == 64) throw Obstacle("the model has too many blocks");
  const auto slot = input_count_++;
  return intern({.kind = Kind::input, .width = width, .slot = slot, .inputs = uint64_t{1} << slot});
}

Expr Program::constant(size_t slot, int64_t height, int64_t width) {
  return intern(
      {.kind = Kind::constant, .width = width, .slot = static_cast<int64_t>(slot), .height = height});
}

std::vector<size_t> Program::constant_slots() const {
  std::vector<size_t> slots;
  for (const auto& node : nodes_) {
    if (node.kind == Kind::constant) slots.push_back(node.slot);
  }
  return slots;
}

Expr Program::indicator(const Index& index, int64_t width) {
  return intern({.kind = Kind::indicator, .width = width, .index = index, .height = std::ssize(index)});
}

Expr Program::add(const Expr& a, const Expr& b) {
  if (a.is_zero()) return b;
  if (b.is_zero()) return a;
  if (a.node == b.node) return {a.scale + b.scale, a.node, a.width};
  if (a.node == nullptr) return add(b, a);
  if (b.node == nullptr) {
    // Dividing by a tiny scale could leave the range of float32.
    const Expr x = std::abs(a.scale) < 1e-6 ? Expr(materialise(a)) : a;
    return x.scale * Expr(intern({Kind::shift, x.width, {x.node}, b.scale / x.scale}));
  }
  if (std::abs(a.scale) < std::abs(b.scale)) return add(b, a);
  return a.scale * Expr(intern({Kind::add, a.width, {a.node, b.node}, b.scale / a.scale}));
}

Expr Program::multiply(const Expr& a, const Expr& b) {
  if (a.node == nullptr) return a.scale * b;
  if (b.node == nullptr) return b.scale * a;
  if (a.scale != 1 && b.scale != 1 && !may_ride_along(a.scale * b.scale))
    return multiply(materialise(a), materialise(b));
  if (a.node == b.node) return a.scale * b.scale * power(a.node, 2);
  const auto [first, second] = std::minmax(a.node, b.node, UsersFirst());
  return a.scale * b.scale * Expr(intern({Kind::multiply, a.width, {first, second}}));
}

Expr Program::power(const Expr& x, double exponent) {
  if (x.node == nullptr || exponent == 0) return number(std::pow(x.scale, exponent), x.width);
  if (exponent == 1) return x;
  const Expr base = may_ride_along(std::pow(x.scale, exponent)) ? x : Expr(materialise(x));
  return std::pow(base.scale, exponent) * Expr(intern({Kind::power, x.width, {base.node}, exponent}));
}

Expr Program::elementwise(const std::shared_ptr<const Call>& call, const std::vector<Expr>& operands,
                          const Index& derivative) {
  const auto width = operands.front().width;
  if (std::ranges::all_of(operands, [](const Expr& x) { return x.node == nullptr; })) {
    std::vector<Tensor> numbers;
    numbers.reserve(operands.size());
    for (const auto& x : operands) numbers.push_back(torch::full({1}, x.scale, torch::kDouble));
    return number((*call)(numbers, derivative).item<double>(), width);
  }
  Node node{.kind = Kind::elementwise, .width = width, .index = derivative, .call = call};
  for (const auto& x : operands) node.operands.push_back(materialise(x));
  return intern(std::move(node));
}

Expr Program::project(const Expr& x, const Expr& matrix) {
  if (x.is_zero() || matrix.is_zero()) return number(0, matrix.width);
  const auto* rows = materialise({1, x.node, x.width});
  return x.scale * matrix.scale *
         Expr(intern({.kind = Kind::project,
                      .width = matrix.width,
                      .operands = {rows, matrix.node},
                      .height = rows->height}));
}

Expr Program::gather(const Expr& x, const Index& index) {
  const auto width = std::ssize(index);
  if (x.node == nullptr) return number(x.scale, width);
  if (width == x.width && is_range(index)) return x;
  if (x.node->kind == Kind::gather) {
    Index composed;
    for (const auto i : index) composed.push_back(x.node->index[i]);
    return x.scale * gather(x.node->operands[0], composed);
  }
  return x.scale * Expr(intern({.kind = Kind::gather,
                                .width = width,
                                .operands = {x.node},
                                .index = index,
                                .height = x.node->height}));
}

Expr Program::scatter(const Expr& x, const Index& index, int64_t width) {
  if (width == x.width && is_range(index)) return x;
  if (x.node == nullptr) {
    Index counts(width);
    for (const auto i : index) ++counts[i];
    const bool even = std::ranges::count(counts, counts.front()) == width;
    if (even || x.is_zero()) return number(x.scale * static_cast<double>(counts.front()), width);
  }
  const auto* values = materialise({1, x.node, x.width});
  if (values->kind == Kind::scatter) {
    Index composed;
    for (const auto i : values->index) composed.push_back(index[i]);
    return x.scale * scatter(values->operands[0], composed, width);
  }
  return x.scale * Expr(intern({.kind = Kind::scatter,
                                .width = width,
                                .operands = {values},
                                .index = index,
                                .height = values->height}));
}

Expr Program::transpose(const Expr& matrix) {
  const auto* node = materialise({1, matrix.node, matrix.width});
  if (node->kind == Kind::transpose) return matrix.scale * Expr(node->operands[0]);
  return matrix.scale *
         Expr(intern(
             {.kind = Kind::transpose, .width = node->height, .operands = {node}, .height = node->width}));
}

Expr Program::diagonal(const Expr& matrix) {
  return matrix.node == nullptr ? matrix
                                : matrix.scale * Expr(intern({Kind::diagonal, matrix.width, {matrix.node}}));
}

Expr Program::chain_gram(const std::vector<Expr>& a, const std::vector<Expr>& b) {
  Node node{.kind = Kind::chain_gram, .width = a.back().width, .slot = std::ssize(a)};
  double scale = 1;
  for (const auto* chain : {&a, &b}) {
    for (const auto& x : *chain) {
      scale *= x.scale;
      node.operands.push_back(materialise({1, x.node, x.width}));
    }
  }
  return scale * Expr(intern(std::move(node)));
}

Expr Program::rebuild(const Node& node, const std::vector<Expr>& operands) {
  origin_ = node.origin;
  switch (node.kind) {
    case Kind::scale:
      return node.number * operands[0];
    case Kind::shift:
      return add(operands[0], number(node.number, node.width));
    case Kind::add:
      return add(operands[0], node.number * operands[1]);
    case Kind::multiply:
      return multiply(operands[0], operands[1]);
    case Kind::power:
      return power(operands[0], node.number);
    case Kind::elementwise:
      return elementwise(node.call, operands, node.index);
    case Kind::project:
      return project(operands[0], operands[1]);
    case Kind::gather:
      return gather(operands[0], node.index);
    case Kind::scatter:
      return scatter(operands[0], node.index, node.width);
    default:
      return &node;
  }
}

Expr Program::rewrite(const Expr& x, const std::function<std::optional<Expr>(const Node*)>& replacement) {
  std::map<const Node*, Expr> done;
  const std::function<Expr(const Node*)> visit = [&](const Node* node) -> Expr {
    if (node->kind == Kind::filled) return number(node->number, node->width);
    if (node->inputs == 0) return node;
    if (done.contains(node)) return done.at(node);
    if (const auto replaced = replacement(node)) return done[node] = *replaced;
    std::vector<Expr> operands;
    operands.reserve(node->operands.size());
    for (const auto* operand : node->operands) operands.push_back(visit(operand));
    return done[node] = rebuild(*node, operands);
  };
  return x.node == nullptr ? x : x.scale * visit(x.node);
}

Expr Program::substitute(const Expr& x, const Node* old_value, const Expr& new_value) {
  return rewrite(
      x, [&](const Node* node) { return node == old_value ? std::optional(new_value) : std::nullopt; });
}

}  // namespace harmonium::detail
