#include "capture/inspect.hpp"

#include <torch/csrc/autograd/function.h>

#include <torch/csrc/autograd/variable.h>
#include <set>
#include <sstream>

namespace harmonium::detail {

std::optional<double> uniform_value(const Record::Operation& operation) {
  const auto among = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::find(names, operation.name) != names.end();
  };
  if (among({"zeros", "zeros_like", "new_zeros", "zero", "_efficientzerotensor"})) return 0;
  if (among({"ones", "ones_like", "new_ones"})) return 1;
  if (among({"full", "full_like", "new_full"})) return operation.number("fill_value");
  return among({"fill"}) ? operation.number("value") : std::nullopt;
}

bool reads_shape_only(const Record::Operation& operation) {
  return operation.name.ends_with("_like") || operation.name.starts_with("new_");
}

bool reads_out_a_number(const Record::Operation& operation) {
  return operation.outputs.empty() && !operation.handle.schema().returns().empty() &&
         operation.name != "is_same_size";
}

std::vector<size_t> operands_of(const Record::Operation& operation) {
  static const std::set<std::string> overwriting{"bernoulli",  "cauchy", "copy",   "exponential", "fill",
                                                 "log_normal", "normal", "random", "uniform",     "zero"};
  const auto& schema = operation.handle.schema();
  const bool ignores_self =
      reads_shape_only(operation) ||
      (overwriting.contains(operation.name) && (schema.is_mutable() || operation.name == "copy"));
  std::vector<size_t> ids;
  for (size_t i = ignores_self ? 1 : 0; i < operation.inputs.size(); ++i) {
    if (!schema.arguments()[i].is_out()) std::ranges::copy(operation.inputs[i], std::back_inserter(ids));
  }
  return ids;
}

std::optional<c10::OperatorHandle> out_of_place(const Record::Operation& operation) {
  if (!operation.handle.schema().is_mutable()) return operation.handle;
  const auto twin = c10::Dispatcher::singleton().findOp(
      {"aten::" + operation.name, operation.handle.operator_name().overload_name});
  return twin && !twin->schema().is_mutable() ? twin : std::nullopt;
}

bool has_complex_values(const Record& record, const Record::Operation& operation) {
  const auto is_complex = [&](size_t id) { return record.values[id].tensor.is_complex(); };
  return std::ranges::any_of(operands_of(operation), is_complex) ||
         std::ranges::any_of(operation.outputs, is_complex);
}

bool can_replay(const Record::Operation& operation) {
  return operation.tracks_gradient && operation.name != "reread" && operation.name != "as_strided" &&
         !operation.handle.hasTag(at::Tag::nondeterministic_seeded) &&
         (operation.name == "index" || !operation.handle.hasTag(at::Tag::dynamic_output_shape)) &&
         out_of_place(operation);
}

std::vector<size_t> leaves_of(const Record& record) {
  std::vector<size_t> ids;
  for (size_t id = 0; id < record.values.size(); ++id) {
    const auto& value = record.values[id];
    const bool outside = value.origin == Record::Origin::state || value.origin == Record::Origin::unknown;
    const bool is_code =
        value.number == Record::Number::fixed ||
        (value.number == Record::Number::none && value.tensor.unsafeGetTensorImpl()->is_wrapped_number());
    if (outside && !is_code) ids.push_back(id);
  }
  for (const auto& operation : record.operations) {
    if (operation.name.find("empty") != std::string::npos && !record.values[operation.outputs[0]].overwritten)
      ids.push_back(operation.outputs[0]);
  }
  return ids;
}

std::vector<bool> needed_operations(const Record& record) {
  std::vector<bool> wanted(record.values.size());
  std::vector<bool> needed(record.operations.size());
  wanted[record.result] = true;
  for (size_t i = needed.size(); i-- > 0;) {
    const auto& operation = record.operations[i];
    needed[i] = reads_out_a_number(operation) ||
                std::ranges::any_of(operation.outputs, [&](size_t id) { return wanted[id]; });
    if (!needed[i]) continue;
    for (const auto id : operands_of(operation)) wanted[id] = true;
  }
  return needed;
}

std::vector<const Record::Operation*> producers_of(const Record& record) {
  std::vector<const Record::Operation*> producers(record.values.size());
  for (const auto& operation : record.operations) {
    for (const auto id : operation.outputs) producers[id] = &operation;
  }
  return producers;
}

std::vector<size_t> first_twins(const Record& record) {
  std::vector<size_t> twins(record.values.size());
  std::iota(twins.begin(), twins.end(), 0);
  std::map<std::string, size_t> seen;
  for (const auto& operation : record.operations) {
    if (operation.handle.hasTag(at::Tag::nondeterministic_seeded) || operands_of(operation).empty()) continue;
    std::ostringstream key;
    key << std::hexfloat << operation.handle.operator_name();
    for (size_t i = 0; i < operation.arguments.size(); ++i) {
      if (operation.inputs[i].empty()) key << ' ' << operation.arguments[i];
      for (const auto id : operation.inputs[i]) {
        const auto& tensor = record.values[id].tensor;
        if (record.values[id].number == Record::Number::fixed) {
          key << ' ' << c10::IValue(tensor.item());
        } else {
          key << " #" << twins[id];
        }
      }
    }
    for (const auto id : operation.outputs) {
      key << '+' << record.values[id].offset << c10::IntArrayRef(record.values[id].shape)
          << c10::IntArrayRef(record.values[id].strides);
      twins[id] = seen.emplace(key.str(), id).first->second;
    }
  }
  return twins;
}

bool is_users_function(const Record::Value& value) {
  return value.custom.is_valid() &&
         value.custom.function->name().find("harmonium::detail") == std::string::npos;
}

bool has_hooks(const Tensor& tensor) {
  const auto* history = torch::autograd::impl::get_autograd_meta(tensor);
  return history != nullptr && history->grad_fn_ &&
         !(history->grad_fn_->tensor_pre_hooks().empty() && history->grad_fn_->pre_hooks().empty() &&
           history->grad_fn_->post_hooks().empty());
}

bool draws_random_numbers(const Record& record) {
  return std::ranges::any_of(record.operations, [](const Record::Operation& operation) {
    return operation.handle.hasTag(at::Tag::nondeterministic_seeded);
  });
}

int64_t numbers_per_row(const Record& record, int64_t rows) {
  int64_t total = 0;
  for (const auto& value : record.values) {
    const auto numbers = value.tensor.numel();
    if (value.origin != Record::Origin::state && numbers % rows == 0) total += numbers / rows;
  }
  return std::max<int64_t>(total, 1);
}

}  // namespace harmonium::detail
