#pragma once

#include <memory>
#include <string>

namespace harmonium::detail {

/// A bar on standard error. It draws nothing unless that is a terminal.
class ProgressBar {
 public:
  explicit ProgressBar(const std::string& title);
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  void show(double fraction);
  /// Prints a line above the bar.
  void print(const std::string& line);

 private:
  struct Drawing;
  std::unique_ptr<Drawing> drawing_;
};

}  // namespace harmonium::detail
