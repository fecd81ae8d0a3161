#include "runs/run_penalties.hpp"

#include "harmonium/inference.hpp"
#include "harmonium/sampled.hpp"
#include "rows/chunks.hpp"
#include "runs/model_defaults.hpp"
#include "training/quadratic_solver.hpp"
#include "util/fail.hpp"
#include "util/text.hpp"

namespace harmonium::detail {
namespace {

std::string flag_of(Penalty::Kind kind) {
  return std::array{"l2", "l1", "group", "keep-zeros"}.at(static_cast<size_t>(kind));
}

/// The strength is NaN for "auto".
Penalty parse_penalty(Penalty::Kind kind, const std::string& text, int64_t columns) {
  if (kind == Penalty::Kind::keep_zeros) return {text.substr(0, text.find('=')), kind};
  const auto sides = split(text, '=');
  const auto factors = split(sides.back(), '*');
  const bool scaled = factors.size() == 2 && (trim(factors[1]) == "columns" || trim(factors[1]) == "sites");
  const auto number = parse<double>(trim(factors.front()));
  const bool chosen = trim(sides.back()) == "auto";
  if (sides.size() != 2 || !(chosen || (number && *number >= 0 && (scaled || factors.size() == 1))))
    fail("--{} takes PARAMETER=STRENGTH, such as J=10, J=0.2*columns or J=auto, and not '{}'", flag_of(kind),
         text);
  return {std::string(trim(sides.front())), kind,
          chosen ? NAN : number.value_or(0) * static_cast<double>(scaled ? columns : 1)};
}

bool suits_whole_batches(const RunInputs& inputs) {
  auto& model = *inputs.saved.model;
  constexpr int64_t most_numbers = 2'000'000;
  const auto& training = inputs.spec.training;
  return training.epochs < 0 && training.lbfgs_iterations == 0 && !inputs.data.stream &&
         parameter_numbers(model) <= most_numbers && inputs.objective->traits().sum_over_rows &&
         is_exact(model);
}

void settle_solver(RunInputs& inputs, const std::optional<Settings>& resumed) {
  auto& training = inputs.spec.training;
  if (resumed && training.solve < 0) training.solve = std::max<int64_t>(0, spec_of(*resumed).training.solve);
  training.validation = inputs.validation;
  training = with_solver_chosen(*inputs.saved.model, *inputs.objective, inputs.data, training);
  // With few values for each parameter the minimum overfits, and the way to it passes better models.
  constexpr int64_t values_for_a_parameter = 25, patience = 5;
  if (training.solve > 0 && training.patience == 0 && !has_penalties(inputs.spec) &&
      inputs.auto_defaults.held_out && inputs.validation.rows() > 0 &&
      inputs.data.values.numel() < values_for_a_parameter * parameter_numbers(*inputs.saved.model))
    training.patience = patience;
}

double chosen_strength(RunInputs& inputs, size_t index, const Observer& observer) {
  auto options = inputs.spec.training;
  options.validation = inputs.validation;
  options.initialise = inputs.spec.model.params.empty();
  const auto& penalty = options.penalties[index];
  const auto criterion = !inputs.spec.select.empty() ? inputs.spec.select
                         : inputs.validation.rows() > 0 || penalty.kind == Penalty::Kind::l2 ? "validation"
                                                                                             : "ebic";
  observer.on_message(fmt::format("choosing the strength of --{} {} by {}", flag_of(penalty.kind),
                                  penalty.parameter, criterion));
  const auto path =
      choose_strength(*inputs.saved.model, *inputs.objective, inputs.data, options, index, criterion);
  for (const auto& [strength, nonzero, value] : path.fits) {
    if (nonzero > 0 || strength == path.best_strength)
      observer.on_message(fmt::format("  strength {:<10.4g} {:>7} entries are not zero   {} {:<12.7g}{}",
                                      strength, nonzero, criterion, value,
                                      strength == path.best_strength ? " chosen" : ""));
  }
  return path.best_strength;
}

}  // namespace

bool has_penalties(const RunSpec& run) {
  return !run.l2.empty() || !run.l1.empty() || !run.group.empty() || !run.keep_zeros.empty();
}

void settle_penalties(RunInputs& inputs, const std::optional<Settings>& resumed, const Observer& observer) {
  auto& run = inputs.spec;
  auto& penalties = run.training.penalties;
  using enum Penalty::Kind;
  for (const auto& [kind, texts] :
       {std::pair(l2, run.l2), {l1, run.l1}, {group, run.group}, {keep_zeros, run.keep_zeros}}) {
    for (const auto& text : texts) {
      const auto penalty = parse_penalty(kind, text, inputs.data.values.size(1));
      // The later one wins, so that a typed flag overrules a recipe.
      std::erase_if(penalties, [&](const Penalty& other) {
        return other.kind == kind && other.parameter == penalty.parameter;
      });
      penalties.push_back(penalty);
    }
  }
  const auto is_open = [](const Penalty& penalty) { return std::isnan(penalty.strength); };
  const auto open = std::ranges::count_if(penalties, is_open);
  if (open > 1) fail("only one strength can be auto; give numbers for the others, or use a sweep");
  if (open == 0 && !run.select.empty())
    fail("--select chooses a strength; add one that is auto, as in --l1 J=auto");
  if (!run.keep_zeros.empty() && run.model.params.empty())
    fail("--keep-zeros refits a sparse model; name it with --init");
  settle_solver(inputs, resumed);
  // A run with holes that began by epochs goes on by them.
  const bool keeps_epochs = resumed && spec_of(*resumed).training.lbfgs_iterations == 0 &&
                            !run.training.skip_missing &&
                            (has_holes(inputs.data) || has_holes(inputs.validation));
  if (has_penalties(run) && !keeps_epochs && suits_whole_batches(inputs)) {
    run.training.epochs = 0;
    run.training.lbfgs_iterations = 300;
  }
  if (open == 0) return;
  const auto chosen = std::ranges::find_if(penalties, is_open);
  const auto flag = flag_of(chosen->kind);
  for (const auto& text : split_list(resumed && resumed->contains(flag) ? resumed->at(flag) : "")) {
    if (const auto saved = parse_penalty(chosen->kind, text, 1); saved.parameter == chosen->parameter)
      *chosen = saved;
  }
  if (is_open(*chosen)) chosen->strength = chosen_strength(inputs, chosen - penalties.begin(), observer);
}

Settings settings_of(const std::vector<Penalty>& penalties) {
  Settings settings;
  for (const auto& [parameter, kind, strength] : penalties) {
    auto& text = settings[flag_of(kind)];
    text += (text.empty() ? "" : ",") + parameter +
            (kind == Penalty::Kind::keep_zeros ? "" : fmt::format("={}", strength));
  }
  return settings;
}

}  // namespace harmonium::detail
