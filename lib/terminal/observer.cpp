#include "terminal/observer.hpp"

#include "terminal/progress.hpp"

namespace harmonium {

Observer detail::completed(Observer observer) {
  if (!observer.on_message) observer.on_message = [](const std::string& /*line*/) {};
  if (!observer.on_progress) observer.on_progress = [](double /*share*/) {};
  if (!observer.should_stop) observer.should_stop = [] { return false; };
  return observer;
}

Observer terminal_observer(const std::string& title) {
  const auto bar = std::make_shared<detail::ProgressBar>(title);
  return {.on_message = [bar](const std::string& line) { bar->print(line); },
          .on_progress = [bar](double share) { bar->show(share); },
          .catches_signals = true};
}

}  // namespace harmonium
