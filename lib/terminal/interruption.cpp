#include "terminal/interruption.hpp"

namespace harmonium::detail {
namespace {

volatile std::sig_atomic_t received_signal = 0;

}  // namespace

Interruption::Interruption(bool active) {
  if (!active) return;
  handlers_ = {{SIGINT, {}}, {SIGTERM, {}}};
  received_signal = 0;
  struct sigaction action{};
  action.sa_handler = [](int number) { received_signal = number; };
  action.sa_flags = SA_RESTART | SA_RESETHAND;
  for (auto& [number, before] : handlers_) sigaction(number, &action, &before);
}

Interruption::~Interruption() {
  for (const auto& [number, before] : handlers_) sigaction(number, &before, nullptr);
  if (!handlers_.empty()) received_signal = 0;
}

int Interruption::signal() { return received_signal; }

}  // namespace harmonium::detail
