#include "structure/record.hpp"

#include <ATen/record_function.h>
#include <torch/utils.h>

#include <bit>
#include <unordered_map>

#include "structure/inspect.hpp"

namespace harmonium::detail {
namespace {

class Recorder;
thread_local Recorder* active = nullptr;

class Recorder {
 public:
  Recorder(const std::vector<Tensor>& inputs, const std::vector<Tensor>& state) {
    for (const auto& tensor : inputs) add(tensor, Record::Origin::input);
    for (const auto& tensor : state) add(tensor, Record::Origin::state);
  }

  Record run(const std::function<Tensor()>& evaluate) {
    const Listening listening(this);
    const auto result = evaluate();
    record_.result = find(result);
    note(record_.result);
    return std::move(record_);
  }

 private:
  struct Listening {
    explicit Listening(Recorder* recorder)
        : outer(std::exchange(active, recorder)),
          handle(at::addThreadLocalCallback(at::RecordFunctionCallback(on_start, on_end)
                                                .needsInputs(true)
                                                .needsOutputs(true)
                                                .scopes({at::RecordScope::FUNCTION}))) {}
    Listening(const Listening&) = delete;
    Listening& operator=(const Listening&) = delete;
    ~Listening() {
      at::removeCallback(handle);
      active = outer;
    }
    at::RecordFunctionGuard enabled{true};
    Recorder* outer;
    at::CallbackHandle handle;
  };

  /// Marks the outermost primitive, whose own inner operations are skipped.
  static std::unique_ptr<at::ObserverContext> on_start(const at::RecordFunction& call) {
    if (active == nullptr || active->inside_primitive_) return nullptr;
    const auto name = call.operator_name();
    if (!name) return nullptr;
    const auto handle = c10::Dispatcher::singleton().findOp(*name);
    if (!handle || handle->hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd))
      return nullptr;
    active->inside_primitive_ = true;
    active->begin(*handle, call.inputs());
    struct Primitive : at::ObserverContext {};
    return std::make_unique<Primitive>();
  }

  static void on_end(const at::RecordFunction& call, at::ObserverContext* primitive) {
    if (primitive == nullptr) return;
    active->end(call.outputs());
    active->inside_primitive_ = false;
  }

  static std::vector<Tensor> tensors_in(const c10::IValue& value) {
    std::vector<Tensor> tensors;
    const auto take = [&](const c10::IValue& item) {
      if (item.isTensor() && item.toTensor().defined()) tensors.push_back(item.toTensor());
    };
    take(value);
    if (value.isList()) std::ranges::for_each(value.toListRef(), take);
    return tensors;
  }

  void begin(const c10::OperatorHandle& handle, c10::ArrayRef<const c10::IValue> arguments) {
    std::string name = handle.operator_name().name;
    note(std::hash<c10::OperatorHandle>()(handle));
    note(static_cast<uint64_t>(torch::GradMode::is_enabled()));
    if (name.starts_with("aten::")) name.erase(0, 6);
    if (name.ends_with('_')) name.pop_back();
    Record::Operation operation{handle, name, std::vector<c10::IValue>(arguments.begin(), arguments.end()),
                                {},     {},   torch::GradMode::is_enabled()};
    for (const auto& argument : arguments) {
      auto& ids = operation.inputs.emplace_back();
      for (const auto& tensor : tensors_in(argument)) ids.push_back(find(tensor));
      for (const auto id : ids) note(id);
      note_setting(argument);
    }
    record_.operations.push_back(std::move(operation));
  }

  void end(const std::vector<c10::IValue>& outputs) {
    auto& operation = record_.operations.back();
    const auto& formals = operation.handle.schema().arguments();
    for (size_t i = 0; i < formals.size(); ++i) {
      if (formals[i].alias_info() == nullptr || !formals[i].alias_info()->isWrite()) continue;
      for (const auto id : operation.inputs[i]) forget_aliases(record_.values[id].tensor);
    }
    for (const auto& output : outputs) {
      for (const auto& tensor : tensors_in(output))
        operation.outputs.push_back(add(tensor, Record::Origin::computed));
    }
    if (reads_shape_only(operation) || std::ranges::all_of(operation.inputs, &std::vector<size_t>::empty)) {
      std::ranges::copy(operation.outputs, std::back_inserter(made_from_nothing_));
    }
  }

  static bool same_view(const Tensor& a, const Tensor& b) {
    return a.is_alias_of(b) && a.storage_offset() == b.storage_offset() && a.sizes() == b.sizes() &&
           a.strides() == b.strides() && a.dtype() == b.dtype();
  }

  /// After a write, every tensor on the same storage holds values that the record cannot account for.
  void forget_aliases(const Tensor& written) {
    for (auto& value : record_.values) {
      if (!value.tensor.is_alias_of(written)) continue;
      value.overwritten = true;
      ids_.erase(value.tensor.unsafeGetTensorImpl());
    }
  }

  size_t add(const Tensor& tensor, Record::Origin origin) {
    record_.values.push_back({tensor, origin});
    note(static_cast<uint64_t>(tensor.scalar_type()));
    for (const auto size : tensor.sizes()) record_.fingerprint.push_back(size);
    if (tensor.layout() == torch::kStrided) {
      for (const auto stride : tensor.strides())
        record_.fingerprint.push_back(static_cast<uint64_t>(stride == 0));
    }
    return ids_[tensor.unsafeGetTensorImpl()] = record_.values.size() - 1;
  }

  size_t find(const Tensor& tensor) {
    const auto known = ids_.find(tensor.unsafeGetTensorImpl());
    if (known != ids_.end()) return known->second;
    // torch::zeros and its kin hand on a shallow copy of what the primitive made.
    for (const auto id : made_from_nothing_) {
      const auto& made = record_.values[id];
      if (!made.overwritten && same_view(made.tensor, tensor)) return id;
    }
    // LibTorch wraps a plain number in a tensor on its way to a primitive.
    if (!tensor.unsafeGetTensorImpl()->is_wrapped_number()) return add(tensor, Record::Origin::unknown);
    note(std::bit_cast<uint64_t>(tensor.item<double>()));
    return add(tensor, Record::Origin::state);
  }

  void note_setting(const c10::IValue& argument) {
    if (argument.isDouble()) {
      note(std::bit_cast<uint64_t>(argument.toDouble()));
    } else if (argument.isInt()) {
      note(argument.toInt());
    } else if (argument.isBool()) {
      note(static_cast<uint64_t>(argument.toBool()));
    } else if (argument.isString()) {
      note(std::hash<std::string>()(argument.toStringRef()));
    } else if (argument.isIntList()) {
      for (const auto& item : argument.toListRef()) record_.fingerprint.push_back(item.toInt());
    }
  }

  void note(uint64_t fact) {
    record_.fingerprint.push_back(fact);
    record_.outline.push_back(fact);
  }

  Record record_;
  std::unordered_map<const c10::TensorImpl*, size_t> ids_;
  std::vector<size_t> made_from_nothing_;
  bool inside_primitive_ = false;
};

}  // namespace

Record record(const std::function<Tensor()>& evaluate, const std::vector<Tensor>& inputs,
              const std::vector<Tensor>& state) {
  const torch::AutoGradMode enabled(true);
  return Recorder(inputs, state).run(evaluate);
}

}  // namespace harmonium::detail
