#include "util/random.hpp"

#include <ATen/Context.h>
#include <ATen/SavedTensorHooks.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <ranges>
#include <span>

#include "util/device.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {

namespace {

thread_local FixedDraws* fixed_draws = nullptr;

size_t count_saving_hooks() { return at::SavedTensorDefaultHooks::get_tls_state().stack.size(); }

/// Hands this thread's generator to an operation that was given none. Those that take no generator, such as
/// randn_like, call one that does.
void draw_from_own_generator(const c10::OperatorHandle& operation, c10::DispatchKeySet keys,
                             torch::jit::Stack* stack) {
  const auto& schema = operation.schema();
  const auto arguments = std::span(*stack).last(schema.arguments().size());
  auto& generator = arguments[schema.argumentIndexWithName("generator").value()];
  if (fixed_draws != nullptr && (generator.isNone() || !generator.toGenerator().defined())) {
    if (fixed_draws->is_checkpointed())
      fail(
          "random numbers are drawn under activation checkpointing, which would not draw the same ones "
          "again; "
          "move the dropout or noise out of the checkpoint");
    torch::Device device = torch::kCPU;
    for (const auto& argument : arguments | std::views::reverse) {
      if (argument.isDevice()) device = argument.toDevice();
      if (argument.isTensor() && argument.toTensor().defined()) device = argument.toTensor().device();
    }
    if (!device.is_meta()) generator = fixed_draws->on(device);
  }
  operation.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, intercepting_key),
                            stack);
}

TORCH_LIBRARY_IMPL(_, DeferredInit, library) { library.fallback(torch::CppFunction::makeFallthrough()); }

TORCH_LIBRARY_IMPL(aten, DeferredInit, library) {
  auto& dispatcher = c10::Dispatcher::singleton();
  for (const auto& name : dispatcher.getAllOpNames()) {
    const auto operation = dispatcher.findSchema(name);
    if (!operation || !name.name.starts_with("aten::") ||
        !operation->schema().argumentIndexWithName("generator"))
      continue;
    library.impl(c10::toString(name).c_str(),
                 torch::CppFunction::makeFromBoxedFunction<draw_from_own_generator>());
  }
}

}  // namespace

Generator default_generator(torch::Device device) {
  return fixed_draws != nullptr ? fixed_draws->on(device) : at::globalContext().defaultGenerator(device);
}

void seed_default_generators(uint64_t seed, torch::Device device) {
  default_generator(torch::kCPU).set_state(generator_for(seed, Stream::parameters).get_state());
  if (!is_host(device)) default_generator(device).set_current_seed(derive_seed(seed, Stream::parameters, 1));
}

FixedDraws::FixedDraws(std::optional<uint64_t> seed)
    : seed_(seed), outer_(fixed_draws), saving_hooks_(count_saving_hooks()) {
  if (!seed) return;
  fixed_draws = this;
  redirected_.emplace(intercepting_key);
}

FixedDraws::~FixedDraws() { fixed_draws = outer_; }

Generator FixedDraws::on(torch::Device device) {
  const auto& shared = at::globalContext().defaultGenerator(device);
  const auto known = std::ranges::find(generators_, shared.device(), &Generator::device);
  if (known != generators_.end()) return *known;
  generators_.push_back(shared.clone());
  generators_.back().set_current_seed(seed_.value());
  return generators_.back();
}

bool FixedDraws::is_checkpointed() const { return count_saving_hooks() > saving_hooks_; }

SharedDraws::SharedDraws() : outer_(std::exchange(fixed_draws, nullptr)) {}
SharedDraws::~SharedDraws() { fixed_draws = outer_; }

Tensor unit_noise(const Tensor& x, Generator& generator) {
  constexpr int64_t period = 1'000'003;
  const auto noise = torch::randn({std::min(x.numel(), period)}, generator).to(x.options());
  return noise.repeat({1 + (x.numel() - 1) / period}).narrow(0, 0, x.numel()).view(x.sizes());
}

uint64_t draw_seed(Generator& generator) {
  return torch::empty({}, torch::kLong).random_(generator).item<int64_t>();
}

Generator generator_on(torch::Device device, Generator& generator) {
  if (is_host(device) || !generator.defined() || !is_host(generator.device())) return generator;
  auto local = default_generator(device).clone();
  local.set_current_seed(draw_seed(generator));
  return local;
}

}  // namespace harmonium::detail
