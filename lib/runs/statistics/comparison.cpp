#include <torch/utils.h>

#include "data/raw_table.hpp"
#include "derive/derivation.hpp"
#include "derive/stack.hpp"
#include "evaluation/rows.hpp"
#include "harmonium/registry.hpp"
#include "harmonium/runs.hpp"
#include "model/layer.hpp"
#include "model/modes.hpp"
#include "rows/chunks.hpp"
#include "rows/training_rows.hpp"
#include "runs/measurements.hpp"
#include "runs/statistics/assessing.hpp"
#include "training/measure.hpp"
#include "util/fail.hpp"

namespace harmonium {
namespace detail {
namespace {

constexpr auto likelihood_name = "log-likelihood";

/// One model with the rows as it sees them. Each measure is taken once, when a pair first needs it.
class Contestant {
 public:
  Contestant(Candidate given, const DataSpec& spec, LikelihoodOptions options,
             std::vector<std::string>& notes)
      : candidate(std::move(given)), options_(std::move(options)), notes_(notes) {
    if (is_stack(model())) fail("it is a stack, which has no energy; compare one of its layers");
    rows = load_held_out(candidate.saved, spec, options_.seed);
    const VisibleData checked(model(), rows, /*allow_holes=*/true);
    if (are_training_rows(model(), rows))
      note("it was trained on these rows, which flatters it; compare on rows that were set aside");
    jacobians = spec.preprocessed
                    ? std::nullopt
                    : log_jacobians(candidate.saved.preprocessing, rows, model().visible_layer());
    std::vector<Tensor> parts;
    const auto squared = Derivation(model()).analysis().squared_metrics;
    for (int64_t first = 0; const auto& [name, units, offset] : model().visible_layer()) {
      const auto own = rows.values.narrow(1, std::exchange(first, first + units.count()), units.count());
      parts.push_back(own.to(torch::kDouble).clamp_min(units.discrete() ? 0 : -HUGE_VAL));
      if (offset >= width(model().modelled_layer())) continue;
      dimensions += is_continuous(units)
                        ? units.count() - (units.coordinates > 1 ? units.count() / units.coordinates : 0)
                        : 0;
      geometry.insert(geometry.end(), units.count(),
                      units.discrete() ? "discrete"
                                       : fmt::format("{} {} {} {}", units.support, units.low, units.high,
                                                     squared.contains(offset)));
    }
    cells = torch::cat(parts, 1);
  }

  Model& model() const { return *candidate.saved.model; }

  /// The value for each row, and the error that all of them share. Undefined values if there are none.
  const std::pair<Tensor, double>& measured(const std::string& name) {
    if (!measured_.contains(name)) {
      try {
        measured_[name] = name == likelihood_name ? likelihoods() : std::pair(losses(name), 0.0);
      } catch (const Error& error) {
        note(fmt::format("no {}, since {}", name, error.what()));
      }
    }
    return measured_[name];
  }

  Tensor whole_rows() const { return (~cells.isnan().any(1)).nonzero().flatten(); }

  Candidate candidate;
  Dataset rows;
  Tensor cells;  ///< The rows, with spins as bits.
  std::optional<Tensor> jacobians;
  int64_t dimensions = 0;             ///< That its density is in.
  std::vector<std::string> geometry;  ///< Of each column. Local losses depend on it.

 private:
  void note(const std::string& text) { notes_.push_back(candidate.name + ": " + text); }

  std::pair<Tensor, double> likelihoods() {
    auto own = options_;
    own.seed += std::hash<std::string>()(candidate.name);  // Errors add in quadrature only if independent.
    const auto found = log_likelihood(model(), rows, own);
    if (!found.warning.empty()) note(found.warning);
    if (found.bound)
      note("its log-likelihood is a lower bound wherever holes or hidden units are too many to sum out");
    return {-precise_free_energies(model(), rows) - found.log_z.value, found.log_z.error};
  }

  Tensor losses(const std::string& name) const {
    const auto suitable = objective_names(model());
    if (std::ranges::count(suitable, name) == 0 || whole_rows().numel() < 2) return {};
    const auto objective = make_objective(name, model());
    const Evaluating evaluating(model());
    const VisibleData whole(model(), rows.select(whole_rows()));
    objective->start(model(), starting_sample(whole, options_.seed));
    if (!objective->traits().sum_over_rows || !named_state(*objective).empty()) return {};
    return row_losses(model(), *objective, whole, options_.seed);
  }

  LikelihoodOptions options_;
  std::vector<std::string>& notes_;
  std::map<std::string, std::pair<Tensor, double>> measured_;
};

bool see_the_same(const Contestant& a, const Contestant& b) {
  return a.cells.sizes() == b.cells.sizes() && a.cells.allclose(b.cells, 1e-6, 1e-6, /*equal_nan=*/true);
}

/// Why the two likelihoods are not of the same thing; empty if they are.
std::string mismatch_of(const Contestant& a, const Contestant& b) {
  const auto names = [](const Contestant& one) {
    const auto& all = one.candidate.saved.preprocessing.column_names();
    return std::set(all.begin(), all.end());
  };
  const auto space = [](const Contestant& one) { return describe_space(one.candidate.saved.preprocessing); };
  if (!names(a).empty() && !names(b).empty() && names(a) != names(b)) return "they model different columns";
  if (!see_the_same(a, b) && (!a.jacobians || !b.jacobians || a.rows.rows() != b.rows.rows())) {
    return space(a) == space(b)
               ? "they code the rows differently, by other bins, levels, thresholds or components"
               : fmt::format(
                     "one models {} and the other {}, which cannot both be taken back to the raw data",
                     space(a), space(b));
  }
  if (a.dimensions != b.dimensions || a.geometry.size() != b.geometry.size())
    return fmt::format(
        "one has {} columns with a density in {} dimensions, and the other {} with a density in {}",
        a.geometry.size(), a.dimensions, b.geometry.size(), b.dimensions);
  return {};
}

void compare_pair(Contestant& a, Contestant& b, bool with_likelihood, Comparison& result) {
  const auto &first = a.candidate.name, &second = b.candidate.name;
  if (const auto mismatch = mismatch_of(a, b); !mismatch.empty())
    fail("{} and {} cannot be compared: {}. Train both on the same columns, with the same kinds and bins",
         first, second, mismatch);
  const bool same_rows = see_the_same(a, b);
  std::vector<std::string> measures;
  if (same_rows && a.geometry == b.geometry) {
    for (const std::string name :
         {"pl", "rm", "sm", a.candidate.objective.c_str(), b.candidate.objective.c_str()}) {
      if (name != "ml" && std::ranges::count(measures, name) == 0) measures.push_back(name);
    }
  } else {
    result.notes.push_back(fmt::format(
        "{} and {} differ in their preprocessing or their units, on which losses depend, so only their "
        "likelihoods of the raw data are compared",
        first, second));
  }
  if (with_likelihood) measures.emplace_back(likelihood_name);
  const auto before = result.differences.size();
  for (const auto& name : measures) {
    const auto& [one, own_error] = a.measured(name);
    if (!one.defined()) continue;
    const auto& [other, other_error] = b.measured(name);
    if (!other.defined()) continue;
    const bool likelihood = name == likelihood_name;
    auto gaps = one - other;
    if (likelihood && !same_rows)
      gaps = gaps + a.jacobians.value_or(0 * gaps) - b.jacobians.value_or(0 * gaps);
    auto gap = mean_of(gaps, likelihood ? a.rows.weights : a.rows.select(a.whole_rows()).weights);
    gap.error = std::hypot(gap.error, own_error, other_error);
    const bool clear = std::abs(gap.value) > 1.96 * gap.error;
    result.differences.push_back({first, second, name, gap,
                                  !clear                          ? ""
                                  : (gap.value > 0) == likelihood ? first
                                                                  : second});
  }
  if (result.differences.size() == before)
    fail("{} and {} share no measure. {}", first, second, fmt::join(result.notes, ". "));
}

}  // namespace
}  // namespace detail

Candidate open_candidate(const ModelSpec& spec) {
  const bool is_run = std::filesystem::exists(std::filesystem::path(spec.params) / "settings.json");
  return {spec.params, open_model(spec), is_run ? read_settings(spec.params)["objective"] : ""};
}

Comparison compare(const std::vector<Candidate>& candidates, const DataSpec& data,
                   const LikelihoodOptions& options) {
  using namespace detail;
  if (candidates.size() < 2) fail("a comparison needs at least two models; name another");
  Comparison result;
  std::vector<Contestant> all;
  all.reserve(candidates.size());
  for (const auto& candidate : candidates)
    naming_file(candidate.name, [&] { all.emplace_back(candidate, data, options, result.notes); });
  result.rows = all.front().rows.rows();
  if (result.rows < 2) fail("a standard error needs at least 2 rows; give more");
  if (const auto whole = all.front().whole_rows().numel(); whole < result.rows)
    result.notes.push_back(fmt::format("losses are of the {} rows that have no hole", whole));
  for (size_t i = 0; i < all.size(); ++i) {
    for (size_t j = i + 1; j < all.size(); ++j)
      compare_pair(all[i], all[j], options.method != "none", result);
  }
  return result;
}

}  // namespace harmonium
