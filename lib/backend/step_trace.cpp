#include "backend/step_trace.hpp"

#include <ATen/record_function.h>
#include <c10/util/ScopeExit.h>

#include <bit>

#include "util/device.hpp"

namespace harmonium::detail {

class StepTrace::Listener {
 public:
  Listener(StepTrace& trace, const Generator& generator) : trace_(trace), generator_(generator) {}

  void listen_to(const std::function<void()>& work) {
    // Autograd would otherwise run a GPU's backward pass in another thread.
    auto& autograd = c10::AutogradState::get_tls_state();
    const bool multithreading = autograd.get_multithreading_enabled();
    const at::RecordFunctionGuard enabled(true);
    const auto handle = at::addThreadLocalCallback(at::RecordFunctionCallback(on_start, on_end)
                                                       .needsInputs(true)
                                                       .needsOutputs(true)
                                                       .scopes({at::RecordScope::FUNCTION}));
    const auto end = c10::make_scope_exit([&] {
      active = nullptr;
      at::removeCallback(handle);
      autograd.set_multithreading_enabled(multithreading);
    });
    autograd.set_multithreading_enabled(false);
    active = this;
    work();
  }

 private:
  static std::unique_ptr<at::ObserverContext> on_start(const at::RecordFunction& call) {
    if (active != nullptr) active->start(call);
    return nullptr;
  }

  static void on_end(const at::RecordFunction& call, at::ObserverContext* /*context*/) {
    if (active == nullptr || !call.operator_name()) return;
    const bool outermost = --active->depth_ == 0;
    for (const auto& result : call.outputs()) {
      if (outermost) active->note_value(result, true);
      // Autograd may save what a call makes on its way.
      if (result.isTensor() && result.toTensor().has_storage())
        active->made_.insert(result.toTensor().storage().getWeakStorageImpl());
    }
  }

  void start(const at::RecordFunction& call) {
    const std::string_view name = call.name();
    // Some of the solvers' routines cannot be captured, and give no sign of it beforehand.
    const auto has = [&](const char* word) { return name.find(word) != std::string_view::npos; };
    if ((has("linalg") && !has("norm")) || has("_solve")) refuse(fmt::format("calls {}", name));
    // The accelerator sees most waits, but not those of an energy in Python, which has its own warnings.
    const auto given = call.inputs();
    if ((has("_local_scalar_dense") || has("nonzero") || has("::equal") || has("unique")) && !given.empty() &&
        given[0].isTensor() && !is_host(given[0].toTensor().device()))
      refuse("reads a value back");
    const bool outermost = depth_ == 0;
    depth_ += call.operator_name() ? 1 : 0;
    if (!outermost) return;
    name_ = name;
    note(std::hash<std::string_view>()(name));
    for (const auto& argument : given) note_value(argument, false);
  }

  void note_value(const c10::IValue& value, bool made) {
    if (value.isTensor() && value.toTensor().defined()) return note_tensor(value.toTensor(), made);
    if (value.isList()) {
      note(value.toListRef().size());
      for (const auto& item : value.toListRef()) note_value(item, made);
    } else if (value.isGenerator()) {
      if (value.toGenerator() != generator_) refuse("draws from a generator of its own");
    } else if (value.isDouble()) {
      note(std::bit_cast<uint64_t>(value.toDouble()));
    } else if (value.isInt() || value.isBool() || value.isString() || value.isDevice() ||
               value.isComplexDouble()) {
      note(c10::IValue::hash(value));
    } else if (!value.isNone() && !value.isTensor()) {
      refuse(fmt::format("gives {} a {}", name_, value.tagKind()));
    }
  }

  void note_tensor(const Tensor& x, bool made) {
    if (x.numel() == 0 || x._is_zerotensor()) return;
    if (!x.has_storage() || x.layout() != torch::kStrided) return refuse("has a sparse or a wrapped tensor");
    if (x.unsafeGetTensorImpl()->is_wrapped_number())
      return note(std::hash<std::string_view>()({static_cast<const char*>(x.const_data_ptr()), x.nbytes()}));
    if (is_host(x.device())) return refuse(fmt::format("has a tensor on the CPU in {}", name_));
    note(static_cast<uint64_t>(x.scalar_type()));
    note(x.storage_offset());
    for (const auto part : {x.sizes(), x.strides()}) std::ranges::for_each(part, [&](int64_t n) { note(n); });
    const auto [place, is_new] = numbers_.try_emplace(x.storage().getWeakStorageImpl(), numbers_.size());
    note(place->second);
    if (!is_new || made || made_.contains(place->first)) return;
    note(std::bit_cast<uintptr_t>(trace_.outside_.emplace_back(x.storage()).data()));
  }

  void note(uint64_t fact) { trace_.facts_.push_back(fact); }
  void refuse(const std::string& reason) {
    if (trace_.obstacle_.empty()) trace_.obstacle_ = reason;
  }

  static inline thread_local Listener* active = nullptr;

  StepTrace& trace_;
  const Generator& generator_;
  std::map<c10::weak_intrusive_ptr<c10::StorageImpl>, size_t> numbers_;  // In the order of their first use.
  std::set<c10::weak_intrusive_ptr<c10::StorageImpl>> made_;
  std::string name_;  // Of the outermost call.
  int depth_ = 0;
};

StepTrace::StepTrace(const std::function<void()>& work, const Generator& generator) {
  Listener(*this, generator).listen_to(work);
}

}  // namespace harmonium::detail
