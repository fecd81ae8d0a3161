#include "util/random.hpp"

#include <ATen/Context.h>

namespace harmonium::detail {

Generator default_generator(torch::Device device) { return at::globalContext().defaultGenerator(device); }

void seed_default_generators(uint64_t seed, torch::Device device) {
  default_generator(torch::kCPU).set_state(generator_for(seed, Stream::parameters).get_state());
  if (!device.is_cpu()) default_generator(device).set_current_seed(derive_seed(seed, Stream::parameters, 1));
}

FixedDraws::FixedDraws(std::optional<uint64_t> seed, torch::Device device) {
  if (!seed) return;
  generator_ = default_generator(device);
  state_ = generator_.get_state();
  generator_.set_current_seed(*seed);
}

FixedDraws::~FixedDraws() {
  if (state_.defined()) generator_.set_state(state_);
}

Tensor unit_noise(const Tensor& x, Generator& generator) {
  constexpr int64_t period = 1'000'003;
  const auto noise = torch::randn({std::min(x.numel(), period)}, generator).to(x.options());
  return noise.repeat({1 + (x.numel() - 1) / period}).narrow(0, 0, x.numel()).view(x.sizes());
}

uint64_t draw_seed(Generator& generator) {
  return torch::empty({}, torch::kLong).random_(generator).item<int64_t>();
}

Generator generator_on(torch::Device device, Generator& generator) {
  if (device.is_cpu() || !generator.defined() || !generator.device().is_cpu()) return generator;
  auto local = default_generator(device).clone();
  local.set_current_seed(draw_seed(generator));
  return local;
}

}  // namespace harmonium::detail
