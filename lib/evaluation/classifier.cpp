#include <torch/utils.h>

#include "data/chunks.hpp"
#include "evaluation/rows.hpp"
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
            torch::cat({x_.t().mm(slopes) + penalty * weights, slopes.sum(0, true).to(torch::kDouble)})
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
    detail::Lbfgs solver;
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
