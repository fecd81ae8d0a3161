#include "capture/rearrange.hpp"

#include "capture/inspect.hpp"

namespace harmonium::detail {
namespace {

Tensor laid_over(const Tensor& storage, const Record::Value& value) {
  return storage.as_strided(value.shape, value.strides, value.offset);
}

int64_t storage_reach(const Record::Value& value) {
  int64_t last = value.offset;
  for (size_t axis = 0; axis < value.shape.size(); ++axis)
    last += std::max<int64_t>(value.shape[axis] - 1, 0) * value.strides[axis];
  return last + 1;
}

}  // namespace

Tensor numbered(c10::IntArrayRef shape, int64_t first, torch::ScalarType type) {
  return torch::arange(first, first + c10::multiply_integers(shape), type).view(shape);
}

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

std::optional<Moved> sources_of_view(const Rearranged& step) {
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
  for (int64_t first = 2; const auto id : ids) {
    storage.put_(laid_over(addresses, values[id]), numbered(values[id].shape, first));
    first += c10::multiply_integers(values[id].shape);
  }
  const auto sources = laid_over(storage, values[step.output]);
  return sources.all().item<bool>() ? std::optional(Moved{ids, sources}) : std::nullopt;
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

}  // namespace harmonium::detail
