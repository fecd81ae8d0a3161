#include "terminal/progress.hpp"

#include <unistd.h>

#include <chrono>
#include <indicators/progress_bar.hpp>
#include <iostream>

#include "ranks/transport.hpp"

namespace harmonium::detail {
namespace {

constexpr size_t ticks = 1000;
constexpr auto erase_line = "\r\033[K";

}  // namespace

struct ProgressBar::Drawing {
  explicit Drawing(const std::string& title)
      : bar(indicators::option::BarWidth{30}, indicators::option::PrefixText{title + " "},
            indicators::option::ShowPercentage{true}, indicators::option::ShowElapsedTime{true},
            indicators::option::ShowRemainingTime{true}, indicators::option::MaxProgress{ticks},
            indicators::option::Stream{std::cerr}) {}

  indicators::ProgressBar bar;
  std::chrono::steady_clock::time_point drawn{};
};

ProgressBar::ProgressBar(const std::string& title)
    : drawing_(isatty(STDERR_FILENO) != 0 && ranks::rank() == 0 ? std::make_unique<Drawing>(title)
                                                                : nullptr) {}

ProgressBar::~ProgressBar() {
  if (drawing_) std::cerr << erase_line;
}

void ProgressBar::show(double fraction) {
  const auto now = std::chrono::steady_clock::now();
  if (!drawing_ || now - drawing_->drawn < std::chrono::milliseconds(100)) return;
  drawing_->drawn = now;
  // A full bar would end its line, and could not be erased.
  drawing_->bar.set_progress(std::min(ticks - 1, static_cast<size_t>(fraction * ticks)));
}

void ProgressBar::print(const std::string& line) {
  if (ranks::rank() == 0) std::cerr << (drawing_ ? erase_line : "") << line << '\n';
}

}  // namespace harmonium::detail
