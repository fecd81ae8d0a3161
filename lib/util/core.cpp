#include "harmonium/core.hpp"

#include <ATen/CPUGeneratorImpl.h>

#include <mutex>
#include <random>
#include <set>

#include "util/fail.hpp"
#include "util/host.hpp"

namespace harmonium {
namespace {

bool warnings_are_silent = false;

}  // namespace

void detail::silence_warnings(bool silent) { warnings_are_silent = silent; }

detail::Host& detail::host() {
  static Host instance;
  return instance;
}

void warn(const std::string& message) {
  if (warnings_are_silent) return;
  if (const auto handler = detail::host().warn) return handler(message);
  static std::mutex mutex;
  static std::set<std::string> printed;
  const std::scoped_lock lock(mutex);
  if (printed.insert(message).second) fmt::print(stderr, "warning: {}\n", message);
}

Generator make_generator(uint64_t seed) {
  // LibTorch seeds its Mersenne Twister from the low 32 bits alone, so fill the whole state here.
  auto generator = at::detail::createCPUGenerator(seed);
  auto* implementation = generator.get<at::CPUGeneratorImpl>();
  auto engine = implementation->engine();
  auto data = engine.data();
  std::seed_seq{static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32U)}.generate(data.state_.begin(),
                                                                                          data.state_.end());
  engine.set_data(data);
  implementation->set_engine(engine);
  return generator;
}

std::string detail::message_of(const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr)
    return "out of memory; use less data, a smaller batch or a smaller model";
  if (is_out_of_memory(error))
    return "the GPU is out of memory; use a smaller batch, fewer chains or a smaller model, or free the GPU "
           "of other work";
  const auto* from_torch = dynamic_cast<const c10::Error*>(&error);
  return from_torch != nullptr ? from_torch->what_without_backtrace() : error.what();
}

}  // namespace harmonium
