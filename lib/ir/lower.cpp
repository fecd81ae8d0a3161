#include "ir/lower.hpp"

#include <fmt/format.h>

#include "capture/inspect.hpp"
#include "ir/ops/table.hpp"

namespace harmonium::detail {

Lowering::Lowering(Program& target, const Record& source, const std::vector<Expr>& inputs)
    : program(target),
      record(source),
      placement(target, source.values.front().tensor.size(0)),
      parameters(target, source),
      provenance_(source, source),
      type_(source.values.front().tensor.scalar_type()) {
  for (size_t id = 0; id < inputs.size(); ++id)
    per_row_.emplace(id, placement.by_rows(inputs[id], record.values[id].tensor.sizes()));
  for (size_t id = 0; id < record.values.size(); ++id) {
    if (record.values[id].origin == Record::Origin::unknown) unknown_.insert(id);
  }
}

Expr Lowering::run() {
  const auto needed = needed_operations(record);
  for (size_t i = 0; i < needed.size(); ++i) {
    if (!needed[i]) continue;
    operation_ = &record.operations[i];
    // A yes or no about the parameters shows in the steps that follow, which are recorded at every call.
    const auto is_fixed_answer = [&](size_t id) {
      return !per_row_.contains(id) && record.values[id].tensor.scalar_type() == torch::kBool;
    };
    if (operation_->outputs.empty() && std::ranges::all_of(operands_of(*operation_), is_fixed_answer))
      continue;
    if (operation_->outputs.empty())
      throw Obstacle("'item' reads a tensor's value into C++, where it may steer a branch");
    program.set_origin(operation_->name);
    try {
      step();
    } catch (const Obstacle& obstacle) {
      throw Obstacle(fmt::format("'{}' {}", operation_->name, obstacle.what()));
    }
  }
  try {
    const auto result = value(record.result);
    if (!result.per_row) throw Obstacle("does not depend on the rows");
    return placement.in_order(result);
  } catch (const Obstacle& obstacle) {
    throw Obstacle(fmt::format("the result {}", obstacle.what()));
  }
}

void Lowering::step() {
  const auto& outputs = operation_->outputs;
  if (operation_->handle.hasTag(at::Tag::nondeterministic_seeded)) throw Obstacle("draws random numbers");
  const auto operands = operands_of(*operation_);
  if (operation_->name.find("empty") != std::string::npos) {
    unknown_.insert(outputs.front());
  } else if (const auto uniform = uniform_value(*operation_)) {
    const auto& [tensor, shape] = std::tie(output().tensor, output().shape);
    if (!shape.empty() && shape[0] == placement.rows() && tensor.scalar_type() == type_)
      per_row_.emplace(outputs.front(),
                       placement.by_rows(number(*uniform, tensor.numel() / shape[0]), shape));
  } else if (std::ranges::none_of(operands, [&](size_t id) { return per_row_.contains(id); })) {
    if (std::ranges::any_of(operands, [&](size_t id) { return unknown_.contains(id); }))
      unknown_.insert(outputs.begin(), outputs.end());
  } else {
    const auto placed = results();
    for (size_t k = 0; k < outputs.size(); ++k) {
      if (k >= placed.size()) {
        unknown_.insert(outputs[k]);
      } else if (placed[k].per_row) {
        per_row_.emplace(outputs[k], placed[k]);
      } else {
        throw Obstacle("turns rows of data into a constant");
      }
    }
  }
}

std::vector<Placed> Lowering::results() {
  const auto& made = output().tensor;
  if (!operation_->tracks_gradient)
    throw Obstacle("runs without gradients, as in a custom autograd function");
  if (made.is_complex() || (made.is_floating_point() && made.scalar_type() != type_))
    throw Obstacle("changes the type of the values");
  if (made.numel() == 0) throw Obstacle("makes a tensor with no entries");
  const auto& rule = rule_for(record, *operation_);
  // Masks and indices are held as floating-point numbers, but their arithmetic is their own.
  const bool moves = rule.form == Form::view || rule.form == Form::move || rule.form == Form::copy;
  const bool plain =
      made.is_floating_point() || rule.form == Form::function ||
      (moves && record.values[operands_of(*operation_).front()].tensor.dtype() == made.dtype());
  auto placed = rule.lower && plain ? rule.lower(*this) : std::vector<Placed>();
  if (!placed.empty()) return placed;
  const bool elementwise = rule.form == Form::function || rule.form == Form::arithmetic ||
                           rule.form == Form::choice || rule.form == Form::copy;
  return elementwise ? lower_as_function(*this) : lower_as_black_box(*this);
}

c10::OperatorHandle Lowering::handle() const {
  const auto twin = out_of_place(*operation_);
  if (!twin) throw Obstacle("writes into one of its arguments");
  return *twin;
}

void Lowering::require_known(size_t id) const {
  if (unknown_.contains(id)) {
    throw Obstacle(
        "reads a tensor of unknown origin; if it is a constant of the model, register it as a buffer");
  }
}

Placed Lowering::value(size_t id) {
  require_known(id);
  if (per_row_.contains(id)) return per_row_.at(id);
  const auto& recorded = record.values[id];
  if (recorded.overwritten) throw Obstacle("reads a constant that is later changed in place");
  if (recorded.tensor.layout() != torch::kStrided || recorded.tensor.is_complex() ||
      recorded.tensor.numel() == 0)
    throw Obstacle("reads a sparse, complex or empty tensor");
  const auto compact = without_repeats(recorded.tensor);
  return {parameters.constant(id, 1, compact.numel()),
          torch::arange(compact.numel()).view(compact.sizes()).expand(recorded.tensor.sizes()), false};
}

Placed Lowering::argument(size_t position) {
  if (!operation_->inputs[position].empty()) return value(operation_->inputs[position].front());
  return {number(operation_->arguments[position].toScalar().toDouble(), 1), torch::zeros({}, torch::kLong),
          false};
}

Placed Lowering::combined(size_t count, const Placement::Combine& combine) {
  std::vector<Placed> operands;
  for (size_t i = 0; i < count; ++i) operands.push_back(argument(i));
  return placement.pointwise(operands, combine);
}

Expr lower(Program& program, const Record& record, const std::vector<Expr>& inputs) {
  return Lowering(program, record, inputs).run();
}

}  // namespace harmonium::detail
