#include "structure/rearrange.hpp"

#include "structure/inspect.hpp"

namespace harmonium::detail {
namespace {

/// first, first + 1, ... in this shape.
Tensor numbered(c10::IntArrayRef shape, int64_t first = 0, torch::ScalarType type = torch::kLong) {
  return torch::arange(first, first + c10::multiply_integers(shape), type).view(shape);
}

Tensor laid_over(const Tensor& storage, const Record::Value& value) {
  return storage.as_strided(value.shape, value.strides, value.offset);
}

int64_t storage_reach(const Record::Value& value) {
  int64_t last = value.offset;
  for (size_t axis = 0; axis < value.shape.size(); ++axis)
    last += std::max<int64_t>(value.shape[axis] - 1, 0) * value.strides[axis];
  return last + 1;
}

/// The operation's result for other tensors. A number to fill with becomes 1, unless it is 0.
std::optional<Tensor> run_with(const Record::Operation& operation,
                               const std::function<Tensor(size_t position, size_t id)>& tensor_for) {
  const auto twin = out_of_place(operation);
  if (!twin) return std::nullopt;
  auto stack = operation.arguments;
  for (size_t position = 0; position < stack.size(); ++position) {
    std::vector<Tensor> tensors;
    for (const auto id : operation.inputs[position]) tensors.push_back(tensor_for(position, id));
    if (!tensors.empty()) {
      stack[position] = with_tensors(stack[position], tensors);
    } else if (twin->schema().arguments()[position].name() == "value") {
      stack[position] = stack[position].toScalar().equal(0) ? 0.0 : 1.0;
    }
  }
  twin->callBoxed(stack);
  return stack.front().toTensor().to(torch::kLong);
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

c10::IValue with_tensors(const c10::IValue& argument, const std::vector<Tensor>& tensors) {
  if (argument.isTensor()) return tensors.front();
  auto list = argument.toList().copy();
  for (size_t i = 0, next = 0; i < list.size(); ++i) {
    if (list.get(i).isTensor() && list.get(i).toTensor().defined()) list.set(i, tensors[next++]);
  }
  return list;
}

bool is_index(const Record::Operation& operation, size_t position) {
  const auto& name = operation.handle.schema().arguments()[position].name();
  return name == "index" || name == "indices" || name == "mask" || name == "condition";
}

std::optional<Dependence> through_view(const Rearranged& step) {
  const auto& values = step.record.values;
  const auto& ids = step.operation.inputs.front();
  auto reach = storage_reach(values[step.output]);
  for (const auto id : ids) {
    if (values[id].tensor.dtype() != values[step.output].tensor.dtype() ||
        values[id].strides.size() != values[id].shape.size())
      return std::nullopt;
    reach = std::max(reach, storage_reach(values[id]));
  }
  const auto addresses = torch::arange(reach);
  const auto storage = torch::zeros_like(addresses);
  std::vector<Dependence> parts;
  for (int64_t first = 2; const auto id : ids) {
    parts.push_back(step.read(id));
    storage.put_(laid_over(addresses, values[id]), numbered(values[id].shape, first));
    first += c10::multiply_integers(values[id].shape);
  }
  const auto sources = laid_over(storage, values[step.output]);
  return sources.all().item<bool>() ? std::optional(picked(parts, sources)) : std::nullopt;
}

std::optional<Moved> sources_of_move(const Rearranged& step) {
  std::vector<size_t> parts;
  int64_t next = 2;
  const auto sources = run_with(step.operation, [&](size_t position, size_t id) {
    if (is_index(step.operation, position)) return step.index(id);
    parts.push_back(id);
    const auto& shape = step.record.values[id].shape;
    return numbered(shape, std::exchange(next, next + c10::multiply_integers(shape)), torch::kDouble);
  });
  return sources ? std::optional(Moved{parts, *sources}) : std::nullopt;
}

std::optional<Dependence> through_move(const Rearranged& step) {
  const auto moved = sources_of_move(step);
  if (!moved) return std::nullopt;
  std::vector<Dependence> parts;
  for (const auto id : moved->parts) parts.push_back(step.read(id));
  return picked(parts, moved->sources);
}

Accumulated targets_of_accumulation(const Rearranged& step) {
  const auto& operation = step.operation;
  const auto positions = numbered(step.record.values[operation.inputs[0].front()].shape);
  if (operation.name == "index_put") {
    std::vector<Tensor> indices;
    for (const auto id : operation.inputs[1]) indices.push_back(step.index(id));
    return {operation.inputs[2].front(),
            at::index(positions, with_tensors(operation.arguments[1], indices).toOptionalTensorList())};
  }
  const auto axis = operation.arguments[1].toInt();
  const auto index = step.index(operation.inputs[2].front());
  return {operation.inputs[3].front(), operation.name == "index_add" ? positions.index_select(axis, index)
                                                                     : positions.gather(axis, index)};
}

std::optional<Dependence> through_accumulation(const Rearranged& step) {
  const auto base = step.read(step.operation.inputs[0].front());
  const auto [id, targets] = targets_of_accumulation(step);
  const auto added = step.read(id);
  if (step.operation.name != "index_put" && c10::IntArrayRef(added.shape) != targets.sizes())
    return std::nullopt;
  return base + gathered_into(added, targets, base.shape);
}

std::optional<Lookup> through_lookup(const Rearranged& step) {
  const auto& operation = step.operation;
  const auto& name = operation.name;
  if (name != "gather" && name != "index_select" && name != "index" && name != "embedding")
    return std::nullopt;
  const auto& indices = operation.inputs[operation.named("dim").isInt() ? 2 : 1];
  const auto axes = indexed_axes(step);
  auto source = step.read(operation.inputs[0].front());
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
    choosers = choosers + picked({step.read(indices[k])}, *sources);
  }
  source.shape = shape;
  const auto sources = run_with(operation, [&](size_t position, size_t id) {
    return position == 0 ? numbered(shape, 2) : fixed_or_zero(id);
  });
  return sources ? std::optional(Lookup{picked({source}, *sources), choosers}) : std::nullopt;
}

}  // namespace harmonium::detail
