#include <torch/utils.h>

#include <ostream>

#include "capture/registered_operations.hpp"
#include "checking/checks.hpp"
#include "derive/enumerate.hpp"
#include "derive/parameter_copy.hpp"
#include "derive/posterior/layered.hpp"
#include "derive/stack.hpp"
#include "harmonium/sampled.hpp"
#include "model/layer.hpp"
#include "model/modes.hpp"
#include "model/suitability.hpp"
#include "registry/registry.hpp"
#include "util/autograd.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"

namespace harmonium {
namespace {

using detail::Finding;

constexpr double gradient_tolerance = 1e-6;
constexpr double integral_tolerance = 1e-7;
constexpr double agreement_tolerance = 1e-9;

bool is_smooth(Model& model) {
  try {
    require_smooth(model);
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// `check` of the model or, where hidden units are sampled, the worst of it over the views of their layers.
Finding for_each_layer(Model& model, const Tensor& v, const Tensor& h,
                       const std::function<Finding(Model&, const Tensor& v, const Tensor& h)>& check) {
  detail::Derivation derivation(model);
  if (!derivation.analysis().layers) return check(model, v, h);
  constexpr size_t most_layers = 8;
  detail::Layered layered(derivation);
  Finding worst;
  for (size_t k = 0; k < std::min(layered.size(), most_layers); ++k) {
    auto& view = layered.derivation(k).model();
    const auto finding =
        check(view, layered.view(k).given(v, detail::split_blocks(model.hidden_layer(), h)),
              view.hidden_layer().empty() ? h.slice(1, 0, 0)
                                          : detail::join_blocks(detail::sample_states(view, v.size(0)).h));
    if (k == 0 || !(finding.error <= worst.error)) worst = finding;
  }
  return worst;
}

/// Runs checks on a float64 copy of a model's values, at three settings of its parameters.
class Suite {
 public:
  Suite(Model& model, uint64_t seed)
      : model_(model),
        precise_(model, torch::kDouble, /*keep_gradients=*/true),
        generator_(make_generator(seed)) {
    constexpr int64_t rows = 4;
    batch = {detail::random_states(model.visible_layer(), rows, model.tensor_options(), generator_),
             torch::linspace(0.4, 1.6, rows, model.tensor_options())};
    h = detail::random_states(model.hidden_layer(), rows, model.tensor_options(), generator_);
  }

  CheckReport at_each_setting(const std::function<void()>& checks) {
    explain(model_);  // A model that is refused outright is an error, not a row of the table.
    randomise();
    const auto random = values();
    for (const auto* setting : {"random", "zero", "saturated"}) {
      setting_ = setting;
      // Vectors are often logarithms of scales, which must stay in range.
      assign([&](size_t i) {
        return random[i] * (setting_ == "random"   ? 1
                            : setting_ == "zero"   ? 0
                            : random[i].dim() >= 2 ? 30
                                                   : 3);
      });
      checks();
    }
    return report_;
  }

  /// A refusal at extreme parameters is the model's right; at ordinary ones it is a failure.
  void run(const std::string& name, double tolerance, const std::function<Finding()>& check) {
    const auto before = values();
    CheckReport::Row row{name, setting_, "skipped", 0, tolerance, {}};
    try {
      if (const auto finding = check(); finding.skipped.empty()) {
        row = {name,          setting_,  finding.error <= tolerance ? "ok" : "FAILED",
               finding.error, tolerance, finding.where};
      } else {
        row.detail = finding.skipped;
      }
    } catch (const std::exception& error) {
      row.detail = detail::message_of(error);
      if (setting_ == "random" || dynamic_cast<const Error*>(&error) == nullptr) row.status = "FAILED";
    }
    assign([&](size_t i) { return before[i]; });
    if (row.status == "FAILED" && setting_ != "random" && energy_is_nan())
      row = {name, setting_, "skipped", 0, tolerance, "the energy itself is NaN at these parameters"};
    report_.rows.push_back(row);
  }

  Generator& generator() { return generator_; }

  Batch batch;
  Tensor h;

 private:
  /// As where a weight is divided by its norm.
  bool energy_is_nan() const {
    const auto blocks = detail::split_blocks(model_.hidden_layer(), h);
    return detail::Energy(model_)(batch.values, blocks).isnan().any().item<bool>();
  }

  std::vector<Tensor> values() const {
    auto copies = model_.parameters();
    for (auto& copy : copies) copy = copy.detach().clone();
    return copies;
  }

  void assign(const std::function<Tensor(size_t)>& value) {
    const torch::NoGradGuard no_gradients;
    const auto parameters = model_.parameters();
    for (size_t i = 0; i < parameters.size(); ++i) parameters[i].copy_(value(i));
    model_.constrain();
  }

  /// The model's own values plus noise, as much of it as leaves the model valid.
  void randomise() {
    const auto start = values();
    const bool smooth = is_smooth(model_);
    for (const double size : {0.5, 0.1, 0.01, 0.0}) {
      assign([&](size_t i) {
        const auto longest = start[i].dim() == 0 ? 1 : std::ranges::max(start[i].sizes());
        return start[i] + torch::randn(start[i].sizes(), detail::generator_on(start[i].device(), generator_),
                                       start[i].options()) *
                              size * std::min(1.0, 3 / std::sqrt(longest));
      });
      try {
        if (smooth) require_smooth(model_);
        if (partial_free_energy(model_, batch.values, h).isfinite().all().item<bool>()) return;
      } catch (const Error&) {
        continue;
      }
    }
  }

  Model& model_;
  detail::ScopedParameterCopy precise_;
  detail::Inspecting inspecting_;
  Generator generator_;
  std::string setting_;
  CheckReport report_;
};

/// Enumerating more than a few bits for each finite difference would take hours.
std::vector<std::string> affordable_objectives(Model& model) {
  constexpr double most_bits = 14;
  auto names = objective_names(model);
  if (detail::enumeration_bits(model) > most_bits) std::erase(names, "ml");
  return names;
}

}  // namespace

CheckReport check(Model& model, const CheckOptions& options) {
  if (detail::is_stack(model)) {
    CheckReport all;
    for (auto* part : detail::energies_in(model))
      std::ranges::copy(check(*part, options).rows, std::back_inserter(all.rows));
    return all;
  }
  const detail::Differentiating enabled;
  Suite suite(model, options.seed);
  const auto explanation = explain(model);
  const bool smooth = is_smooth(model);
  const auto names = options.objectives.empty() ? affordable_objectives(model) : options.objectives;
  for (const auto& name : names) make_objective(name, model);
  const auto& v = suite.batch.values;
  const bool has_rules = std::ranges::any_of(
      detail::Energy(model, 0).record(v, detail::split_blocks(model.hidden_layer(), suite.h)).operations,
      [](const auto& operation) { return detail::registered_rule(operation.name) != nullptr; });
  return suite.at_each_setting([&] {
    // These compare one evaluation with another, so dropout must not differ between them.
    std::optional<detail::Evaluating> evaluating(std::in_place, model);
    if (has_rules) {
      suite.run("registered rules", gradient_tolerance,
                [&] { return detail::check_registered_rules(model, v, suite.h); });
    }
    suite.run("p(h|v) and F by integration", integral_tolerance, [&] {
      return for_each_layer(model, v, suite.h, [](Model& part, const Tensor& given, const Tensor& /*h*/) {
        return detail::check_hidden_conditional(part, given);
      });
    });
    if (!explanation.visible_families.empty()) {
      suite.run("p(v|h) by integration", integral_tolerance,
                [&] { return detail::check_visible_conditional(model, suite.h); });
    }
    if (smooth) {
      suite.run("theorem against direct form", agreement_tolerance,
                [&] { return detail::check_theorem(model, v, suite.h); });
    }
    using enum detail::ThresholdEntry::Regime;
    for (const auto& [name, forced] :
         {std::pair("fast path against general", std::vector<detail::Threshold>()),
          {"the code of large sizes", detail::thresholds_of(large, true)},
          {"the fallbacks", detail::thresholds_of(fallback, true)}}) {
      suite.run(name, agreement_tolerance, [&] {
        return for_each_layer(model, v, suite.h, [&](Model& part, const Tensor& given, const Tensor& h) {
          return detail::check_paths(part, given, h, suite.generator(), forced);
        });
      });
    }
    evaluating.reset();
    for (const auto& name : names) {
      suite.run("gradient of " + name, gradient_tolerance, [&] {
        return detail::check_gradient(model, *make_objective(name, model), suite.batch, suite.generator());
      });
    }
  });
}

CheckReport check(Model& model, Objective& objective, uint64_t seed) {
  const detail::Differentiating enabled;
  detail::require_suitable(objective, model);
  detail::make_state_ordinary(objective);
  Suite suite(model, seed);
  for (const auto& [name, tensor] : detail::named_state(objective)) {
    if (tensor.is_floating_point()) tensor.set_data(tensor.to(torch::kDouble));
  }
  return suite.at_each_setting([&] {
    suite.run("gradient", gradient_tolerance,
              [&] { return detail::check_gradient(model, objective, suite.batch, suite.generator()); });
  });
}

CheckReport::operator bool() const {
  return std::ranges::none_of(rows, [](const Row& row) { return row.status == "FAILED"; });
}

std::ostream& operator<<(std::ostream& stream, const CheckReport& report) {
  stream << fmt::format("{:<28} {:<10} {:<7} {:>7} {:>7}  {}\n", "check", "parameters", "status", "error",
                        "limit", "worst entry");
  std::map<std::string, int> counts;
  for (const auto& row : report.rows) {
    ++counts[row.status];
    stream << fmt::format("{:<28} {:<10} {:<7} {:>7.0e} {:>7.0e}  {}\n", row.check, row.parameters,
                          row.status, row.error, row.tolerance, row.detail);
  }
  return stream << fmt::format("checks: {} ok, {} FAILED, {} skipped\n", counts["ok"], counts["FAILED"],
                               counts["skipped"]);
}

}  // namespace harmonium
