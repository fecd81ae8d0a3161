#include "ir/program.hpp"

#include <atomic>
#include "ir/evaluate.hpp"
#include "ir/op.hpp"
#include "util/autograd.hpp"

namespace harmonium::detail {
namespace {

struct Input : Op {
  Input(uint64_t mask, size_t place, std::optional<double> lower) : bit(mask), number(place), low(lower) {}
  std::vector<uint64_t> settings() const override { return {number}; }
  OpRole role(const Node& /*node*/) const override { return OpRole::leaf; }
  uint64_t inputs(uint64_t /*of_operands*/) const override { return bit; }
  std::optional<double> low_state() const override { return low; }
  Tensor evaluate(const Node& /*node*/, Evaluator& /*evaluator*/) const override {
    throw std::logic_error("an input of the program was not set");
  }
  Effort effort(const Node& /*node*/) const override { return {0, 0}; }
  uint64_t bit;
  size_t number;
  std::optional<double> low;
};

struct RecordedConstant : Op {
  explicit RecordedConstant(size_t id) : slot(id) {}
  std::vector<uint64_t> settings() const override { return {slot}; }
  OpRole role(const Node& /*node*/) const override { return OpRole::leaf; }
  Tensor evaluate(const Node& node, Evaluator& evaluator) const override {
    const auto tensor = as_real(without_repeats(evaluator.recorded(slot))).to(evaluator.options());
    const std::array shape{node.height, node.width};
    // Never the parameter itself, whose contents may be exchanged before the backward pass, as by a cast.
    return tensor.sizes() == c10::IntArrayRef(shape) ? tensor.alias() : tensor.reshape(shape);
  }
  Effort effort(const Node& /*node*/) const override { return {}; }
  size_t slot;
};

struct Filled : Op {
  explicit Filled(double entry) : value(entry) {}
  std::vector<uint64_t> settings() const override { return {setting_of(value)}; }
  std::optional<kernels::Instruction> instruction() const override {
    return {{kernels::Opcode::fill, value}};
  }
  Formula formula(const Node& node, Algebra& algebra, const Formulas& /*x*/) const override {
    return algebra.number(value, node.width);
  }
  Tensor evaluate(const Node& node, Evaluator& evaluator) const override {
    return torch::full({1, node.width}, value, evaluator.options());
  }
  double value;
};

struct Indicator : Op {
  explicit Indicator(std::shared_ptr<const Selection> selection) : rows(std::move(selection)) {}
  std::vector<uint64_t> settings() const override { return {setting_of(rows.get())}; }
  Formula formula(const Node& node, Algebra& algebra, const Formulas& /*x*/) const override {
    return algebra.make(
        {.op = Symbolic::Op::indicator, .extent = {false, node.height, node.width}, .index = rows->index()});
  }
  Tensor evaluate(const Node& node, Evaluator& evaluator) const override {
    const auto all = torch::arange(node.height, evaluator.options().dtype(torch::kLong));
    return torch::zeros({node.height, node.width}, evaluator.options())
        .scatter_(0, rows->gather(all).unsqueeze(0), 1);
  }
  std::shared_ptr<const Selection> rows;
};

}  // namespace

const Node* Program::make(std::shared_ptr<const Op> op, std::vector<const Node*> operands, int64_t width,
                          int64_t height) {
  Node node{std::move(op), std::move(operands), width, std::max<int64_t>(height, 1)};
  std::vector<size_t> operand_ids;
  for (const auto* operand : node.operands) {
    operand_ids.push_back(operand->id);
    node.inputs |= operand->inputs;
    if (!node.op->flat()) node.slopes |= operand->slopes;
    if (height == 0) node.height = std::max(node.height, operand->height);
  }
  node.inputs = node.op->inputs(node.inputs);
  if (node.operands.empty()) node.slopes = node.inputs;
  const auto& described = *node.op;
  auto& place = known_[{typeid(described), described.settings(), operand_ids, width, node.height}];
  if (place == nullptr) {
    node.id = nodes_.size();
    node.origin = origin_;
    place = &nodes_.emplace_back(std::move(node));
  }
  return place;
}

std::shared_ptr<const Selection> Program::selection(const Index& index, int64_t width) {
  auto& place = selections_[{width, index}];
  if (!place) place = std::make_shared<const Selection>(index, width);
  return place;
}

Expr Program::input(int64_t width, std::optional<double> low) {
  if (input_count_ == 63) throw Obstacle("the model has too many blocks");
  return make(std::make_shared<Input>(uint64_t{1} << input_count_++, size(), low), {}, width);
}

Expr Program::argument(bool rows, int64_t height, int64_t width) {
  static std::atomic<size_t> next = size_t{1} << 32U;  // Nodes keep their numbers when they are copied.
  return make(std::make_shared<Input>(rows ? other_rows : 0, next++, std::nullopt), {}, width, height);
}

Expr Program::constant(size_t slot, int64_t height, int64_t width) {
  constant_slots_.insert(slot);
  return make(std::make_shared<RecordedConstant>(slot), {}, width, height);
}

Expr Program::indicator(const Index& index, int64_t height) {
  if (height == 1) return number(1, std::ssize(index));
  return make(std::make_shared<Indicator>(selection(index, height)), {}, std::ssize(index), height);
}

const Node* Program::materialise(const Expr& x) {
  if (x.node == nullptr) return make(std::make_shared<Filled>(x.scale), {}, x.width);
  return x.scale == 1 ? x.node : make(scaling(x.scale), {x.node}, x.width);
}

Expr Program::rewrite(const Expr& x, const std::function<std::optional<Expr>(const Node*)>& replacement) {
  std::map<const Node*, Expr> done;
  const std::function<Expr(const Node*)> visit = [&](const Node* node) -> Expr {
    if (node->inputs == 0) return expr_of(node);
    if (done.contains(node)) return done.at(node);
    if (const auto replaced = replacement(node)) return done[node] = *replaced;
    if (node->is_input()) return node;
    std::vector<Expr> operands;
    operands.reserve(node->operands.size());
    for (const auto* operand : node->operands) operands.push_back(visit(operand));
    origin_ = node->origin;
    return done[node] = node->op->rebuild(*this, *node, operands);
  };
  return x.node == nullptr ? x : x.scale * visit(x.node);
}

Expr Program::substitute(const Expr& x, const Node* old_value, const Expr& new_value) {
  return rewrite(
      x, [&](const Node* node) { return node == old_value ? std::optional(new_value) : std::nullopt; });
}

Expr expr_of(const Node* node) {
  const auto* filled = node->as<Filled>();
  return filled != nullptr ? number(filled->value, node->width) : Expr(node);
}

std::optional<size_t> slot_of(const Node& node) {
  const auto* constant = node.as<RecordedConstant>();
  return constant != nullptr ? std::optional(constant->slot) : std::nullopt;
}

bool is_identity(const Node& node) {
  const auto* indicator = node.as<Indicator>();
  return indicator != nullptr && node.height == node.width && is_range(indicator->rows->index());
}

Nodes nodes_under(const std::vector<Expr>& roots, const std::function<bool(const Node*)>& enters) {
  Nodes found;
  for (const auto& root : roots) {
    if (root.node != nullptr) found.insert(root.node);
  }
  // Operands sort after their users, so the loop reaches the entries that it adds.
  for (const auto* node : found) {
    if (!enters || enters(node)) found.insert(node->operands.begin(), node->operands.end());
  }
  return found;
}

}  // namespace harmonium::detail
