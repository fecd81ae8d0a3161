#include "capture/call_trace.hpp"

#include <c10/util/ScopeExit.h>
#include <torch/library.h>

#include "capture/record.hpp"
#include "util/autograd.hpp"

namespace harmonium::detail {

/// A dispatch key above autograd that belongs to no back end of ours or of LibTorch's.
constexpr auto tracing_key = c10::DispatchKey::AutocastIPU;

class CallTrace::Run {
 public:
  /// `learnt` is the same trace while that is being made, and otherwise null.
  Run(const CallTrace& trace, CallTrace* learnt) : trace_(trace), learnt_(learnt) {
    for (const auto& x : trace.rows_) made_.emplace_back(x, true);
  }

  bool succeeds(const Evaluation& evaluate) {
    static const bool has_key = register_fallback();
    if (!has_key || active != nullptr) return false;
    const Differentiating enabled;
    const auto keys = c10::impl::tls_local_dispatch_key_set();
    const c10::impl::ForceDispatchKeyGuard tracing(keys.included_.add(tracing_key),
                                                   keys.excluded_.remove(tracing_key));
    active = this;
    const auto end = c10::make_scope_exit([] { active = nullptr; });
    try {
      note_argument(evaluate());
    } catch (const std::exception&) {
      return false;  // If the fault is the evaluation's own, its record meets it again.
    }
    return same && (learnt_ != nullptr || next_fact_ == trace_.facts_.size());
  }

  static inline thread_local Run* active = nullptr;
  bool same = true;

 private:
  static bool register_fallback() {
    if (c10::Dispatcher::singleton().hasBackendFallbackForDispatchKey(tracing_key)) return false;
    static auto library = MAKE_TORCH_LIBRARY_IMPL(_, AutocastIPU);
    library.fallback(torch::CppFunction::makeFromBoxedFunction<intercept>());
    return true;
  }

  static void intercept(const c10::OperatorHandle& handle, c10::DispatchKeySet keys,
                        torch::jit::Stack* stack) {
    const c10::impl::ExcludeDispatchKeyGuard inner_calls(tracing_key);
    const auto run = [&] { handle.redispatchBoxed(keys.remove(tracing_key), stack); };
    active != nullptr && active->same ? active->call(handle, *stack, run) : run();
  }

  template <typename Call>
  void call(const c10::OperatorHandle& handle, torch::jit::Stack& stack, const Call& run) {
    const auto& schema = handle.schema();
    const auto first = stack.size() - schema.arguments().size();
    const auto keys = c10::impl::tls_local_dispatch_key_set();
    for (const uint64_t fact :
         {std::hash<c10::OperatorHandle>()(handle), keys.included_.raw_repr(), keys.excluded_.raw_repr(),
          static_cast<uint64_t>(c10::GradMode::is_enabled())})
      note(fact);
    bool reads_rows = false, writes_to_others = false;
    for (size_t i = 0; const auto& formal : schema.arguments()) {
      const bool of_rows = note_argument(stack[first + i++]);
      writes_to_others =
          writes_to_others || (!of_rows && formal.alias_info() != nullptr && formal.alias_info()->isWrite());
      reads_rows = reads_rows || of_rows;
    }
    // Python's `torch.tensor` fills its result unseen.
    if (learnt_ != nullptr && ((reads_rows && writes_to_others) || schema.name() == "aten::lift_fresh"))
      same = false;
    if (!same || !reads_rows) {
      run();
    } else if (learnt_ != nullptr) {
      const c10::AutoGradMode no_gradients(false);
      run();
      learnt_->results_.emplace_back(stack.begin() + static_cast<int64_t>(first), stack.end());
    } else {
      stack.resize(first);
      std::ranges::copy(trace_.results_[next_result_++], std::back_inserter(stack));
    }
    for (const auto& result : std::span(stack).subspan(first)) {
      same = same && (result.isTensor() || result.isTensorList());
      for (const auto& x : tensors_in(result)) made_.emplace_back(x, reads_rows);
    }
  }

  /// Returns whether it follows from the rows.
  bool note_argument(const c10::IValue& argument) {
    if (argument.isTensor() && argument.toTensor().defined()) return note_tensor(argument.toTensor());
    bool of_rows = false;
    if (argument.isList()) {
      note(argument.toListRef().size());
      for (const auto& item : argument.toListRef()) of_rows = note_argument(item) || of_rows;
    } else if (argument.isDouble()) {
      note(std::bit_cast<uint64_t>(argument.toDouble()));
    } else if (argument.isInt() || argument.isBool() || argument.isString() || argument.isDevice()) {
      note(c10::IValue::hash(argument));
    } else {
      note(~uint64_t{0});
      same = same && (argument.isNone() || argument.isTensor());
    }
    return of_rows;
  }

  bool note_tensor(const Tensor& x) {
    if (x.unsafeGetTensorImpl()->is_wrapped_number()) {
      const auto type = x.scalar_type();
      same = same && (type == torch::kDouble || type == torch::kLong);
      note(static_cast<uint64_t>(type));
      if (same) note(*static_cast<const uint64_t*>(x.const_data_ptr()));
      return false;
    }
    for (size_t id = made_.size(); id-- > 0;) {
      if (!made_[id].first.is_same(x)) continue;
      note(id);
      return made_[id].second;
    }
    if (learnt_ != nullptr) learnt_->outside_.push_back(x);
    note(std::bit_cast<uintptr_t>(x.unsafeGetTensorImpl()));
    same = same && x.layout() == torch::kStrided;
    if (!same) return false;
    note(static_cast<uint64_t>(x.scalar_type()));
    note(std::hash<c10::Device>()(x.device()));
    for (const auto part : {x.sizes(), x.strides()}) std::ranges::for_each(part, [&](int64_t n) { note(n); });
    return false;
  }

  void note(uint64_t fact) {
    if (learnt_ != nullptr) return learnt_->facts_.push_back(fact);
    same = same && next_fact_ < trace_.facts_.size() && trace_.facts_[next_fact_] == fact;
    ++next_fact_;
  }

  const CallTrace& trace_;
  CallTrace* learnt_;
  c10::SmallVector<std::pair<Tensor, bool>, 32> made_;  // Each with whether it follows from the rows.
  size_t next_fact_ = 0;
  size_t next_result_ = 0;
};

std::unique_ptr<const CallTrace> CallTrace::of(const Evaluation& evaluate, std::vector<Tensor> rows) {
  auto trace = std::make_unique<CallTrace>();
  trace->rows_ = std::move(rows);
  return Run(*trace, trace.get()).succeeds(evaluate) ? std::move(trace) : nullptr;
}

bool CallTrace::is_repeated_by(const Evaluation& evaluate) const {
  return Run(*this, nullptr).succeeds(evaluate);
}

void CallTrace::give_up() {
  if (Run::active != nullptr) Run::active->same = false;
}

}  // namespace harmonium::detail
