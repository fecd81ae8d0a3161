#include <c10/util/ScopeExit.h>
#include <torch/utils.h>

#include "checking/checks.hpp"
#include "checking/finite_difference.hpp"
#include "checking/lints.hpp"
#include "derive/enumerate.hpp"
#include "derive/parameter_copy.hpp"
#include "derive/posterior/layered.hpp"
#include "derive/stack.hpp"
#include "families/registry.hpp"
#include "harmonium/derive.hpp"
#include "harmonium/levels.hpp"
#include "model/layer.hpp"
#include "model/levels.hpp"
#include "model/modes.hpp"
#include "model/naming.hpp"
#include "util/autograd.hpp"
#include "util/random.hpp"
#include "util/value_checks.hpp"

namespace harmonium {
namespace detail {
namespace {

constexpr int64_t checked_rows = 4;
constexpr int checked_directions = 3;
constexpr int64_t checked_units = 6;  // where all would take too long

struct Precision {
  double step;
  double rounding;
  double tolerance;
};

Precision precision_of(torch::ScalarType type) {
  return type == torch::kDouble ? Precision{1e-4, 1e-14, 1e-5} : Precision{3e-2, 2e-6, 1e-2};
}

bool uses(const Objective& objective, const std::string& function) {
  const auto listed = objective.traits().uses;
  return listed.empty() || std::ranges::count(listed, function) > 0;
}

/// Holds a loss's gradient against finite differences.
class GradientTrial {
 public:
  GradientTrial(std::function<Tensor()> loss, NamedTensors parameters, Precision precision)
      : loss_(std::move(loss)), parameters_(std::move(parameters)), precision_(precision) {
    std::erase_if(parameters_, [](const auto& entry) {
      return !entry.second.requires_grad() || entry.second.numel() == 0;
    });
    std::vector<Tensor> tensors;
    for (const auto& [name, parameter] : parameters_) tensors.push_back(parameter);
    const auto value = loss_();
    centre_ = value.item<double>();
    if (!std::isfinite(centre_)) fail("the loss is {}", centre_);
    const auto gradients = derivatives(value, tensors, false);
    for (size_t i = 0; const auto& [name, parameter] : parameters_) {
      gradients_[name] = as_real(gradients[i++]).flatten();
      start_[name] = as_real(parameter.detach()).clone();
    }
  }

  /// Empty if the gradient is right.
  std::string fault() {
    for (int attempt = 0; attempt < checked_directions; ++attempt) {
      NamedTensors direction;
      for (const auto& [name, parameter] : parameters_) {
        direction[name] = unit_noise(start_.at(name), generator_).div_(std::sqrt(parameter.numel()));
      }
      const auto whole = mismatch(direction);
      if (whole.empty()) continue;
      for (const auto& part : direction) {
        if (const auto own = mismatch({part}); !own.empty())
          return fmt::format("the gradient of '{}' {}", part.first, own);
      }
      return "the gradient " + whole;
    }
    return {};
  }

 private:
  double loss_at(const NamedTensors& direction, double distance) {
    const torch::NoGradGuard no_gradients;
    for (const auto& [name, step] : direction) {
      auto values = as_real(parameters_.at(name).tensor_data());
      torch::add_out(values, start_.at(name), step, distance);
    }
    return loss_().item<double>();
  }

  /// A step can straddle a jump of the loss, so a mismatch must show at a much shorter one too.
  std::string mismatch(const NamedTensors& direction) {
    const auto put_back = c10::make_scope_exit([&] {
      for (const auto& [name, step] : direction)
        as_real(parameters_.at(name).tensor_data()).copy_(start_.at(name));
    });
    double derived = 0, typical = 0;
    for (const auto& [name, step] : direction) {
      const auto gradient = gradients_.at(name);
      derived += gradient.dot(step.flatten()).item<double>();
      typical += gradient.dot(gradient).item<double>() / static_cast<double>(gradient.numel());
    }
    const auto along = [&](double distance) { return loss_at(direction, distance); };
    const double tolerance = precision_.tolerance * std::sqrt(typical), short_step = precision_.step / 30;
    // Two values mostly settle it.
    if (std::abs(derived - (along(precision_.step) - along(-precision_.step)) / (2 * precision_.step)) <=
        tolerance)
      return {};
    MeasuredSlope measured{};
    for (const double step : {precision_.step, short_step}) {
      measured = finite_difference(along, centre_, step, precision_.rounding);
      if (!std::isfinite(measured.value)) fail("the loss is not finite near these parameters");
      if (std::abs(derived - measured.value) <= 2 * measured.uncertainty + tolerance) return {};
    }
    return fmt::format("along a random direction is {:.6g}, but finite differences of the loss give {:.6g}",
                       derived, measured.value);
  }

  std::function<Tensor()> loss_;
  NamedTensors parameters_;
  Precision precision_;
  NamedTensors start_;
  NamedTensors gradients_;  // flat
  double centre_ = 0;
  Generator generator_ = make_generator(3);
};

/// The theorem's terms by both paths: whole where the general one is quick, and else over a few units.
void compare_score_terms(Derivation& derivation, const Tensor& v, Finding& finding) {
  const auto& analysis = derivation.analysis();
  const double whole_time = analysis.costs(Quantity::score_terms).general.microseconds *
                            static_cast<double>(v.size(0)) / typical_rows;
  ScoreTerms fast;
  const auto scored = std::ssize(analysis.scored);
  const auto all = torch::tensor(analysis.scored, torch::kLong);
  auto columns = all.to(v.device());
  if (whole_time < 2e5 || scored <= checked_units) {
    fast = derivation.flat_score_terms(v);
  } else {
    const auto chosen = all.take(torch::randperm(scored, make_generator(4)).slice(0, 0, checked_units));
    const auto [few_v, few_h] = sample_states(derivation.model(), analysis.distinct_rows);
    const auto record = derivation.energy().record(few_v, few_h);
    const auto plan = analysis.make_plan(
        derivation.model(), record, {chosen.data_ptr<int64_t>(), chosen.data_ptr<int64_t>() + checked_units});
    if (!plan->score_terms().path) return;
    fast = FastPath(analysis, *plan, constants_of(record, plan->program)).score_terms(v);
    columns = chosen.to(v.device());
  }
  const auto general = derivation.general().score_terms(v, columns);
  if (columns.size(0) == v.size(1)) finding.compare("the error term", fast.error, general.error);
  finding.compare("the variance term", fast.variance, general.variance);
  finding.compare("the curvature term", fast.curvature, general.curvature);
}

/// Notes the worst disagreement between the paths, in what the objective uses.
void compare_paths(Derivation& derivation, const Objective& objective, const Tensor& v, Finding& finding) {
  const torch::NoGradGuard no_gradients;
  auto& model = derivation.model();
  if (derivation.analysis().layers) {
    constexpr size_t most_layers = 3;
    Layered layered(derivation);
    const auto h = sample_states(model, v.size(0)).h;
    for (size_t k = 0; k < std::min(layered.size(), most_layers); ++k)
      compare_paths(layered.derivation(k), objective, layered.view(k).given(v, h), finding);
  }
  // The general path is quadratic in a tree's size. The analysis has held the tables against the energy.
  constexpr double most_microseconds = 2e5;
  if (const auto& analysis = derivation.analysis();
      analysis.tree && !analysis.order &&
      analysis.costs(Quantity::free_energy).general.microseconds > most_microseconds)
    return;
  const auto& general = derivation.general();
  const auto& visible = model.visible_layer();
  const auto is_fast = [&](Quantity quantity) { return derivation.obstacle(quantity, v.size(0)).empty(); };
  const bool samples = uses(objective, "sampler");
  const bool continuous = std::ranges::all_of(visible, has_slope, &Block::units);
  if (is_fast(Quantity::free_energy)) finding.compare("F", derivation.free_energy(v), general.free_energy(v));
  if (continuous && is_fast(Quantity::score))
    finding.compare("the score", derivation.force(v), general.score(v));
  if (!objective.traits().uses.empty() && uses(objective, "score_terms") &&
      !derivation.analysis().scored.empty()) {
    auto& real = derivation.on_real_line();
    if (real.obstacle(Quantity::score_terms, v.size(0)).empty())
      compare_score_terms(real, derivation.to_real_line(v), finding);
  }
  const auto units = uniform_discrete_units(visible);
  if (units && !ModelCache::of(model)->takes_means && (samples || uses(objective, "flip_differences")) &&
      is_fast(Quantity::flip_differences)) {
    const auto count = width(model.modelled_layer()) / units->states;
    const auto chosen = torch::randperm(count, make_generator(4)).slice(0, 0, checked_units);
    const auto columns =
        (chosen.unsqueeze(1) * units->states + torch::arange(units->states)).flatten().to(v.device());
    finding.compare(
        "the flips",
        join_blocks(derivation.block_differences(v, model.modelled_layer())).index_select(1, columns),
        general.flip_differences(v, *units, columns));
  }
  const bool moves_are_fast =
      !units && std::ranges::any_of(visible, has_steps, &Block::units) &&
      !ModelCache::of(model)->takes_means &&
      derivation.block_differences_obstacle(v.size(0), model.modelled_layer()).empty();
  for (const auto& whole : moves_are_fast ? model.modelled_layer() : Layer()) {
    auto block = whole;
    if (!has_steps(block.units) || block.units.support == "pool") continue;
    block.units.shape = {std::min(block.units.count(), checked_units)};
    const auto possible =
        v.narrow(1, block.offset, block.units.width()) < count_limit(block.units).value_or(INFINITY);
    finding.compare(
        "the moves",
        derivation.block_differences(v, {whole}).front().narrow(1, 0, block.units.width()) * possible,
        general.block_differences(v, block, 1) * possible);
  }
  const auto& fits = derivation.analysis().visible;
  if (samples && !fits.empty() && !model.hidden_layer().empty() && is_fast(Quantity::visible_given) &&
      std::ranges::none_of(fits, &Fit::by_differences)) {
    const auto h = join_blocks(sample_states(model, v.size(0)).h);
    const auto fast = derivation.visible_natural(h), slow = general.visible_natural(h);
    for (size_t block = 0; block < fast.size(); ++block)
      finding.compare("p(v|h)", fast[block].front(), slow[block].front());
  }
}

/// Runs on copies of the model's and the objective's state. Returns what is wrong, if anything is, and throws
/// if the loss cannot be computed this way.
std::string find_fault(Model& model, Objective& objective, const Batch& rows, torch::ScalarType type,
                       Nudge nudge) {
  const auto converted = [&](const Tensor& x) {
    return x.defined() && x.is_floating_point() ? x.to(type) : x;
  };
  const auto device = rows.values.device();
  const ScopedParameterCopy objective_state(objective, rows.values.scalar_type(), /*keep_gradients=*/true);
  const ScopedParameterCopy model_state(model, rows.values.scalar_type(), /*keep_gradients=*/true);
  // Parameters that start at zero would hide most of the gradient.
  model_state.nudge(nudge, 0.1);
  if (const torch::NoGradGuard no_gradients; nudge != Nudge::none) model.constrain();
  auto seed = make_generator(5);
  auto generator = generator_on(device, seed);
  auto draws = objective.draw(model, rows, generator);
  for (auto& [name, values] : draws) values = converted(values);

  const ScopedParameterCopy precise_objective(objective, type, /*keep_gradients=*/true);
  const ScopedParameterCopy precise_model(model, type, /*keep_gradients=*/true);
  // What an energy writes to its buffers, as spectral normalisation does, is a constant to autograd.
  std::optional<Evaluating> evaluating;
  if (updates_buffers(model)) evaluating.emplace(model);
  const Batch batch{converted(rows.values), converted(rows.weights)};
  // Each finite difference of log Z would sum over all states again, and its gradient is a mean of F's.
  const bool skips_log_z =
      !objective.traits().uses.empty() && uses(objective, "log_partition") && enumeration_bits(model) > 10;
  const auto loss = [&] {
    const FixedDraws same_noise(0);
    return skips_log_z ? batch.mean(free_energy(model, batch.values))
                       : objective.evaluate(model, batch, draws).value;
  };
  auto parameters = distinct_parameters(model);
  for (const auto& [name, parameter] : distinct_parameters(objective))
    parameters["objective/" + name] = parameter;
  const auto precision = precision_of(type);
  if (const auto fault = GradientTrial(loss, parameters, precision).fault(); !fault.empty()) {
    return fault +
           ". Look for detach(), .item() or NoGradGuard on a path from a parameter, and for a custom "
           "function whose backward pass is wrong or saves an intermediate result";
  }
  // A few rows would never reach the chunks and the kernels that a batch takes.
  Finding sizes;
  compare_when_forced(thresholds_of(ThresholdEntry::Regime::large, /*planning=*/false), loss, parameters,
                      sizes);
  if (sizes.error > precision.tolerance)
    return fmt::format("a large batch would get another result, in {}. Please report this", sizes.where);
  if (is_stack(model)) return {};
  Finding paths;
  Derivation derivation(model);
  compare_paths(derivation, objective, derivation.off_singular_edges(batch.values), paths);
  if (objective.traits().over_levels) {
    Derivation over_levels(view_over_levels(model, uses(objective, "slopes_at")));
    const auto coordinates = level_coordinate(model, draw_levels(model, batch.values.size(0), generator));
    compare_paths(over_levels, objective, with_level_column(model, batch.values, coordinates), paths);
  }
  if (paths.error <= precision.tolerance) return {};
  return fmt::format(
      "the fast path disagrees with the general one in {}. Use --path general, or force_general_path(), and "
      "report this",
      paths.where);
}

}  // namespace
}  // namespace detail

void self_check(Model& model, Objective& objective, const Batch& batch) {
  using namespace detail;
  const Differentiating enabled;
  const Inspecting inspecting;
  require_layer(model, model.visible_layer(), batch.values, "the batch");
  const auto precise_type = Derivation(*energies_in(model).front()).analysis().probe_type;
  const auto first_rows = [](const Tensor& x) {
    return x.defined() ? ordinary(x).detach().slice(0, 0, checked_rows) : x;
  };
  const Batch rows{first_rows(batch.values), first_rows(batch.weights)};
  const auto* way_out = "To go on regardless, give --no-self-check, or set TrainOptions::self_check to false";
  require_registered_tensors(model, batch);
  if (const auto fault = improper_density(model); !fault.empty()) fail("{}. {}", fault, way_out);
  objective.start(model, batch);

  std::string failure;
  // An unregistered float32 tensor can rule out float64, and moved parameters can leave the model's domain.
  for (const auto type : {precise_type, batch.values.scalar_type()}) {
    for (const auto nudge : {Nudge::any_sign, Nudge::away_from_zero, Nudge::none}) {
      std::string fault;
      try {
        fault = find_fault(model, objective, rows, type, nudge);
      } catch (const std::exception& error) {
        if (is_out_of_memory(error)) throw;
        failure = message_of(error);
        continue;
      }
      if (!fault.empty()) fail("{} fails its self-check: {}. {}", title_of(model), fault, way_out);
      return;
    }
  }
  warn(fmt::format("the self-check of {} could not run: {}", title_of(model), failure));
}

}  // namespace harmonium
