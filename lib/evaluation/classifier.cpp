#include <torch/utils.h>

#include "evaluation/rows.hpp"
#include "rows/chunks.hpp"
#include "training/lbfgs.hpp"
#include "util/fail.hpp"

namespace harmonium {
namespace {

using detail::fail;

void require_labels(const Dataset& data, const char* which) {
  detail::require_table(data);
  detail::require_finite(data);
  if (!data.labels.defined() || data.labels.numel() != data.rows())
    fail("the {} data have no labels; give them with --labels", which);
  if (!data.labels.isfinite().all().item<bool>())
    fail("the {} data have a missing label; add --drop-missing", which);
}

/// The leading variances of centred rows, ascending, and their axes [columns, count], by subspace iteration
/// on some of the rows.
std::tuple<Tensor, Tensor> principal_axes(const Tensor& centred) {
  constexpr int64_t most_rows = 10'000, most_axes = 512;
  const auto x = centred.slice(0, 0, {}, (centred.size(0) + most_rows - 1) / most_rows);
  auto basis = torch::randn({x.size(1), std::min(x.size(1), most_axes)}, make_generator(0), x.options());
  for (int pass = 0; pass < 2; ++pass) basis = std::get<0>(torch::linalg_qr(x.t().mm(x.mm(basis))));
  const auto projected = x.mm(basis).to(torch::kDouble);
  const auto [variances, rotation] = torch::linalg_eigh(projected.t().mm(projected) / x.size(0));
  return {variances.clamp_min(0), basis.to(torch::kDouble).mm(rotation)};
}

/// The training loss over [weights; bias], flat. The features are centred, which only moves the bias.
class Problem {
 public:
  Problem(const Dataset& data, const Tensor& classes, bool hinge)
      : hinge_(hinge),
        x_(data.values.is_floating_point() ? data.values : data.values.to(torch::kFloat)),
        mean_(x_.mean(0)) {
    x_ = x_ - mean_;
    targets_ = (data.labels.to(torch::kDouble).unsqueeze(1) == classes).to(x_.dtype());
    const auto weights =
        data.weights.defined() ? data.weights.to(x_.dtype()) : torch::ones({data.rows()}, x_.options());
    shares_ = (weights / weights.sum()).unsqueeze(1);
    std::tie(variances_, axes_) = principal_axes(x_);
  }

  /// Inverts c·covariance + penalty, where c is a typical curvature of one row's loss. The axes that were not
  /// found take the least variance of those that were.
  detail::Lbfgs::Preconditioner preconditioner(double penalty) const {
    constexpr double curvature = 0.05;
    return [this, inverse = 1 / (curvature * variances_ + penalty).unsqueeze(1)](const Tensor& flat) {
      const auto all = flat.view({-1, targets_.size(1)});
      const auto weights = all.slice(0, 0, -1);
      return torch::cat({inverse[0] * weights + axes_.mm((inverse - inverse[0]) * axes_.t().mm(weights)),
                         all.slice(0, -1) / curvature})
          .flatten();
    };
  }

  Tensor start() const { return torch::zeros({(x_.size(1) + 1) * targets_.size(1)}, torch::kDouble); }

  detail::Lbfgs::Point operator()(const Tensor& flat, double penalty) const {
    const auto all = flat.view({-1, targets_.size(1)});
    const auto weights = all.slice(0, 0, -1);
    const auto scores = torch::addmm(all[-1].to(x_.dtype()), x_, weights.to(x_.dtype()));
    const auto signs = 2 * targets_ - 1;
    const auto part = hinge_ ? (1 - signs * scores).clamp_min(0) : scores.log_softmax(1);
    const auto losses = hinge_ ? part.square() : -targets_ * part;
    const auto slopes = shares_ * (hinge_ ? -2 * signs * part : part.exp() - targets_);
    const auto value = (shares_ * losses).sum(torch::kDouble) + 0.5 * penalty * weights.square().sum();
    return {flat, value.item<double>(),
            torch::cat({slopes.t().mm(x_).t() + penalty * weights, slopes.sum(0, true).to(torch::kDouble)})
                .flatten()};
  }

  LinearClassifier classifier(const Tensor& flat, const Tensor& classes, double penalty) const {
    const auto all = flat.view({-1, targets_.size(1)});
    const auto weights = all.slice(0, 0, -1);
    return {weights, all[-1] - mean_.to(torch::kDouble).matmul(weights), classes, penalty, NAN};
  }

 private:
  bool hinge_;
  Tensor x_;
  Tensor mean_;
  Tensor targets_;
  Tensor shares_;
  Tensor variances_;
  Tensor axes_;
};

}  // namespace

Tensor LinearClassifier::predict(const Tensor& values) const {
  if (values.dim() != 2 || values.size(1) != weights.size(0))
    fail("the classifier takes [rows, {}], not {}", weights.size(0), values.sizes().vec());
  return classes.take(detail::map_rows(values, [&](const Tensor& x) {
                        return torch::addmm(bias, x.to(weights.options()), weights).argmax(1, true);
                      }).squeeze(1));
}

Estimate LinearClassifier::error(const Dataset& data) const {
  require_labels(data, "measured");
  if (label_names.empty() != data.label_names.empty())
    fail("some data are labelled by text and some by numbers; label them alike");
  auto labels = data.labels;
  if (!label_names.empty()) {
    // A name that training never saw gets a number that is never predicted.
    std::vector<int64_t> numbers;
    for (const auto& name : data.label_names)
      numbers.push_back(std::ranges::find(label_names, name) - label_names.begin());
    labels = torch::tensor(numbers).take(labels.to(torch::kLong));
  }
  return detail::mean_of(predict(data.values) != labels.to(torch::kDouble), data.weights);
}

LinearClassifier fit_classifier(const Dataset& training, const Dataset& validation,
                                const ClassifierOptions& options) {
  const torch::NoGradGuard no_gradients;
  if (options.kind != "svm" && options.kind != "logistic")
    fail("there is no classifier '{}'; choose svm or logistic", options.kind);
  auto penalties = options.penalties;
  if (penalties.empty() || !std::ranges::all_of(penalties, [](double penalty) { return penalty > 0; }))
    fail("a classifier needs positive penalties");
  require_labels(training, "training");
  if (penalties.size() > 1 || validation.rows() > 0) require_labels(validation, "validation");
  const auto classes =
      std::get<0>(torch::unique_consecutive(std::get<0>(training.labels.to(torch::kDouble).sort())));
  if (classes.size(0) < 2 || (classes.size(0) > 20 && 2 * classes.size(0) > training.rows())) {
    fail("the labels take {} values in {} rows, which makes no classification; choose other --labels",
         classes.size(0), training.rows());
  }

  const Problem problem(training, classes, options.kind == "svm");
  const double tolerance = training.values.scalar_type() == torch::kDouble ? 1e-8 : 1e-4;
  constexpr int most_iterations = 500;
  std::ranges::sort(penalties, std::greater());  // Each solution starts the next, harder problem.
  auto solution = problem.start();
  LinearClassifier best;
  for (const double penalty : penalties) {
    const auto function = [&](const Tensor& x) { return problem(x, penalty); };
    detail::Lbfgs solver(problem.preconditioner(penalty));
    solver.start(function(solution));
    for (int i = 0; i < most_iterations && solver.point().gradient.abs().max().item<double>() > tolerance &&
                    solver.step(function);)
      ++i;
    solution = solver.point().x;
    auto candidate = problem.classifier(solution, classes, penalty);
    candidate.label_names = training.label_names;
    if (validation.rows() > 0) candidate.validation_error = candidate.error(validation).value;
    if (!best.weights.defined() || candidate.validation_error < best.validation_error) best = candidate;
  }
  return best;
}

}  // namespace harmonium
