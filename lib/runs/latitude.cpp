#include "runs/latitude.hpp"

#include "runs/run_penalties.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {

Latitude Latitude::of(const RunSpec& run) {
  const auto& training = run.training;
  const bool length_is_open = training.epochs < 0 && run.steps == 0 && training.lbfgs_iterations == 0;
  const auto is_open = [](const std::string& penalty) { return penalty.ends_with("auto"); };
  const bool needs_rows =
      !has_penalties(run) || run.select == "validation" || std::ranges::any_of(run.l2, is_open);
  return {true, run.objective.empty() || length_is_open, length_is_open && needs_rows};
}

Latitude Latitude::from(const std::string& text) {
  const auto has = [&](const char* word) { return text.find(word) != std::string::npos; };
  return {has("chains"), has("model"), has("held-out")};
}

std::string Latitude::text() const {
  std::vector<std::string> words;
  for (const auto& [open, word] : {std::pair(chains, "chains"), {model, "model"}, {held_out, "held-out"}}) {
    if (open) words.emplace_back(word);
  }
  return fmt::format("{}", fmt::join(words, ","));
}

}  // namespace harmonium::detail
