#include "terminal/interruption.hpp"

namespace harmonium::detail {
namespace {

volatile std::sig_atomic_t received_signal = 0;

}  // namespace

Interruption::Interruption(bool active) {
  if (!active) return;
  handlers_ = {{SIGINT, {}}, {SIGTERM, {}}, {SIGHUP, {}}};
  received_signal = 0;
  struct sigaction action{};
  action.sa_handler = [](int number) { received_signal = number; };
  for (auto& [number, before] : handlers_) {
    sigaction(number, nullptr, &before);
    if (number == SIGHUP && before.sa_handler == SIG_IGN) continue;  // Under nohup.
    // A closing terminal sends SIGHUP twice: once itself, and once through the shell.
    action.sa_flags = number == SIGHUP ? SA_RESTART : static_cast<int>(SA_RESTART | SA_RESETHAND);
    sigaction(number, &action, nullptr);
  }
}

Interruption::~Interruption() {
  for (const auto& [number, before] : handlers_) sigaction(number, &before, nullptr);
  if (!handlers_.empty()) received_signal = 0;
}

int Interruption::signal() { return received_signal; }

}  // namespace harmonium::detail
