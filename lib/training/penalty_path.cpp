#include <c10/util/ScopeExit.h>

#include "harmonium/inference.hpp"
#include "model/layer.hpp"
#include "model/modes.hpp"
#include "rows/chunks.hpp"
#include "training/measure.hpp"
#include "training/trainer.hpp"
#include "util/autograd.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"

namespace harmonium {
namespace {

using namespace detail;

/// One model, fitted again and again from where the last fit left it.
class PathOfFits {
 public:
  PathOfFits(Model& model, Objective& objective, const Dataset& data, const TrainOptions& options,
             size_t index)
      : model_(model),
        objective_(objective),
        data_(data),
        validation_(options.validation),
        options_(options),
        index_(index) {
    options_.on_epoch = {};
    options_.monitors.clear();
    options_.validation = {};
    options_.patience = 0;
  }

  /// Fills the holes by draws from a weakly penalised fit. The rows then weigh less, by the share of the
  /// pairs of cells that is missing, so that what was drawn is not taken for evidence.
  void fill_holes(double strength) {
    fit(strength);
    auto generator = generator_for(options_.seed, Stream::measuring);
    for (auto* rows : {&data_, &validation_}) {
      if (!has_holes(*rows)) continue;
      const auto known = 1 - rows->values.isnan().to(torch::kDouble).mean().item<double>();
      *rows = repeated_rows(*rows, copies_of_rows(*rows, copies_in_a_fit));
      rows->weights = rows->weights * known * known;
      VisibleData filled(model_, *rows, /*allow_holes=*/true);
      constexpr int64_t steps = 30;
      HoleChains().advance_all(model_, filled, steps, generator);
      rows->values.masked_scatter_(rows->values.isnan(), filled.filling().to(rows->values.options()));
    }
  }

  void fit(double strength) {
    options_.penalties[index_].strength = strength;
    train(model_, objective_, data_, options_);
    options_.initialise = options_.self_check = false;
  }

  Tensor parameter() const { return distinct_parameters(model_).at(options_.penalties[index_].parameter); }
  int64_t nonzero() const { return parameter().count_nonzero().item<int64_t>(); }

  double loss(const Dataset& rows) const {
    const VisibleData checked(model_, rows, options_.skip_missing);
    return measure(model_, objective_, checked.with_blank_holes(), options_.seed, Pass::value).at("loss");
  }

  double validation_loss() const { return loss(validation_); }

  /// Without the refit, the penalty's bias would favour weak penalties and false edges.
  double extended_bic() const {
    const auto put_back =
        c10::make_scope_exit([this, fitted = copy_of(named_state(model_))] { load_state(model_, fitted); });
    auto refit = options_;
    refit.penalties[index_].kind = Penalty::Kind::keep_zeros;
    train(model_, objective_, data_, refit);
    const double rows = total_weight(data_);
    const auto candidates = static_cast<double>(parameter().dim() > 0 ? parameter().size(0) : 1);
    return 2 * rows * loss(data_) + static_cast<double>(nonzero()) * std::log(rows * candidates);
  }

 private:
  Model& model_;
  Objective& objective_;
  Dataset data_;
  Dataset validation_;
  TrainOptions options_;
  size_t index_;
};

void require_criterion(const Objective& objective, const TrainOptions& options, const Penalty& penalty,
                       const std::string& criterion) {
  if (criterion != "validation" && criterion != "ebic")
    fail("the criterion is '{}', but must be validation or ebic", criterion);
  if (!objective.traits().sum_over_rows)
    fail("this objective has no loss by which to choose a strength; give a number, or choose one such as pl");
  if (criterion == "validation" && options.validation.rows() == 0)
    fail("choosing a strength by validation needs rows; add --validation 0.2");
  if (criterion == "ebic" && penalty.kind == Penalty::Kind::l2)
    fail("the extended BIC counts zeros, and an L2 penalty makes none; choose by validation");
}

}  // namespace

PenaltyPath choose_strength(Model& model, Objective& objective, const Dataset& data,
                            const TrainOptions& options, size_t index, const std::string& criterion) {
  if (index >= options.penalties.size()) fail("there is no penalty {}; count them from 0", index);
  require_criterion(objective, options, options.penalties[index], criterion);
  const Differentiating enabled;
  make_state_ordinary(model);
  const auto put_back =
      c10::make_scope_exit([&model, start = copy_of(named_state(model))] { load_state(model, start); });
  PathOfFits fits(model, objective, data, options, index);
  const bool sparse = options.penalties[index].kind != Penalty::Kind::l2;
  if (!options.skip_missing && (has_holes(data) || has_holes(options.validation)))
    fits.fill_holes(sparse ? 0.5 * std::sqrt(total_weight(data)) : 1);
  // No gradient of a loss of flips outweighs 4 for each row. Other losses may need more to reach all zeros.
  double strength = (sparse ? 4 : 1) * total_weight(data);
  fits.fit(strength);
  for (int trial = 0; sparse && trial < 6 && fits.nonzero() > 0; ++trial) fits.fit(strength *= 10);

  PenaltyPath path;
  constexpr int most_fits = 80, patience = 5;
  double best = INFINITY;
  for (int worse = 0; std::ssize(path.fits) < most_fits && worse < patience;) {
    const auto nonzero = fits.nonzero();
    const bool same_zeros = criterion == "ebic" && !path.fits.empty() && path.fits.back().nonzero == nonzero;
    const double value = same_zeros            ? path.fits.back().criterion
                         : criterion == "ebic" ? fits.extended_bic()
                                               : fits.validation_loss();
    path.fits.push_back({strength, nonzero, value});
    if (value < best || (same_zeros && value == best && nonzero > 0)) {
      best = value;
      path.best_strength = strength;
      worse = 0;
    } else if (nonzero > 0) {
      ++worse;
    }
    if (strength < 1e-7 * total_weight(data)) break;
    fits.fit(strength /= sparse ? 1.25 : 2);
  }
  return path;
}

}  // namespace harmonium
