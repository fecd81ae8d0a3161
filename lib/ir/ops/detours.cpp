// A run of operations that no rule takes one by one, as one black box.
#include <torch/utils.h>

#include "capture/inspect.hpp"
#include "capture/rearrange.hpp"
#include "ir/ops/black_boxes.hpp"

namespace harmonium::detail {
namespace {

/// Recorded operations, which run again on any number of rows.
struct Detour {
  int64_t recorded_rows = 0;
  std::vector<std::pair<size_t, torch::ScalarType>> operands{};
  std::map<size_t, Tensor> numbers{};
  /// By their first results, which puts them in order.
  std::map<size_t, Record::Operation> operations{};
  size_t result = 0;

  Tensor operator()(const std::vector<Tensor>& given, int64_t rows) const {
    auto values = numbers;
    for (size_t k = 0; const auto& [id, type] : operands) values[id] = given[k++].to(type);
    for (const auto& [first, operation] : operations) {
      auto stack = operation.arguments;
      for (size_t position = 0; position < stack.size(); ++position) {
        std::vector<Tensor> tensors;
        for (const auto id : operation.inputs[position]) tensors.push_back(values.at(id));
        if (!tensors.empty()) stack[position] = with_tensors(stack[position], tensors);
        if (stack[position].isIntList() && operation.handle.schema().arguments()[position].name() == "size")
          stack[position] = resized(stack[position].toIntVector(), rows);
      }
      operation.handle.callBoxed(stack);
      for (auto id = operation.outputs.begin(); const auto& output : stack) {
        for (const auto& tensor : tensors_in(output)) values[*id++] = tensor;
      }
    }
    return values.at(result);
  }

  /// The record's number of rows divides no size of the model.
  Index resized(Index sizes, int64_t rows) const {
    for (auto& size : sizes)
      size = size > 0 && size % recorded_rows == 0 ? size / recorded_rows * rows : size;
    return sizes;
  }
};

class DetourFinder {
 public:
  explicit DetourFinder(Lowering& lowering) : detour{lowering.placement.rows()}, lowering_(lowering) {}

  void add_maker_of(size_t id) {
    const auto* maker = lowering_.parameters.maker(id);
    if (maker == nullptr || !can_replay(*maker)) throw Obstacle("reads a tensor of another type or layout");
    if (detour.operations.contains(maker->outputs.front())) return;
    auto& operation = detour.operations.emplace(maker->outputs.front(), *maker).first->second;
    operation.handle = out_of_place(*maker).value();
    box.inner_numbers += lowering_.record.values[id].tensor.numel() / detour.recorded_rows;
    for (size_t position = 0; position < maker->inputs.size(); ++position) {
      const auto& ids = maker->inputs[position];
      for (const auto operand : ids) add(operand);
      if (!ids.empty())
        operation.arguments[position] =
            with_tensors(operation.arguments[position], std::vector(ids.size(), torch::empty({0})));
    }
  }

  /// Whether the last row's result is the same when it comes alone.
  bool keeps_rows_apart() const {
    const torch::NoGradGuard no_gradients;
    const Unrecorded unrecorded;
    std::vector<Tensor> all, last;
    for (size_t k = 0; const auto& [id, type] : detour.operands) {
      all.push_back(lowering_.record.values[id].tensor.contiguous());
      last.push_back(box.holds_rows(k++) ? all.back().chunk(detour.recorded_rows).back() : all.back());
    }
    try {
      return detour(all, detour.recorded_rows)
          .chunk(detour.recorded_rows)
          .back()
          .allclose(detour(last, 1), 1e-3, 1e-5, true);
    } catch (const c10::Error&) {
      return false;
    }
  }

  Detour detour;
  BoxShape box;
  std::vector<const Node*> operands;

 private:
  void add(size_t id) {
    if (!seen_.insert(id).second) return;
    lowering_.require_known(id);
    const auto& value = lowering_.record.values[id];
    if (value.number != Record::Number::varying && value.tensor.unsafeGetTensorImpl()->is_wrapped_number())
      return void(detour.numbers[id] = value.tensor);
    const auto type = value.tensor.scalar_type();
    if (lowering_.is_deferred(id) ||
        (type != lowering_.type() && !c10::isIntegralType(type, /*includeBool=*/true)))
      return add_maker_of(id);
    try {
      operands.push_back(add_operand(lowering_, id, box));
      detour.operands.emplace_back(id, type);
    } catch (const Obstacle&) {
      add_maker_of(id);
    }
  }

  Lowering& lowering_;
  std::set<size_t> seen_;
};

}  // namespace

std::optional<Placed> lower_detour(Lowering& lowering, size_t id) {
  const auto& value = lowering.record.values[id];
  if (value.tensor.scalar_type() != lowering.type() || value.tensor.numel() == 0 || value.shape.empty() ||
      value.shape[0] != lowering.placement.rows())
    return std::nullopt;
  DetourFinder found(lowering);
  found.detour.result = id;
  found.add_maker_of(id);
  if (!found.keeps_rows_apart()) return std::nullopt;
  found.box.run = found.detour;
  return black_box(lowering, found.box, found.operands, value);
}

}  // namespace harmonium::detail
