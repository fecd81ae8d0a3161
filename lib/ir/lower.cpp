#include "ir/lower.hpp"

#include <fmt/format.h>

#include <c10/util/ScopeExit.h>
#include "capture/inspect.hpp"
#include "capture/rearrange.hpp"
#include "ir/ops/black_boxes.hpp"
#include "ir/ops/complex.hpp"
#include "ir/ops/table.hpp"

namespace harmonium::detail {

Lowering::Lowering(Program& target, const Record& source, const std::vector<Expr>& inputs, bool thorough)
    : program(target),
      record(source),
      placement(target, source.values.front().tensor.size(0)),
      parameters(target, source),
      provenance_(source, source),
      type_(source.values.front().tensor.scalar_type()),
      thorough_(thorough) {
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
  if (is_deferred(record.result)) throw Obstacle(deferred_.at(record.result));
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
    if (tensor.scalar_type() != type_) return;
    if (!shape.empty() && shape[0] == placement.rows()) {
      per_row_.emplace(outputs.front(),
                       placement.by_rows(number(*uniform, tensor.numel() / shape[0]), shape));
    } else if (thorough_ && tensor.numel() > 0) {
      const auto x = as_rows({number(*uniform, 1), torch::zeros(shape, torch::kLong), false});
      if (x.per_row) per_row_.emplace(outputs.front(), x);
    }
  } else if (std::ranges::any_of(operands,
                                 [&](size_t id) { return per_row_.contains(id) || is_deferred(id); })) {
    step_on_rows();
  } else if (std::ranges::any_of(operands, [&](size_t id) { return unknown_.contains(id); })) {
    unknown_.insert(outputs.begin(), outputs.end());
  } else if (thorough_ && !operands.empty()) {
    step_on_constants();
  }
}

/// As when a learned first state is expanded to the rows and then multiplied by a matrix.
void Lowering::step_on_constants() {
  const auto has_rows = [&](int64_t size) { return size % placement.rows() == 0; };
  if (rule_for(record, *operation_).form == Form::view || std::ranges::none_of(output().shape, has_rows))
    return;
  constants_as_rows_ = true;
  try {
    for (size_t k = 0; const auto& x : results()) {
      if (const auto rows = as_rows(x); rows.per_row) per_row_.emplace(operation_->outputs[k], rows);
      ++k;
    }
  } catch (const Obstacle&) {
    per_row_.erase(operation_->outputs.front());  // It stays a constant.
  }
  constants_as_rows_ = false;
}

void Lowering::step_on_rows() {
  const auto& outputs = operation_->outputs;
  std::string obstacle;
  for (const auto id : operands_of(*operation_)) obstacle = is_deferred(id) ? deferred_.at(id) : obstacle;
  try {
    const bool is_complex = thorough_ && has_complex_values(record, *operation_);
    if (!obstacle.empty() && !is_complex) throw Obstacle("reads a value that has no rule");
    const auto placed = is_complex ? lower_complex(*this) : results();
    if (!std::ranges::all_of(placed, &Placed::per_row)) throw Obstacle("turns rows of data into a constant");
    if (output().tensor.is_complex()) {
      complex_parts_[outputs.front()] = placed;
      deferred_[outputs.front()] = fmt::format("'{}' changes the type of the values", operation_->name);
      return;
    }
    for (size_t k = 0; k < outputs.size(); ++k) {
      k < placed.size() ? void(per_row_.emplace(outputs[k], placed[k])) : void(unknown_.insert(outputs[k]));
    }
  } catch (const Obstacle& found) {
    if (!thorough_ || !can_replay(*operation_)) throw;
    for (const auto id : outputs) {
      if (const auto detour = lower_detour(*this, id)) {
        per_row_.emplace(id, *detour);
      } else {
        deferred_[id] = obstacle.empty() ? fmt::format("'{}' {}", operation_->name, found.what()) : obstacle;
      }
    }
  }
}

Placed Lowering::as_rows(const Placed& x) const {
  const auto rows = placement.rows();
  for (int64_t axis = 0; !x.per_row && axis < x.positions.dim(); ++axis) {
    if (x.positions.size(axis) % rows != 0) continue;
    const auto split = x.positions.unflatten(axis, {rows, -1}).movedim(axis, -1);
    if (!split.eq(split.narrow(-1, 0, 1)).all().item<bool>()) continue;
    return {x.expr,
            (split + x.expr.width * torch::arange(rows)).movedim(-1, axis).reshape(x.positions.sizes())};
  }
  return x;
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

Placed Lowering::value(size_t id) { return part_ ? part_of(id, *part_) : whole_value(id); }

Placed Lowering::part_of(size_t id, int part) {
  if (complex_parts_.contains(id)) return complex_parts_.at(id)[part];
  if (is_deferred(id)) throw Obstacle("reads a value that has no rule");
  const auto& recorded = record.values[id];
  if (!recorded.tensor.is_complex()) {
    const auto x = whole_value(id);
    return part == 0 ? x : Placed{number(0, x.expr.width), x.positions, x.per_row};
  }
  if (recorded.tensor.unsafeGetTensorImpl()->is_wrapped_number()) {
    const auto z = recorded.tensor.item().toComplexDouble();
    return {number(part == 0 ? z.real() : z.imag(), 1), torch::zeros({}, torch::kLong), false};
  }
  require_known(id);
  if (recorded.overwritten || recorded.tensor.layout() != torch::kStrided)
    throw Obstacle("reads a constant that is sparse or changes");
  const auto compact = parameters.compact_shape(id);
  return {program.constant(id, 1, 2 * c10::multiply_integers(compact)),
          (2 * numbered(compact) + part).expand(recorded.shape), false};
}

Placed Lowering::argument(size_t position, int part) {
  if (!operation_->inputs[position].empty()) return part_of(operation_->inputs[position].front(), part);
  const auto x = argument(position);
  return {(1 - part) * x.expr, x.positions, false};
}

std::vector<Placed> Lowering::on_part(int part, const std::function<std::vector<Placed>(Lowering&)>& rule) {
  part_ = part;
  const auto reset = c10::make_scope_exit([&] { part_.reset(); });
  return rule(*this);
}

Placed Lowering::whole_value(size_t id) {
  require_known(id);
  if (per_row_.contains(id)) return per_row_.at(id);
  const auto& recorded = record.values[id];
  if (recorded.overwritten) throw Obstacle("reads a constant that is later changed in place");
  // A sparse matrix is taken as a dense one.
  constexpr int64_t largest_sparse = 1 << 24;
  const bool sparse = recorded.tensor.layout() != torch::kStrided;
  if (sparse && recorded.tensor.numel() > largest_sparse) throw Obstacle("reads a large sparse tensor");
  if (recorded.tensor.is_complex() || recorded.tensor.numel() == 0)
    throw Obstacle("reads a complex or empty tensor");
  const auto compact = parameters.compact_shape(id);
  const auto count = c10::multiply_integers(compact);
  const Placed x{parameters.constant(id, 1, count), torch::arange(count).view(compact).expand(recorded.shape),
                 false};
  return constants_as_rows_ ? as_rows(x) : x;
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
  // A size may equal the number of rows by chance, so the bolder reading comes second.
  try {
    return Lowering(program, record, inputs, false).run();
  } catch (const Obstacle&) {
    return Lowering(program, record, inputs, true).run();
  }
}

}  // namespace harmonium::detail
