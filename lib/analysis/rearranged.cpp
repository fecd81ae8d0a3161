#include "analysis/rearranged.hpp"

#include "capture/inspect.hpp"
#include "ir/ops/traits.hpp"

namespace harmonium::detail {
namespace {

std::optional<Dependence> through(const std::optional<Moved>& moved, const ReadDependence& read) {
  if (!moved) return std::nullopt;
  std::vector<Dependence> parts;
  for (const auto id : moved->parts) parts.push_back(read(id));
  return picked(parts, moved->sources);
}

/// The first axis of the source that each index works along.
std::map<size_t, int64_t> indexed_axes(const Rearranged& step) {
  const auto& operation = step.operation;
  const auto rank = std::ssize(step.record.values[operation.inputs[0].front()].shape);
  const size_t position = operation.named("dim").isInt() ? 2 : 1;
  if (!operation.arguments[position].isList()) {
    const auto axis = position == 2 ? operation.named("dim").toInt() : 0;
    return {{0, axis < 0 ? axis + rank : axis}};
  }
  std::map<size_t, int64_t> axes;
  int64_t axis = 0;
  for (const auto& item : operation.arguments[position].toListRef()) {
    const bool given = item.isTensor() && item.toTensor().defined();
    if (given) axes.emplace(axes.size(), axis);
    axis += given && item.toTensor().scalar_type() == torch::kBool ? item.toTensor().dim() : 1;
  }
  return axes;
}

}  // namespace

std::optional<Dependence> through_view(const Rearranged& step, const ReadDependence& read) {
  return through(sources_of_view(step), read);
}

std::optional<Dependence> through_move(const Rearranged& step, const ReadDependence& read) {
  return through(sources_of_move(step), read);
}

std::optional<Dependence> through_accumulation(const Rearranged& step, const ReadDependence& read) {
  const auto base = read(step.operation.inputs[0].front());
  const auto [id, targets] = targets_of_accumulation(step);
  const auto added = read(id);
  if (!has(step.operation, Trait::puts) && c10::IntArrayRef(added.shape) != targets.sizes())
    return std::nullopt;
  return base + gathered_into(added, targets, base.shape);
}

std::optional<Lookup> through_lookup(const Rearranged& step, const ReadDependence& read) {
  const auto& operation = step.operation;
  if (!has(operation, Trait::looks_up)) return std::nullopt;
  const auto& indices = operation.inputs[operation.named("dim").isInt() ? 2 : 1];
  const auto axes = indexed_axes(step);
  auto source = read(operation.inputs[0].front());
  const auto shape = source.shape;
  const auto fixed_or_zero = [&](size_t id) {
    const auto index = step.index(id);
    return index.defined() ? index : torch::zeros(step.record.values[id].shape, torch::kLong);
  };

  Dependence choosers{step.record.values[step.output].shape, {}, {}};
  for (size_t k = 0; k < indices.size(); ++k) {
    if (step.index(indices[k]).defined()) continue;
    const auto& index = step.record.values[indices[k]];
    if (index.tensor.scalar_type() == torch::kBool) return std::nullopt;
    source = source.summed(axes.at(k));
    // With the index's own positions laid along its axis, each entry picks the position of its chooser.
    auto along = c10::DimVector(shape.size(), 1), stretched = shape;
    along[axes.at(k)] = stretched[axes.at(k)] = c10::multiply_integers(index.shape);
    const auto sources = run_with(operation, [&](size_t position, size_t id) {
      if (position == 0) return numbered(along, 2).expand(stretched);
      return id == indices[k] ? numbered(index.shape) : fixed_or_zero(id);
    });
    if (!sources) return std::nullopt;
    choosers = choosers + picked({read(indices[k])}, *sources);
  }
  source.shape = shape;
  const auto sources = run_with(operation, [&](size_t position, size_t id) {
    return position == 0 ? numbered(shape, 2) : fixed_or_zero(id);
  });
  return sources ? std::optional(Lookup{picked({source}, *sources), choosers}) : std::nullopt;
}

}  // namespace harmonium::detail
