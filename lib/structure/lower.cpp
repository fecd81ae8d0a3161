#include "structure/lower.hpp"

#include <fmt/format.h>

#include <set>

#include "structure/evaluate.hpp"
#include "structure/inspect.hpp"
#include "structure/placement.hpp"

namespace harmonium::detail {
namespace {

using Operation = Record::Operation;

bool among(const std::string& name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

/// Operations that only move entries about, given no other tensor.
bool rearranges(const std::string& name) {
  return among(
      name, {"alias", "diagonal", "expand", "flip", "permute", "repeat", "roll", "select", "slice", "split",
             "split_with_sizes", "squeeze", "t", "transpose", "unbind", "unfold", "unsqueeze"});
}

bool is_elementwise(const c10::OperatorHandle& handle, const std::string& name) {
  return handle.hasTag(at::Tag::pointwise) ||
         among(name, {"celu", "elu", "gelu", "hardswish", "hardtanh", "leaky_relu", "log_sigmoid_forward",
                      "mish", "silu", "softplus", "special_log_ndtr"});
}

c10::OperatorHandle twin_of(const Operation& operation) {
  const auto twin = out_of_place(operation);
  if (!twin) throw Obstacle("writes into one of its arguments");
  return *twin;
}

std::vector<Tensor> replay(const Operation& operation, c10::IValue first_argument) {
  auto stack = operation.arguments;
  stack.front() = std::move(first_argument);
  twin_of(operation).callBoxed(stack);
  return stack.front().isTensor() ? std::vector{stack.front().toTensor()} : stack.front().toTensorVector();
}

/// The value of every entry, for an operation that makes or fills a uniform tensor.
std::optional<double> uniform_value(const Operation& operation) {
  const auto& name = operation.name;
  if (among(name, {"zeros", "zeros_like", "new_zeros", "zero"})) return 0;
  if (among(name, {"ones", "ones_like", "new_ones"})) return 1;
  if (among(name, {"full", "full_like", "new_full"})) return operation.number("fill_value");
  return name == "fill" ? operation.number("value") : std::nullopt;
}

class Lowering {
 public:
  Lowering(Program& program, const Record& record, const std::vector<Expr>& inputs)
      : program_(program),
        record_(record),
        rows_(record.values.front().tensor.size(0)),
        type_(record.values.front().tensor.scalar_type()),
        placement_(program, rows_) {
    for (size_t id = 0; id < inputs.size(); ++id) {
      per_row_.emplace(id, placement_.by_rows(inputs[id], record.values[id].tensor.sizes()));
    }
    for (size_t id = 0; id < record.values.size(); ++id) {
      if (record.values[id].origin == Record::Origin::unknown) unknown_.insert(id);
    }
  }

  Expr run() {
    const auto needed = needed_operations(record_);
    for (size_t i = 0; i < needed.size(); ++i) {
      if (!needed[i]) continue;
      const auto& operation = record_.operations[i];
      if (operation.outputs.empty())
        throw Obstacle("'item' reads a tensor's value into C++, where it may steer a branch");
      program_.set_origin(operation.name);
      try {
        step(operation);
      } catch (const Obstacle& obstacle) {
        throw Obstacle(fmt::format("'{}' {}", operation.name, obstacle.what()));
      }
    }
    try {
      return placement_.column(operand(record_.result));
    } catch (const Obstacle& obstacle) {
      throw Obstacle(fmt::format("the result {}", obstacle.what()));
    }
  }

 private:
  void step(const Operation& operation) {
    if (operation.handle.hasTag(at::Tag::nondeterministic_seeded)) throw Obstacle("draws random numbers");
    const auto output = operation.outputs.front();
    if (operation.name.find("empty") != std::string::npos) {
      unknown_.insert(output);
    } else if (const auto value = uniform_value(operation)) {
      const auto& [tensor, shape] = std::tie(record_.values[output].tensor, record_.values[output].shape);
      if (!shape.empty() && shape[0] == rows_ && tensor.scalar_type() == type_) {
        per_row_.emplace(output, placement_.by_rows(number(*value, tensor.numel() / rows_), shape));
      }
    } else if (reads_rows(operation)) {
      if (!operation.tracks_gradient)
        throw Obstacle("runs without gradients, as in a custom autograd function");
      if (record_.values[output].tensor.scalar_type() != type_)
        throw Obstacle("changes the type of the values");
      const auto results = lower_operation(operation);
      for (size_t i = 0; i < operation.outputs.size(); ++i) {
        if (i < results.size()) {
          per_row_.emplace(operation.outputs[i], results[i]);
        } else {
          unknown_.insert(operation.outputs[i]);
        }
      }
    }
  }

  /// Also refuses inputs that cannot be accounted for.
  bool reads_rows(const Operation& operation) const {
    bool found = false;
    for (const auto id : operands_of(operation)) {
      require_known(id);
      found = found || per_row_.contains(id);
    }
    return found;
  }

  void require_known(size_t id) const {
    if (unknown_.contains(id)) {
      throw Obstacle(
          "reads a tensor of unknown origin; if it is a constant of the model, register it as a buffer");
    }
  }

  Placed operand(size_t id) {
    require_known(id);
    if (per_row_.contains(id)) return per_row_.at(id);
    const auto& value = record_.values[id];
    if (value.overwritten) throw Obstacle("reads a constant that is later changed in place");
    if (value.tensor.layout() != torch::kStrided || value.tensor.is_complex())
      throw Obstacle("reads a sparse or complex tensor");
    const auto compact = without_repeats(value.tensor);
    return {program_.constant(id, 1, compact.numel()),
            torch::arange(compact.numel()).view(compact.sizes()).expand(value.tensor.sizes()), false};
  }

  Placed argument(const Operation& operation, size_t position) {
    if (!operation.inputs[position].empty()) return operand(operation.inputs[position].front());
    return {number(operation.arguments[position].toScalar().toDouble(), 1), torch::zeros({}, torch::kLong),
            false};
  }

  std::vector<Placed> lower_operation(const Operation& operation) {
    const auto& name = operation.name;
    if (name == "reread") throw Obstacle("follows a write through a view");
    if (rearranges(name)) {
      std::vector<Placed> results;
      const auto x = argument(operation, 0);
      for (const auto& moved : replay(operation, x.positions)) results.push_back(x.with_positions(moved));
      return results;
    }
    if (among(name, {"view", "_unsafe_view", "_reshape_alias", "clone", "_to_copy"})) {
      const auto x = argument(operation, 0);
      return {x.with_positions(x.positions.reshape(record_.values[operation.outputs.front()].shape))};
    }
    if (among(name, {"cat", "stack"})) {
      std::vector<Placed> parts;
      for (const auto id : operation.inputs.front()) parts.push_back(operand(id));
      return {placement_.concatenate(
          parts, [&](const auto& positions) { return replay(operation, positions).front(); })};
    }
    if (among(name, {"sum", "mean"})) return {reduction(operation)};
    if (among(name, {"mm", "bmm", "mv"})) return {product(operation, 0)};
    if (among(name, {"addmm", "baddbmm", "addmv"})) {
      const double beta = operation.number("beta").value_or(1);
      const double alpha = operation.number("alpha").value_or(1);
      return {placement_.pointwise({argument(operation, 0), product(operation, 1)},
                                   [&](const auto& x) { return program_.add(beta * x[0], alpha * x[1]); })};
    }
    return {pointwise(operation)};
  }

  Placed reduction(const Operation& operation) {
    if (!operation.arguments[1].isIntList()) throw Obstacle("sums over the rows");
    const auto x = argument(operation, 0);
    auto total = placement_.sum(x, operation.arguments[1].toIntVector(), operation.arguments[2].toBool());
    if (operation.name == "mean") {
      total.expr = static_cast<double>(total.positions.numel()) / static_cast<double>(x.positions.numel()) *
                   total.expr;
    }
    return total;
  }

  /// The matrix product of the arguments at `first` and `first + 1`.
  Placed product(const Operation& operation, size_t first) {
    auto a = argument(operation, first);
    auto b = argument(operation, first + 1);
    const bool vector = b.positions.dim() == 1;
    if (vector) b.positions = b.positions.unsqueeze(1);
    const auto inner = a.positions.size(-1);
    const auto is_projection = [&](const Placed& x, const Placed& matrix) {
      return x.per_row && !matrix.per_row && x.positions.numel() == rows_ * inner &&
             matrix.expr.width == matrix.positions.size(-2) * matrix.positions.size(-1) &&
             (matrix.positions.dim() == 2 || matrix.positions.size(0) == 1 ||
              matrix.positions.stride(0) == 0);
    };
    const auto matrix_of = [&](const Placed& x) {
      return program_.constant(x.expr.node->slot, x.positions.size(-2), x.positions.size(-1));
    };

    Placed result;
    if (is_projection(a, b)) {
      result = placement_.project(a, matrix_of(b));
    } else if (is_projection(b, a)) {
      result = placement_.project(b.with_positions(b.positions.mT()), program_.transpose(matrix_of(a)));
      result.positions = result.positions.mT();
    } else {
      constexpr int64_t most_products = 1 << 16;
      if (a.positions.numel() * b.positions.size(-1) > most_products * rows_)
        throw Obstacle("is not one projection of each row");
      const auto products = placement_.pointwise(
          {a.with_positions(a.positions.unsqueeze(-1)), b.with_positions(b.positions.unsqueeze(-3))},
          [&](const auto& x) { return program_.multiply(x[0], x[1]); });
      result = placement_.sum(products, {-2}, false);
    }
    return vector ? result.with_positions(result.positions.squeeze(1)) : result;
  }

  Placed pointwise(const Operation& operation) {
    const auto& name = operation.name;
    const auto on = [&](size_t count, const Placement::Combine& combine) {
      std::vector<Placed> operands;
      for (size_t i = 0; i < count; ++i) operands.push_back(argument(operation, i));
      return placement_.pointwise(operands, combine);
    };
    const double alpha = operation.number("alpha").value_or(1);
    if (name == "neg") return on(1, [&](const auto& x) { return -1 * x[0]; });
    if (name == "add") return on(2, [&](const auto& x) { return program_.add(x[0], alpha * x[1]); });
    if (name == "sub") return on(2, [&](const auto& x) { return program_.add(x[0], -alpha * x[1]); });
    if (name == "rsub") return on(2, [&](const auto& x) { return program_.add(x[1], -alpha * x[0]); });
    if (name == "mul") return on(2, [&](const auto& x) { return program_.multiply(x[0], x[1]); });
    if (name == "div" && operation.arguments.size() == 2) {
      return on(2, [&](const auto& x) { return program_.multiply(x[0], program_.power(x[1], -1)); });
    }
    if (const auto exponent = operation.number("exponent"); name == "pow" && exponent) {
      return on(1, [&](const auto& x) { return program_.power(x[0], *exponent); });
    }

    Call call{twin_of(operation), operation.arguments, {}};
    if (!is_elementwise(call.handle, name)) throw Obstacle("is not elementwise, a projection or a sum");
    std::vector<Placed> operands;
    for (size_t i = 0; i < call.arguments.size(); ++i) {
      if (operation.inputs[i].empty()) continue;
      if (!call.arguments[i].toTensor().is_floating_point()) throw Obstacle("takes a mask or an index");
      operands.push_back(argument(operation, i));
      call.tensor_positions.push_back(i);
      call.arguments[i] = {};
    }
    const auto shared = std::make_shared<const Call>(std::move(call));
    return placement_.pointwise(operands, [&](const auto& x) { return program_.elementwise(shared, x, {}); });
  }

  Program& program_;
  const Record& record_;
  int64_t rows_;
  torch::ScalarType type_;
  Placement placement_;
  std::map<size_t, Placed> per_row_;
  std::set<size_t> unknown_;
};

}  // namespace

Expr lower(Program& program, const Record& record, const std::vector<Expr>& inputs) {
  return Lowering(program, record, inputs).run();
}

}  // namespace harmonium::detail
