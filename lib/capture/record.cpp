#include "capture/record.hpp"

#include <ATen/record_function.h>
#include <torch/csrc/autograd/functions/tensor.h>
#include <torch/utils.h>

#include <bit>
#include <unordered_map>

#include <ATen/ScalarOps.h>
#include <memory_resource>
#include "capture/decompositions.hpp"
#include "capture/inspect.hpp"
#include "capture/operators.hpp"
#include "util/autograd.hpp"
#include "util/device.hpp"

namespace harmonium::detail {
namespace {

thread_local Recorder* active = nullptr;
thread_local bool reading_own_tables = false;

/// A sparse tensor has no storage, and shares nothing.
const void* storage_of(const Tensor& tensor) {
  if (!tensor.has_storage()) return tensor.unsafeGetTensorImpl();
  return tensor.storage().unsafeGetStorageImpl();
}

/// Whether vmap or grad has wrapped an argument. The operation then runs again on what is inside.
bool has_wrapped_argument(c10::ArrayRef<const c10::IValue> arguments) {
  const auto wrapped = [](const c10::IValue& item) {
    return item.isTensor() && item.toTensor().key_set().has_any(c10::functorch_transforms_ks);
  };
  return std::ranges::any_of(arguments, [&](const c10::IValue& argument) {
    return wrapped(argument) || (argument.isList() && std::ranges::any_of(argument.toListRef(), wrapped));
  });
}

bool is_written(const c10::Argument& formal) {
  return formal.alias_info() != nullptr && formal.alias_info()->isWrite();
}

/// Whether a node of autograd's graph is anything but the derivative of one of LibTorch's operations, or of a
/// registered one.
bool is_custom(const torch::autograd::Node& node) {
  const std::string_view type = typeid(node).name();
  return type.find("5torch8autograd9generated") == std::string_view::npos &&
         type.find("RegisteredBackward") == std::string_view::npos &&
         dynamic_cast<const torch::autograd::CopySlices*>(&node) == nullptr &&
         dynamic_cast<const torch::autograd::CopyBackwards*>(&node) == nullptr;
}

}  // namespace

class Recorder {
 public:
  Recorder(const std::vector<Tensor>& inputs, const std::vector<Tensor>& state,
           std::function<void(const Tensor&)> before_write, const std::vector<bool>& varying)
      : before_write_(std::move(before_write)), varying_(varying) {
    // Enough for a small energy, whose record is a large part of its step.
    record_.values.reserve(32);
    record_.operations.reserve(16);
    for (auto* facts : {&record_.fingerprint, &record_.outline}) facts->reserve(256);
    for (const auto& tensor : inputs) store(add(tensor, Record::Origin::input));
    for (const auto& tensor : state) store(add(tensor, Record::Origin::state));
  }

  Record run(const std::function<Tensor()>& evaluate) {
    const Listening listening(this);
    const auto result = evaluate();
    if (failure_) std::rethrow_exception(failure_);
    record_.result = find(result);
    note(record_.result);
    return std::move(record_);
  }

 private:
  struct Listening {
    explicit Listening(Recorder* recorder)
        : handle(at::addThreadLocalCallback(at::RecordFunctionCallback(on_start, on_end)
                                                .needsInputs(true)
                                                .needsOutputs(true)
                                                .scopes({at::RecordScope::FUNCTION}))) {
      if (!at::isRecordFunctionEnabled()) enabled.emplace(true);
      recorder->outer_ = std::exchange(active, recorder);
    }
    Listening(const Listening&) = delete;
    Listening& operator=(const Listening&) = delete;
    ~Listening() {
      at::removeCallback(handle);
      active = active->outer_;
    }
    std::optional<at::RecordFunctionGuard> enabled;
    at::CallbackHandle handle;
  };

  /// Marks the outermost primitive, whose own inner operations are skipped.
  static std::unique_ptr<at::ObserverContext> on_start(const at::RecordFunction& call) {
    if (active == nullptr || active->inside_primitive_) return nullptr;
    const auto* known = known_operator(call);
    if (known == nullptr || has_wrapped_argument(call.inputs())) return nullptr;
    if (!known->stays_whole && (known->is_composite || Decompositions::covers(known->handle))) return nullptr;
    active->inside_primitive_ = true;
    std::vector<c10::IValue> arguments(call.inputs().begin(), call.inputs().end());
    if (known->wraps_number) arguments[1] = at::native::wrapped_scalar_tensor(arguments[1].toScalar());
    tell_all([&](Recorder& recorder) { recorder.begin(*known, arguments); });
    struct Primitive : at::ObserverContext {};
    return std::make_unique<Primitive>();
  }

  static void on_end(const at::RecordFunction& call, at::ObserverContext* primitive) {
    if (primitive == nullptr) return;
    tell_all([&](Recorder& recorder) { recorder.end(call.outputs()); });
    active->inside_primitive_ = false;
  }

  /// LibTorch would print and swallow an exception, so it waits for the end of the record.
  template <typename Work>
  static void tell_all(const Work& work) {
    for (auto* recorder = active; recorder != nullptr; recorder = recorder->outer_) {
      try {
        if (!recorder->failure_) work(*recorder);
      } catch (...) {
        recorder->failure_ = std::current_exception();
      }
    }
  }

  void begin(const KnownOperator& known, const std::vector<c10::IValue>& arguments) {
    const auto& [handle, name] = std::tie(known.recorded, known.name);
    note(std::hash<c10::OperatorHandle>()(handle));
    note(static_cast<uint64_t>(torch::GradMode::is_enabled()));
    Record::Operation operation{handle, name, arguments, {}, {}, torch::GradMode::is_enabled()};
    operation.inputs.reserve(arguments.size());
    if (name == "lift_fresh") take_as_number(arguments.front().toTensor());
    for (const auto& argument : arguments) {
      auto& ids = operation.inputs.emplace_back();
      for (const auto& tensor : tensors_in(argument)) ids.push_back(find(tensor));
      for (const auto id : ids) note(id);
      note_setting(argument);
      if (!before_write_ || !is_written(handle.schema().arguments()[operation.inputs.size() - 1])) continue;
      for (const auto id : ids) {
        if (!made_here(record_.values[id].tensor)) before_write_(record_.values[id].tensor);
      }
    }
    record_.operations.push_back(std::move(operation));
  }

  void end(const std::vector<c10::IValue>& outputs) {
    auto& operation = record_.operations.back();
    if (outputs.size() < operation.handle.schema().returns().size())
      return record_.operations.pop_back();  // It has thrown.
    // torch.distributions checks its arguments this way, and then raises or goes on with the same steps.
    if (operation.name == "_is_all_true") validation_ = outputs.front().toTensor();
    if (operation.name == "_local_scalar_dense" &&
        operation.arguments.front().toTensor().is_same(validation_))
      return record_.operations.pop_back();
    const auto& formals = operation.handle.schema().arguments();
    bool writes = false;
    for (size_t i = 0; i < formals.size(); ++i) {
      if (!is_written(formals[i])) continue;
      writes = !operation.handle.hasTag(at::Tag::inplace_view);
      for (const auto id : operation.inputs[i]) {
        record_.values[id].overwritten = true;
        if (writes) forget_aliases(record_.values[id].tensor);
      }
    }
    for (const auto& output : outputs) {
      for (const auto& tensor : tensors_in(output)) {
        operation.outputs.push_back(add(tensor, Record::Origin::computed));
        if (writes || !contents_.contains(storage_of(tensor))) store(operation.outputs.back());
      }
    }
    if (reads_shape_only(operation) || std::ranges::all_of(operation.inputs, &std::vector<size_t>::empty)) {
      std::ranges::copy(operation.outputs, std::back_inserter(made_from_nothing_));
    }
  }

  /// Python's `torch.tensor(0.5)` is filled unseen, but is as much a constant as the number itself.
  void take_as_number(const Tensor& tensor) {
    if (tensor.dim() > 0 || !is_host(tensor.device()) || record_.operations.empty()) return;
    const auto& last = record_.operations.back();
    if (last.name != "empty" || !same_view(record_.values[last.outputs.front()].tensor, tensor)) return;
    record_.values[last.outputs.front()].origin = Record::Origin::state;
    const auto id = last.outputs.front();
    record_.operations.pop_back();
    note_number(id);
  }

  bool made_here(const Tensor& tensor) const {
    const auto parts = contents_.find(storage_of(tensor));
    if (parts == contents_.end()) return false;
    const auto origin = record_.values[parts->second.front()].origin;
    return origin == Record::Origin::input || origin == Record::Origin::computed;
  }

  void store(size_t id) { contents_[storage_of(record_.values[id].tensor)].push_back(id); }

  /// After a write, every tensor on the same storage may hold other values than were recorded.
  void forget_aliases(const Tensor& written) {
    for (auto& value : record_.values) {
      if (storage_of(value.tensor) != storage_of(written)) continue;
      value.overwritten = true;
      ids_.erase(value.tensor.unsafeGetTensorImpl());
    }
  }

  size_t add(const Tensor& tensor, Record::Origin origin) {
    auto& value = record_.values.emplace_back(Record::Value{tensor, origin, c10::DimVector(tensor.sizes())});
    note(static_cast<uint64_t>(tensor.scalar_type()));
    for (const auto size : tensor.sizes()) record_.fingerprint.push_back(size);
    if (tensor.layout() == torch::kStrided) {
      value.strides = c10::DimVector(tensor.strides());
      value.offset = tensor.storage_offset();
      for (const auto stride : tensor.strides())
        record_.fingerprint.push_back(static_cast<uint64_t>(stride == 0));
    }
    return ids_[tensor.unsafeGetTensorImpl()] = record_.values.size() - 1;
  }

  size_t find(const Tensor& tensor) {
    const auto id = identify(tensor);
    auto& value = record_.values[id];
    if (!value.tracked && torch::GradMode::is_enabled()) value.tracked = tensor.requires_grad();
    const auto* history = torch::autograd::impl::get_autograd_meta(tensor);
    if (value.origin == Record::Origin::computed && !value.custom.is_valid() && history != nullptr &&
        history->grad_fn_ && is_custom(*history->grad_fn_)) {
      value.custom = {history->grad_fn_, history->output_nr_};
      value.custom_since = record_.operations.size();
    }
    return id;
  }

  size_t identify(const Tensor& tensor) {
    const auto known = ids_.find(tensor.unsafeGetTensorImpl());
    if (known != ids_.end()) return known->second;
    // torch::zeros and its kin hand on a shallow copy of what the primitive made.
    for (const auto id : made_from_nothing_) {
      const auto& made = record_.values[id];
      if (!made.overwritten && same_view(made.tensor, tensor)) return id;
    }
    // LibTorch wraps a plain number in a tensor on its way to a primitive.
    if (tensor.unsafeGetTensorImpl()->is_wrapped_number()) {
      const auto id = add(tensor, Record::Origin::state);
      note_number(id);
      return id;
    }
    const auto parts = contents_[storage_of(tensor)];
    const bool written_here = std::ranges::any_of(parts, [&](size_t id) {
      const auto origin = record_.values[id].origin;
      return origin == Record::Origin::input || origin == Record::Origin::computed;
    });
    if (written_here) return reread(tensor, parts);
    store(add(tensor, reading_own_tables ? Record::Origin::state : Record::Origin::unknown));
    return record_.values.size() - 1;
  }

  size_t reread(const Tensor& tensor, const std::vector<size_t>& parts) {
    static const auto alias = c10::Dispatcher::singleton().findSchemaOrThrow("aten::alias", "");
    for (const auto id : parts) note(id);
    const auto id = add(tensor, Record::Origin::computed);
    record_.operations.push_back({alias, "reread", {tensor}, {parts}, {id}, torch::GradMode::is_enabled()});
    return id;
  }

  void note_number(size_t id) {
    auto& value = record_.values[id];
    const auto scalar = value.tensor.item();
    if (scalar.isComplex()) return note_setting(scalar);
    const double number = record_.numbers.emplace_back(scalar.toDouble());
    const bool varies = record_.numbers.size() <= varying_.size() && varying_[record_.numbers.size() - 1] &&
                        std::isfinite(number);
    value.number = varies ? Record::Number::varying : Record::Number::fixed;
    note_setting(varies ? c10::IValue(number > 0 ? 1 : number < 0 ? -1 : 0) : scalar);
  }

  void note_setting(const c10::IValue& argument) {
    if (argument.isDouble()) {
      note(std::bit_cast<uint64_t>(argument.toDouble()));
    } else if (argument.isComplexDouble()) {
      note_setting(argument.toComplexDouble().real());
      note_setting(argument.toComplexDouble().imag());
    } else if (argument.isInt()) {
      note(argument.toInt());
    } else if (argument.isBool()) {
      note(static_cast<uint64_t>(argument.toBool()));
    } else if (argument.isString()) {
      note(std::hash<std::string>()(argument.toStringRef()));
    } else if (argument.isIntList()) {
      for (const auto& item : argument.toListRef()) record_.fingerprint.push_back(item.toInt());
    } else if (argument.isDoubleList()) {
      for (const auto& item : argument.toListRef()) note_setting(item);
    }
  }

  void note(uint64_t fact) {
    record_.fingerprint.push_back(fact);
    record_.outline.push_back(fact);
  }

  Record record_;
  std::function<void(const Tensor&)> before_write_;
  const std::vector<bool>& varying_;
  Recorder* outer_ = nullptr;
  std::exception_ptr failure_;
  Tensor validation_;
  std::pmr::monotonic_buffer_resource memory_{1 << 12};
  std::pmr::unordered_map<const c10::TensorImpl*, size_t> ids_{64, &memory_};
  std::pmr::unordered_map<const void*, std::vector<size_t>> contents_{
      64, &memory_};  // The values put in each storage.
  std::vector<size_t> made_from_nothing_;
  bool inside_primitive_ = false;
};

c10::IValue Record::Operation::named(const char* argument) const {
  const auto position = handle.schema().argumentIndexWithName(argument);
  return position ? arguments[*position] : c10::IValue();
}

std::optional<double> Record::Operation::number(const char* argument) const {
  const auto value = named(argument);
  return value.isScalar() && !value.isComplexDouble() ? std::optional(value.toScalar().toDouble())
                                                      : std::nullopt;
}

Record record(const std::function<Tensor()>& evaluate, const std::vector<Tensor>& inputs,
              const std::vector<Tensor>& state, const std::function<void(const Tensor&)>& before_write,
              const std::vector<bool>& varying) {
  const Differentiating enabled;
  // The record sees only this thread, and autograd would hand a GPU's backward pass to another.
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);  // until `enabled` ends
  return Recorder(inputs, state, before_write, varying).run(evaluate);
}

c10::SmallVector<Tensor, 2> tensors_in(const c10::IValue& value) {
  c10::SmallVector<Tensor, 2> tensors;
  const auto take = [&](const c10::IValue& item) {
    if (item.isTensor() && item.toTensor().defined()) tensors.push_back(item.toTensor());
  };
  take(value);
  if (value.isList()) std::ranges::for_each(value.toListRef(), take);
  return tensors;
}

bool is_recording() { return active != nullptr; }

Unrecorded::Unrecorded() : outer_(std::exchange(active, nullptr)) {}
Unrecorded::~Unrecorded() { active = outer_; }

OwnTables::OwnTables() : outer_(std::exchange(reading_own_tables, true)) {}
OwnTables::~OwnTables() { reading_own_tables = outer_; }

bool same_view(const Tensor& a, const Tensor& b) {
  return storage_of(a) == storage_of(b) && a.storage_offset() == b.storage_offset() &&
         a.sizes() == b.sizes() && a.strides() == b.strides() && a.dtype() == b.dtype();
}

}  // namespace harmonium::detail
