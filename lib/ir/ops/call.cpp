#include "ir/ops/call.hpp"

#include <torch/utils.h>

#include "capture/decompositions.hpp"
#include "capture/inspect.hpp"
#include "capture/rearrange.hpp"
#include "ir/formula/python_call.hpp"
#include "ir/ops/arithmetic.hpp"
#include "ir/ops/table.hpp"
#include "util/autograd.hpp"

namespace harmonium::detail {
namespace {

/// An elementwise operation, differentiated by each of the operands listed in `by`.
class Function : public Pointwise {
 public:
  Function(std::shared_ptr<const Call> call, const Rule& rule, bool flat, Index by = {})
      : call_(std::move(call)), slopes_(rule.slopes), opcode_(rule.opcode), flat_(flat), by_(std::move(by)) {}

  static Expr of(Program& program, const Function& op, const std::vector<Expr>& operands) {
    const auto width = operands.front().width;
    if (std::ranges::all_of(operands, [](const Expr& x) { return x.node == nullptr; })) {
      std::vector<Tensor> numbers;
      for (const auto& x : operands) numbers.push_back(torch::full({1}, x.scale, torch::kDouble));
      return number(op.run(numbers).item<double>(), width);
    }
    std::vector<const Node*> nodes;
    for (const auto& x : operands) nodes.push_back(program.materialise(x));
    return program.make(std::make_shared<Function>(op), nodes, width);
  }

  /// Empty for a derivative.
  std::string name() const {
    const auto& whole = call_->handle.operator_name().name;
    return by_.empty() ? whole.substr(whole.rfind(':') + 1) : "";
  }

  std::vector<uint64_t> settings() const override {
    const bool bare = call_->arguments.size() == 1;
    std::vector all{bare ? std::hash<c10::OperatorHandle>()(call_->handle) : setting_of(call_.get())};
    all.insert(all.end(), by_.begin(), by_.end());
    return all;
  }
  Formula formula(const Node& /*node*/, Algebra& /*algebra*/, const Formulas& x) const override {
    return function_of(*call_, x, by_);
  }
  Tensor evaluate(const Node& node, Evaluator& evaluator) const override {
    return run(evaluator.operands(node));
  }
  std::optional<kernels::Instruction> instruction() const override {
    if (!opcode_) return std::nullopt;
    if (opcode_ != kernels::Opcode::softplus) return {{*opcode_}};
    if (call_->arguments[1].toScalar().toDouble() != 1) return std::nullopt;
    return {{*opcode_, call_->arguments[2].toScalar().toDouble()}};
  }
  std::optional<Expr> vjp(Program& program, const Node& node, size_t k, const Expr& adjoint) const override {
    if (!closed_form(program, node).first && !instruction()) return std::nullopt;
    return pull_back(program, node, k, adjoint);
  }
  Effort effort(const Node& node) const override {
    if (instruction()) return Op::effort(node);
    // Autograd finds a derivative by running the function again.
    const auto repeats = static_cast<double>(1 << by_.size());
    return {repeats * static_cast<double>(node.width), repeats};
  }
  Expr rebuild(Program& program, const Node& /*node*/, const std::vector<Expr>& operands) const override {
    return of(program, *this, operands);
  }
  bool flat() const override { return flat_; }

  Expr partial(Program& program, const Node& node, size_t k) const override {
    const auto known = closed_form(program, node).first;
    return known ? *known : differentiated(program, node, {static_cast<int64_t>(k)});
  }
  Expr second_partial(Program& program, const Node& node, size_t k, size_t l) const override {
    const auto known = closed_form(program, node).second;
    return known ? *known : differentiated(program, node, {static_cast<int64_t>(k), static_cast<int64_t>(l)});
  }

 private:
  Slopes closed_form(Program& program, const Node& node) const {
    return slopes_ == nullptr ? Slopes() : slopes_(program, *call_, without_scaling(node.operands[0]), &node);
  }

  Expr differentiated(Program& program, const Node& node, Index by) const {
    by.insert(by.end(), by_.begin(), by_.end());
    return of(program, {call_, {}, false, by}, {node.operands.begin(), node.operands.end()});
  }

  Tensor run(std::vector<Tensor> operands) const {
    if (operands.size() > 1) operands = torch::broadcast_tensors(operands);
    if (by_.empty()) return flat_ ? (*call_)(operands).detach() : (*call_)(operands);
    const bool differentiable = torch::GradMode::is_enabled();
    const Differentiating enabled;
    const Decompositions decompositions;
    for (auto& x : operands) x = ordinary(x);
    for (const auto k : std::set(by_.begin(), by_.end())) operands[k] = variable(operands[k]);
    auto result = (*call_)(operands);
    for (const auto k : by_) result = derivative(result, operands[k], true);
    return differentiable ? result : result.detach();
  }

  std::shared_ptr<const Call> call_;
  SlopeRule slopes_;
  std::optional<kernels::Opcode> opcode_;
  bool flat_;
  Index by_;
};

}  // namespace

Tensor Call::operator()(c10::ArrayRef<Tensor> tensors, size_t output) const {
  auto stack = arguments;
  const auto* next = tensors.begin();
  for (size_t position = 0; position < stack.size(); ++position) {
    std::vector<Tensor> given;
    for (const auto type : types[position]) {
      const auto& tensor = *next++;
      given.push_back(c10::isFloatingType(type) ? tensor : tensor.to(type));
    }
    if (!given.empty()) stack[position] = with_tensors(stack[position], given);
  }
  handle.callBoxed(stack);
  const auto result =
      stack.front().isTensorList() ? stack.front().toTensorVector()[output] : stack[output].toTensor();
  return result.dtype() == tensors.front().dtype() ? result : result.to(tensors.front().dtype());
}

Call call_of(const Lowering& lowering) {
  return call_of(lowering.record, lowering.operation(), lowering.handle());
}

Call call_of(const Record& record, const Record::Operation& operation, const c10::OperatorHandle& handle) {
  Call call{handle, operation.arguments, {}};
  for (size_t position = 0; position < call.arguments.size(); ++position) {
    auto& types = call.types.emplace_back();
    for (const auto id : operation.inputs[position]) types.push_back(record.values[id].tensor.scalar_type());
    if (!types.empty() && call.arguments[position].isTensor()) call.arguments[position] = Tensor();
  }
  return call;
}

std::string called_name(const Node& node) {
  return node.as<Function>() != nullptr ? node.as<Function>()->name() : "";
}

Expr function_node(Program& program, const Record& record, const Record::Operation& operation,
                   const c10::OperatorHandle& handle, const std::vector<Expr>& operands) {
  const auto& rule = rule_for(record, operation);
  const bool flat =
      rule.slope == Slope::flat || !record.values[operation.outputs.front()].tensor.is_floating_point();
  return Function::of(program, {std::make_shared<const Call>(call_of(record, operation, handle)), rule, flat},
                      operands);
}

std::vector<Placed> lower_as_function(Lowering& lowering) {
  const auto& operation = lowering.operation();
  std::vector<Placed> operands;
  for (const auto& ids : operation.inputs) {
    for (const auto id : ids) operands.push_back(lowering.value(id));
  }
  const auto result = lowering.placement.pointwise(operands, [&](const auto& x) {
    return function_node(lowering.program, lowering.record, operation, lowering.handle(), x);
  });
  if (result.positions.sizes() != c10::IntArrayRef(lowering.output().shape))
    return lower_as_black_box(lowering);  // as a loss that ends in a sum
  return {result};
}

Expr called(Program& program, const char* name, const Expr& x) {
  const auto& rule = *rule_named(name);
  const auto handle =
      c10::Dispatcher::singleton().findSchemaOrThrow((std::string("aten::") + name).c_str(), "");
  const Call call{handle, {Tensor()}, {{torch::kDouble}}};
  return Function::of(program, {std::make_shared<const Call>(call), rule, rule.slope == Slope::flat}, {x});
}

}  // namespace harmonium::detail
